"""Reads what a source holds: from its saved report if that is current, and otherwise from its traces."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces.files import TraceFile
from agentsan.analysis.traces.recordings import DECISION_SPAN
from agentsan.analysis.traces.spans import Span
from agentsan.config import settings
from agentsan.model import attributes
from agentsan.model.errors import UsageError
from agentsan.store import decisions, prediction, saved, sources, workflows
from agentsan.store.durations import Durations

#: What `analyze --save` was told on its command line, which no trace holds.
LABELS_FILE = "labels.saved"
_SETTLING_SECONDS = 300.0


@dataclass(frozen=True, slots=True)
class Contents:
    source: str
    analysed: saved.Analysed
    plans: Mapping[str, decisions.Decision] = field(default_factory=dict)  # By span id.
    #: Runs that may still change, and how many seconds to wait for that before counting them.
    unsettled: Mapping[str, float] = field(default_factory=dict)


def of_source(folder: Path, durations: Durations, *, afresh: bool) -> Contents:
    """Raises UsageError for a source that this version, or these settings, cannot read."""
    paths = sources.trace_files(folder)
    signature = sources.signature(paths)  # Taken first: whatever is added while we read will show as a change.
    if not afresh and (analysed := saved.load(folder, signature)):
        for run in analysed.runs:
            durations.add(run)
        return Contents(folder.name, analysed, unsettled=_unsettled(analysed))
    traces = sources.read(paths)
    if traces and not any(file.spans for file in traces) and any(path.stat().st_size for path in paths):
        raise UsageError(traces[0].damage[0])
    plans, config = dict(_decisions(traces)), _settings(traces)
    final = folder.name.startswith(sources.IMPORT_PREFIX) or is_finished(traces)
    runs = workflows.with_earlier(folder, analyse(traces, config, _labels(folder)).runs, config)
    analysed = saved.Analysed(signature, final, runs)
    analysed = prediction.with_history(analysed, durations, lambda: sources.read(paths), config)
    if final and not plans:
        saved.save(folder, analysed)
    return Contents(folder.name, analysed, plans, _unsettled(analysed))


def _unsettled(analysed: saved.Analysed) -> dict[str, float]:
    going = (run for run in analysed.runs if run.losses and run.exit_status is None and not analysed.final)
    return {run.id: _SETTLING_SECONDS for run in going}


def is_finished(traces: Iterable[TraceFile]) -> bool:
    """Each file has one writer, whose last span says that it is the last.

    A child that was killed never says so. Once the command has ended, only one that is still alive can add more.
    """
    endings = {file.name: next(filter(_is_ending, reversed(file.spans)), None) for file in traces}
    if any(span is not None and span.name == attributes.COMMAND_SPAN for span in endings.values()):
        return not any(sources.has_live_writer(Path(name)) for name, span in endings.items() if span is None)
    return bool(endings) and None not in endings.values()


def _is_ending(span: Span) -> bool:
    last = span.values.get(attributes.BATCH_LAST) is True
    return last or attributes.EXIT_STATUS in span.values or span.name == DECISION_SPAN


def _decisions(traces: Iterable[TraceFile]) -> Iterator[tuple[str, decisions.Decision]]:
    for file in traces:
        for span in file.spans:
            if span.name == DECISION_SPAN:
                try:
                    yield span.id, decisions.from_attributes(span.values, span.start)
                except ValueError as error:
                    raise UsageError(f"{file.name}: {error}") from None


def _settings(traces: Iterable[TraceFile]) -> settings.Settings:
    """Those of the project that was recorded, wherever the reader happens to be."""
    places = (span.values.get(attributes.WORKSPACE) for file in traces for span in file.spans)
    workspace = str(next(filter(None, places), ""))
    return settings.load(workspace) if workspace else settings.Settings()


def _labels(folder: Path) -> dict[str, Any]:
    try:
        return saved.decode((folder / LABELS_FILE).read_bytes(), dict[str, Any])
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise UsageError(f"{folder / LABELS_FILE} is damaged ({error})") from None
