"""The one path from traces to a report."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from agentsan.analysis import charges, downstream, fingerprints
from agentsan.analysis.aftermath import workflows
from agentsan.analysis.checks import Checks
from agentsan.analysis.scopes import Scope
from agentsan.analysis.timeline import Timeline
from agentsan.analysis.traces.batches import Process
from agentsan.analysis.traces.files import TraceFile
from agentsan.analysis.traces.recordings import Recording, recordings_in
from agentsan.config.settings import Settings
from agentsan.model import attributes, spending
from agentsan.model.events import ScopeKind
from agentsan.model.findings import Report, RunReport, Usage


def analyse(
    files: Iterable[TraceFile], settings: Settings | None = None, labels: Mapping[str, Any] | None = None
) -> Report:
    """`labels` are span attributes that override each run's own, such as a budget given on the command line."""
    settings = settings or Settings()
    recordings = recordings_in(files, settings)
    return Report(
        workflows.together([run for one in recordings for run in runs_of(one, settings, labels or {})], settings)
    )


def runs_of(recording: Recording, settings: Settings, labels: Mapping[str, Any]) -> list[RunReport]:
    return _Analysis(recording, settings, labels).reports()


class _Analysis:
    def __init__(self, recording: Recording, settings: Settings, labels: Mapping[str, Any]) -> None:
        self._records = len(recording.batches) + len(recording.ready)
        self._recording, self._processes = recording, recording.processes()
        self._command = recording.command.values if recording.command else {}
        self._began = recording.command.start if recording.command else 0
        timelines = [Timeline(one, self._command | one.labels | dict(labels)) for one in self._processes]
        self._timelines = timelines or [Timeline(Process(), self._command | dict(labels))]
        self._whole = self._timelines[0].scopes.whole
        self._inner = [(run, timeline) for timeline in self._timelines for run in timeline.scopes.runs]
        #: A program that opened its runs by itself, with no command around it, has no run of the whole.
        self._has_whole = attributes.RUN_NAME in self._whole.values and (
            bool(self._command) or not self._inner or any(attributes.RUN_NAME in one.labels for one in self._processes)
        )
        if self._inner and not self._has_whole:
            self._whole.values.clear()
            for run, _ in self._inner:
                run.values.update(labels)
        self._charges = [charge for timeline in self._timelines for charge in charges.charges_in(timeline)]
        self._checks = Checks(self._timelines, self._charges, settings)
        downstream.widen(self._timelines, self._checks.findings)

    def reports(self) -> list[RunReport]:
        spent: dict[Scope, list[charges.Charge]] = defaultdict(list)
        for charge in self._charges:
            spent[charge.scope.run if charge.scope.run.id else self._whole].append(charge)
        inner = [
            self._report(run, timeline, spent[run], self._losses_of(run, timeline)) for run, timeline in self._inner
        ]
        whole = self._report(self._whole, self._timelines[0], spent[self._whole], list(self._losses()))
        own = whole.findings or whole.ignored or whole.spend or whole.losses or whole.workflow_effects
        damaged = self._recording.damage or any(one.has_gaps for one in self._processes)
        return [whole, *inner] if not inner or (own if self._has_whole else damaged) else inner

    def _report(self, run: Scope, timeline: Timeline, spent: list[charges.Charge], losses: list[str]) -> RunReport:
        spend, status = charges.total(spent), self._command.get(attributes.EXIT_STATUS)
        asked = [one for one in spent if spending.MODEL_CALLS in one.amounts] if spending.MODEL_CALLS in spend else []
        calls = [charge.scope for charge in asked]
        root = _root_of(run, timeline)
        return RunReport(
            id=str((run.id and run.values.get(attributes.RUN_ID)) or self._recording.id),
            name=run.name or self._recording.id,
            prompt_version=_label(run, attributes.PROMPT_VERSION) or _prompt_version(calls),
            model=_label(run, attributes.MODEL) or _commonest(spending.model_of(call.values) for call in calls),
            plan_id=_label(run, attributes.PLAN_ID),
            started=round((timeline.process.epoch or self._began) / 1e9 + run.start / 1e6, 6),
            wall_seconds=round((run.end - run.start) / 1e6, 6) if run.id else self._wall_seconds(),
            predicted_seconds=run.number(attributes.PREDICTED_SECONDS) or root.number(attributes.PREDICTED_SECONDS),
            workspace=timeline.lineage.workspace,
            exit_status=status if isinstance(status, int) else None,
            exception=_exception(run),
            blind_spots=tuple(dict.fromkeys([*self._blind_spots(run, timeline), *charges.unknowns(asked)])),
            losses=tuple(dict.fromkeys(losses)),
            usage=Usage(**{key: int(spend.get(key, 0)) for key in Usage.__slots__}),
            spend=spend,
            budget=root.budget | run.budget,
            findings=tuple(fingerprints.distinct(self._checks.findings[run])),
            ignored=tuple(self._checks.ignored[run]),
            cancellations=tuple(self._checks.cancellations[run]),
            workflow_id=_label(run, attributes.WORKFLOW_ID) or self._checks.threads.get(run),
            workflow_effects=tuple(self._checks.deeds[run]),
        )

    def _wall_seconds(self) -> float:
        timed = [process for process in self._processes if process.stretches]
        return round((max(one.end for one in timed) - min(one.epoch for one in timed)) / 1e9, 6) if timed else 0.0

    def _blind_spots(self, run: Scope, timeline: Timeline) -> Iterator[str]:
        for process in [timeline.process] if run.id else self._processes:
            yield from (spot.text for spot in process.blind_spots if self._concerns(run, spot.time, process))
        yield from self._checks.doubts[run] | self._checks.doubts[self._whole]
        if len(self._processes) > 1:
            yield f"order among the {len(self._processes)} processes: each is checked on its own"

    def _concerns(self, run: Scope, time: int, process: Process) -> bool:
        return self._has_whole or process.inferred or not run.id or run.spans(time)

    def _losses_of(self, run: Scope, timeline: Timeline) -> list[str]:
        """A run that has ended is whole even while its process goes on, as a server's does."""
        process = timeline.process
        losses = [spot.text for spot in process.blind_spots if spot.lossy and self._concerns(run, spot.time, process)]
        if run.exit is None:
            losses.append("the run never ended, or its end was lost")
        elif not any(one[0].time <= run.start and run.end <= one[-1].time for one in process.stretches if one):
            losses += process.losses if len(process.stretches) > 1 else ()
        return losses + (self._recording.damage if process.inferred else [])

    def _losses(self) -> Iterator[str]:
        command, processes = self._command, self._processes
        yield from self._recording.damage
        yield from map(str, command.get(attributes.LOSSES) or ())
        if command and attributes.EXIT_STATUS not in command:
            yield "the command has not finished, or agentsan was killed with it"
        if signal := command.get(attributes.EXIT_SIGNAL):
            yield f"the program was stopped by {signal}"
        if not processes and not command.get(attributes.LOSSES):
            yield "nothing was recorded"
        elif isinstance(expected := command.get(attributes.PROCESSES), int) and expected > self._records:
            yield f"the records of {expected - self._records} process(es) are missing"
        for process in processes:
            yield from process.losses
            yield from (spot.text for spot in process.blind_spots if spot.lossy)


