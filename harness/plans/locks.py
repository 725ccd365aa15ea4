"""What running subtasks hold: locks on their resources, and places under the registry's limits."""

from collections import defaultdict, deque
from typing import NamedTuple

from agentsan.harness.plans import bitsets
from agentsan.harness.plans.bitsets import Bits
from agentsan.harness.plans.graph import Graph

#: Work begins a moment after its dispatch, and a rate is kept between the real beginnings.
_START_UP_SECONDS = 0.05


class Obstacle(NamedTuple):
    reason: str
    stops: Bits  # All whom it holds back.
    until: float | None = None  # When it goes away by itself.


class Locks:
    """A subtask takes all its locks at once or none, so there is no deadlock."""

    def __init__(self, graph: Graph) -> None:
        self.holders: Bits = 0
        self._graph = graph
        self._starts: dict[int, deque[float]] = defaultdict(deque)

    def obstacle(self, number: int, now: float) -> Obstacle | None:
        if rivals := self._graph.conflicts[number] & self.holders:
            return Obstacle(self._graph.clash(bitsets.lowest(rivals), number).text, 1 << number)
        for limit in self._graph.limits_on(number):
            entry, starts = limit.entry, self._starts[id(limit)]
            if entry.max_concurrency and (limit.users & self.holders).bit_count() >= entry.max_concurrency:
                return Obstacle(f"{entry.id} allows {entry.max_concurrency} at once", limit.users)
            if (rate := entry.rate_limit) and len(starts) == rate.calls and now < starts[0] + rate.seconds:
                return Obstacle(f"{entry.id} allows {rate}", limit.users, starts[0] + rate.seconds)
        return None

    def acquire(self, number: int, now: float) -> tuple[str, ...]:
        """Gives the names of what was taken."""
        graph = self._graph
        self.holders |= 1 << number
        for limit in (limits := graph.limits_on(number)):
            if rate := limit.entry.rate_limit:
                (starts := self._starts[id(limit)]).append(now + _START_UP_SECONDS)
                if len(starts) > rate.calls:
                    starts.popleft()
        if graph.ambiguous >> number & 1:
            return ("everything",)
        taken = [f"{mode} {graph.speller.shown(pattern)}" for mode, pattern in graph.claims[number]]
        return (*taken, *(f"slot {limit.entry.id}" for limit in limits))

    def release(self, number: int) -> None:
        self.holders &= ~(1 << number)
