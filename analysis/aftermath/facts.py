"""All that the rules on speculation, cancellation and duplicates know about one record. Each part is made on demand."""

from collections.abc import Iterator
from functools import cached_property

from agentsan.analysis.aftermath import heartbeats
from agentsan.analysis.aftermath.cancels import Cancels
from agentsan.analysis.aftermath.effects import Effect, Effects
from agentsan.analysis.aftermath.lateness import Late, Lateness
from agentsan.analysis.aftermath.levels import Levels
from agentsan.analysis.aftermath.record import Record
from agentsan.analysis.aftermath.speculations import Speculations
from agentsan.analysis.aftermath.waiting import Waiting
from agentsan.analysis.traces.batches import Process
from agentsan.model.findings import Cancellation
from agentsan.model.registry import Registry


class Facts:
    def __init__(self, record: Record, process: Process, registry: Registry) -> None:
        self.record, self.lineage, self.order = record, record.lineage, record.history.order
        self.process, self.registry = process, registry
        #: With events missing, what is not seen to be waited for, or to have stopped, may have been.
        self.whole = len(process.stretches) == 1 and not any(spot.lossy for spot in process.blind_spots)
        self.waiting, self.cancels = Waiting(record), Cancels(record)
        self.effects, self.speculations = Effects(record, registry), Speculations(record)
        self._lateness = Lateness(record, self.cancels, self.waiting, self.effects)

    @cached_property
    def late(self) -> list[Late]:
        return sorted([*self._lateness.all(), *self._lateness.by_servers()], key=lambda one: one.access.id)

    @cached_property
    def beats(self) -> set[Effect]:
        return heartbeats.beats(self.record, self.cancels, self.effects)

    def cancellations(self) -> Iterator[tuple[int, Cancellation]]:
        if self.cancels.all:
            yield from Levels(self.record, self.cancels, self._lateness, self.late, self.whole).by_run()

    def run_of(self, scope: int) -> int:
        return self.record.scopes[scope].run.id
