"""Gathers our own spans into recordings: one for each command that was run."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from agentsan.analysis.traces.batches import Process, assemble
from agentsan.analysis.traces.files import TraceFile
from agentsan.analysis.traces.spans import Span
from agentsan.model import attributes


@dataclass
class Recording:
    id: str
    command: Span | None = None
    batches: dict[str, list[Span]] = field(default_factory=lambda: defaultdict(list))
    damage: list[str] = field(default_factory=list)

    def processes(self) -> list[Process]:
        return [assemble(name, self.batches.pop(name)) for name in list(self.batches)]


def recordings_in(files: Iterable[TraceFile]) -> list[Recording]:
    found: dict[str, Recording] = {}
    unplaced: list[str] = []
    for file in files:
        touched = {}
        for span in file.spans:
            if span.name in (attributes.BATCH_SPAN, attributes.COMMAND_SPAN):
                run_id = str(span.values.get(attributes.RUN_ID))
                recording = touched[run_id] = found.get(run_id) or found.setdefault(run_id, Recording(run_id))
                _add(recording, span)
        for recording in touched.values():
            recording.damage += file.damage
        if not touched:
            unplaced += file.damage
        file.spans.clear()
    for recording in found.values():
        recording.damage += unplaced
    return list(found.values())


def _add(recording: Recording, span: Span) -> None:
    if span.name == attributes.BATCH_SPAN:
        recording.batches[str(span.values.get(attributes.PROCESS_ID))].append(span)
    elif recording.command is None or attributes.EXIT_STATUS in span.values:  # It is written at start and at end.
        recording.command = span
