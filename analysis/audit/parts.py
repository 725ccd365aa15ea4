"""Finds a reported run in its traces again."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from agentsan.analysis.scopes import Scope
from agentsan.analysis.timeline import Timeline
from agentsan.analysis.traces.files import TraceFile
from agentsan.analysis.traces.recordings import recordings_in
from agentsan.config import settings
from agentsan.model import attributes
from agentsan.model.errors import UsageError


class Part(NamedTuple):
    """A run of the whole command has a part in each of its processes."""

    timeline: Timeline
    run: Scope
    origin: int  # When the run began, in this timeline's microseconds.


def parts_of(run_ids: Collection[str], files: Iterable[TraceFile], config: settings.Settings) -> dict[str, list[Part]]:
    inner: dict[str, list[tuple[Timeline, Scope]]] = defaultdict(list)
    whole: dict[str, list[tuple[Timeline, Scope]]] = defaultdict(list)
    for recording in recordings_in(files, config):
        command = recording.command.values if recording.command else {}
        for timeline in (Timeline(process, command | process.labels) for process in recording.processes()):
            if recording.id in run_ids:
                whole[recording.id].append((timeline, timeline.scopes.whole))
            for run in timeline.scopes.runs:
                if (run_id := str(run.values.get(attributes.RUN_ID))) in run_ids:
                    inner[run_id].append((timeline, run))
    return {run_id: _on_one_clock(found) for run_id, found in (whole | inner).items()}


def _on_one_clock(found: list[tuple[Timeline, Scope]]) -> list[Part]:
    began = min(timeline.process.epoch // 1000 + run.start for timeline, run in found)
    return [Part(timeline, run, began - timeline.process.epoch // 1000) for timeline, run in found]


def settings_of(workspace: str) -> settings.Settings:
    try:
        return settings.load(workspace) if workspace else settings.Settings()
    except UsageError:  # They only say what another producer's tools touch.
        return settings.Settings()
