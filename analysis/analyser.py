"""The one path from traces to a report."""

from collections.abc import Iterable, Iterator
from typing import Any

from agentsan.analysis import fingerprints
from agentsan.analysis.causes import findings_from
from agentsan.analysis.conflicts import Conflict, conflicts_in
from agentsan.analysis.history import History
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.rules import lock_order_cycle
from agentsan.analysis.traces.batches import Process
from agentsan.analysis.traces.files import TraceFile
from agentsan.analysis.traces.recordings import Recording, recordings_in
from agentsan.model import attributes
from agentsan.model.findings import Finding, Report, RunReport


def analyse(files: Iterable[TraceFile]) -> Report:
    return Report(tuple(map(_report, recordings_in(files))))


def _report(recording: Recording) -> RunReport:
    processes, command = recording.processes(), recording.command
    values = command.values if command else {}
    workspace = str(values.get(attributes.WORKSPACE) or "")
    seen = [spot for process in processes for spot in process.blind_spots]
    blind_spots = [spot.text for spot in seen]
    if len(processes) > 1:
        blind_spots.append(f"order among the {len(processes)} Python processes: each is checked on its own")
    losses = [*recording.damage, *_losses(processes, values), *(spot.text for spot in seen if spot.lossy)]
    status = values.get(attributes.EXIT_STATUS)
    return RunReport(
        id=recording.id,
        name=str(values.get(attributes.RUN_NAME) or recording.id),
        prompt_version=values.get(attributes.PROMPT_VERSION),
        model=values.get(attributes.MODEL),
        wall_seconds=_wall_seconds(processes),
        workspace=workspace,
        exit_status=status if isinstance(status, int) else None,
        blind_spots=tuple(dict.fromkeys(blind_spots)),
        losses=tuple(dict.fromkeys(losses)),
        findings=tuple(fingerprints.distinct(_findings(processes, workspace))),
    )


def _wall_seconds(processes: list[Process]) -> float:
    timed = [process for process in processes if process.stretches]
    return round((max(one.end for one in timed) - min(one.epoch for one in timed)) / 1e9, 6) if timed else 0.0


def _losses(processes: list[Process], command: dict[str, Any]) -> Iterator[str]:
    yield from map(str, command.get(attributes.LOSSES) or ())
    if command and attributes.EXIT_STATUS not in command:
        yield "the command has not finished, or agentsan was killed with it"
    if signal := command.get(attributes.EXIT_SIGNAL):
        yield f"the program was stopped by {signal}"
    if not processes and not command.get(attributes.LOSSES):
        yield "nothing was recorded"
    elif isinstance(expected := command.get(attributes.PROCESSES), int) and expected > len(processes):
        yield f"the records of {expected - len(processes)} process(es) are missing"
    for process in processes:
        yield from process.losses


def _findings(processes: list[Process], workspace: str) -> list[Finding]:
    conflicts: list[Conflict] = []
    cycles: dict[object, Finding] = {}
    for process in processes:
        lineage = Lineage(process.starts, workspace)
        for stretch in process.stretches:
            history = History(stretch, lineage)
            conflicts += conflicts_in(history)
            cycles |= {frozenset(finding.evidence): finding for finding in lock_order_cycle.find(history)}
    return [*findings_from(conflicts), *cycles.values()]
