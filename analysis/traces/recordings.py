"""Gathers spans into recordings: one for each command or process of ours, and one for each trace of anyone else's."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from agentsan.analysis.processes.merging import merged
from agentsan.analysis.traces import foreign
from agentsan.analysis.traces.batches import Process, assemble
from agentsan.analysis.traces.files import TraceFile
from agentsan.analysis.traces.spans import Span
from agentsan.analysis.traces.typed_values import usable
from agentsan.config.settings import Settings
from agentsan.model import attributes

#: A decision about a plan. It shares the store with runs, and is no part of one.
DECISION_SPAN = "agentsan.plan.decision"


@dataclass
class Recording:
    id: str
    command: Span | None = None
    batches: dict[str, list[Span]] = field(default_factory=lambda: defaultdict(list))
    damage: list[str] = field(default_factory=list)
    ready: list[Process] = field(default_factory=list)

    def processes(self) -> list[Process]:
        return self.ready + merged([assemble(name, self.batches.pop(name)) for name in list(self.batches)])


def recordings_in(files: Iterable[TraceFile], settings: Settings) -> list[Recording]:
    ours: dict[str, Recording] = {}
    others: dict[tuple[str, str], Span] = {}
    damage: dict[str, list[str]] = defaultdict(list)  # By trace; "" for a file with nothing left in it.
    for file in files:
        touched = {}
        for span in file.spans:
            if span.name in (attributes.BATCH_SPAN, attributes.COMMAND_SPAN):
                run_id = str(span.values.get(attributes.RUN_ID))
                touched[run_id] = ours.get(run_id) or ours.setdefault(run_id, Recording(run_id))
                _add(touched[run_id], span)
            elif span.name != DECISION_SPAN:
                others[span.trace_id, span.id or str(len(others))] = span  # A span may be delivered twice.
        for recording in touched.values():
            recording.damage += file.damage
        for trace in {span.trace_id for span in file.spans} or {""} if file.damage else ():
            damage[trace] += file.damage
        file.spans = []
    found = [*ours.values(), *_inferred(others.values(), ours, damage, settings)]
    for recording in found:
        recording.damage += damage.get("", [])
    return found


def _add(recording: Recording, span: Span) -> None:
    span.values = usable(span.values)
    if span.name == attributes.BATCH_SPAN:
        recording.batches[str(span.values.get(attributes.PROCESS_ID))].append(span)
    elif recording.command is None or attributes.EXIT_STATUS in span.values:  # It is written at start and at end.
        recording.command = span


def _inferred(
    spans: Iterable[Span], ours: dict[str, Recording], damage: dict[str, list[str]], settings: Settings
) -> list[Recording]:
    """A trace that our batches cover is read from those. Its other spans would only count things twice."""
    processes = {name for recording in ours.values() for name in recording.batches}
    traces: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        traces[span.trace_id].append(span)
    groups: dict[str, list[Span]] = defaultdict(list)
    for trace, members in traces.items():
        members = _uncovered(members, processes)
        run_ids = {str(span.values[attributes.RUN_ID]) for span in members if attributes.RUN_ID in span.values}
        groups[run_ids.pop() if len(run_ids) == 1 else trace] += members
    found = []
    for name, members in groups.items():
        if members:
            losses = [
                text for trace in dict.fromkeys(span.trace_id for span in members) for text in damage.get(trace, ())
            ]
            if any(attributes.PROCESS_ID in span.values for span in members):
                losses.append("the recorder's batches of events are missing; only its spans are left")
            found.append(Recording(name or "trace", damage=losses, ready=[foreign.as_process(members, settings)]))
    return found


def _uncovered(trace: list[Span], processes: set[str]) -> list[Span]:
    key = attributes.PROCESS_ID
    rest = [span for span in trace if key not in span.values or str(span.values[key]) not in processes]
    if len(rest) == len(trace) or any(key in span.values for span in rest):
        return rest
    return [span for span in rest if attributes.KIND in span.values]  # Those of runs that had no probes.