def _root_of(run: Scope, timeline: Timeline) -> Scope:
    """Another producer's span that holds all of its trace, and whose limits are therefore the run's."""
    tops = [scope for scope in timeline.scopes if scope.parent is run] if timeline.process.inferred else []
    return tops[0] if len(tops) == 1 and tops[0].start <= run.start and tops[0].end >= run.end else run


def _exception(run: Scope) -> str | None:
    """`sys.exit` may well mean success, and so may the `Exit` of click and typer."""
    kind = run.values.get(attributes.ERROR_TYPE) if run.id else None
    return str(kind) if kind and kind not in ("SystemExit", "Exit") else None


def _label(run: Scope, key: str) -> str | None:
    return next((str(scope.values[key]) for scope in run.upwards() if scope.values.get(key)), None)


def _prompt_version(calls: list[Scope]) -> str | None:
    """A version that somebody gave wins over a digest of the instructions; of digests, the first call's wins."""
    line = (scope for call in sorted(calls, key=lambda one: one.start) for scope in call.upwards())
    versions = [
        str(version)
        for scope in line
        if scope.kind is not ScopeKind.RUN and (version := scope.values.get(attributes.PROMPT_VERSION))
    ]
    return min(versions, key=lambda version: version.startswith("sha-"), default=None)


def _commonest(names: Iterable[str | None]) -> str | None:
    return next((str(name) for name, _ in Counter(filter(None, names)).most_common(1)), None)
