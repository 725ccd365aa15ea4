"""What the earlier runs of each workflow did. It is in a small file for each, so that other runs read nothing."""

import fcntl
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from agentsan.analysis.aftermath import workflows
from agentsan.analysis.analyser import analyse
from agentsan.config.settings import Settings
from agentsan.model.findings import Deed, RunReport
from agentsan.model.workflows import Done
from agentsan.store import digests, saved, sources
from agentsan.store.location import HISTORY, TRACES, Location

_PREFIX = "workflow-"


@dataclass(frozen=True, slots=True)
class _Entry:
    """One line of a workflow's file. The lines are in the order in which the runs ended."""

    source: str
    run_id: str
    done: Done | None = None  # None says only that the run has begun.


def begin(source: Path, workflow: str, run_id: str) -> None:
    """If the run is killed before it can say what it did, the next one knows whose traces to read."""
    if source.parent.name == TRACES:
        _append(_file(source, workflow), source, _Entry(source.name, run_id))


def with_earlier(source: Path | None, runs: Sequence[RunReport], settings: Settings) -> tuple[RunReport, ...]:
    """Adds the runs of one source to their workflows, and checks them against the runs of other sources."""
    if (
        source is None
        or source.parent.name != TRACES
        or not any(run.workflow_id or run.workflow_effects for run in runs)
    ):
        return tuple(runs)
    checked = []
    for run in runs:
        earlier = (one for name, done in _by_workflow(run) for one in _exchange(source, name, done, settings))
        checked.append(workflows.Known(earlier).check(run, settings))
    return tuple(checked)


def forget_pruned(location: Location) -> None:
    """Deletes the file of each workflow that has no source left. The lock keeps a run from adding to it meanwhile."""
    for path in (location.folder / HISTORY).glob(_PREFIX + "*"):
        with sources.locked(path.parent, fcntl.LOCK_EX):
            if not any((location.traces / entry.source).is_dir() for entry in _read(path)):
                path.unlink(missing_ok=True)


def _by_workflow(run: RunReport) -> Iterator[tuple[str, Done]]:
    deeds: dict[str, list[Deed]] = defaultdict(list)
    if run.workflow_id:  # It may have begun, and then done nothing.
        deeds[run.workflow_id] = []
    for deed in run.workflow_effects:
        if not deed.memory:
            deeds[deed.workflow].append(deed)
    return ((workflow, replace(workflows.done_by(run), deeds=tuple(own))) for workflow, own in deeds.items())


def _exchange(source: Path, workflow: str, done: Done, settings: Settings) -> list[Done]:
    """Writing comes before reading, so that of two runs which end together one sees the other."""
    path = _file(source, workflow)
    own = [one.done for one in _read(path) if one.run_id == done.run_id]
    if (own or done.deeds) and not any(one and len(one.deeds) >= len(done.deeds) for one in own):
        _append(path, source, _Entry(source.name, done.run_id, done))
    entries = _read(path) if done.deeds else []
    ended = {one.run_id for one in entries if one.done}
    before = takewhile(lambda one: one.run_id != done.run_id or one.done is None, entries)
    earlier = [one for one in before if one.source != source.name and (source.parent / one.source).is_dir()]
    found = [one.done for one in earlier if one.done]
    for name in dict.fromkeys(one.source for one in earlier if one.run_id not in ended):
        found += _recover(source.parent / name, workflow, settings)
    return found


def _recover(source: Path, workflow: str, settings: Settings) -> Iterator[Done]:
    paths = sources.trace_files(source)
    analysed = saved.load(source, sources.signature(paths))
    for run in analysed.runs if analysed else analyse(sources.read(paths), settings).runs:
        yield from (done for name, done in _by_workflow(run) if name == workflow)


def _file(source: Path, workflow: str) -> Path:
    return source.parent.parent / HISTORY / (_PREFIX + digests.of_value(workflow))


def _append(path: Path, source: Path, entry: _Entry) -> None:
    """A line begins with its newline, so one that a crash has cut off spoils no other."""
    with suppress(OSError):
        history = Location(source.parent.parent).make(HISTORY)
        with sources.locked(history, fcntl.LOCK_SH), open(path, "a", encoding="ascii") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write("\n" + saved.encode(entry))


def _read(path: Path) -> list[_Entry]:
    entries = []
    with suppress(OSError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):
                entries.append(saved.decode(line, _Entry))
    return [entry for entry in entries if entry.source == Path(entry.source).name]
