"""Predicts a run that declared no time from earlier runs of its name, and notes when it takes far longer."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from agentsan.analysis.ignoring import Ignoring
from agentsan.analysis.rules import wall_time_blowup
from agentsan.analysis.timeline import Timeline
from agentsan.analysis.traces.files import TraceFile
from agentsan.analysis.traces.recordings import recordings_in
from agentsan.config.settings import Settings
from agentsan.model import attributes
from agentsan.model.findings import Finding, Ignored, RunReport, Severity
from agentsan.store.durations import Durations
from agentsan.store.saved import Analysed

#: A run that usually takes 50 ms doubles its time whenever the machine is busy.
_LEAST_EXCESS_SECONDS = 1.0


def with_history(
    analysed: Analysed, durations: Durations, read: Callable[[], Iterable[TraceFile]], settings: Settings
) -> Analysed:
    """Adds the runs to `durations`. `read` gives their traces again, and is called only if one of them is late."""
    predicted = dict(_predictions(analysed.runs, durations))
    runs = [replace(run, predicted_seconds=predicted[run.id]) if run.id in predicted else run for run in analysed.runs]
    late = {run.id: run for run in runs if run.id in predicted and _is_late(run.wall_seconds, predicted[run.id])}
    notes = dict(_notes(read(), late, settings)) if late else {}
    noted = (_with_note(run, notes[run.id], settings) if run.id in notes else run for run in runs)
    return replace(analysed, runs=tuple(noted), predicted_from_history=frozenset(predicted))


def _predictions(runs: Iterable[RunReport], durations: Durations) -> Iterator[tuple[str, float]]:
    for run in sorted(runs, key=lambda one: one.started):
        if run.predicted_seconds is None and (seconds := durations.predict(run)):
            yield run.id, seconds
        durations.add(run)


def _is_late(seconds: float, predicted: float) -> bool:
    return seconds > wall_time_blowup.FACTOR * predicted and seconds - predicted >= _LEAST_EXCESS_SECONDS


def _notes(
    files: Iterable[TraceFile], late: Mapping[str, RunReport], settings: Settings
) -> Iterator[tuple[str, Finding]]:
    for recording in recordings_in(files, settings):
        command: dict[str, Any] = recording.command.values if recording.command else {}
        for process in recording.processes():
            timeline = Timeline(process, command | process.labels)
            scopes = {str(run.values.get(attributes.RUN_ID)): run for run in timeline.scopes.runs}
            for scope in timeline.scopes:  # What was declared has been judged already.
                scope.values.pop(attributes.PREDICTED_SECONDS, None)
            for run_id, scope in ({recording.id: timeline.scopes.whole} | scopes).items():
                if run_id in late:
                    scope.values[attributes.PREDICTED_SECONDS] = late[run_id].predicted_seconds
            ids = {0: recording.id} | {scope.id: run_id for run_id, scope in scopes.items()}
            for run, finding in wall_time_blowup.find(timeline):
                if _is_late(finding.details["seconds"], finding.details["predicted_seconds"]):  # Now less imports.
                    yield ids[run], _as_note(finding)


def _as_note(finding: Finding) -> Finding:
    return replace(
        finding,
        severity=Severity.NOTE,
        explanation=f"The prediction is the median of earlier runs of this name. {finding.explanation}",
        details=finding.details | {"predicted_from": "history"},
    )


def _with_note(run: RunReport, note: Finding, settings: Settings) -> RunReport:
    ignoring, files = Ignoring(settings, run.workspace), (line.file for line in note.evidence)
    reason = ignoring.reason(note.rule, (), files) or ignoring.comment(note.rule, note.evidence)
    if reason is None:
        return replace(run, findings=(*run.findings, note))
    return replace(run, ignored=(*run.ignored, Ignored(reason, note)))
