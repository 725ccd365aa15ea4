"""How much of what is granted to branches can be in use at once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from heapq import heappop, heappush

from agentsan.analysis.events import AnyEvent, Join, Start


@dataclass(order=True, slots=True)
class _Pool:
    """What is free again for whoever comes after some event. The latest sorts first, since the fewest can reach it."""

    age: int
    amount: float = field(compare=False)
    earlier: list["_Pool"] = field(compare=False)  # A heap.

    def take(self, wanted: float) -> float:
        """Gives what is still lacking. An empty pool makes way for those before it, so that no search is repeated."""
        wanted, heap = self._give(wanted), self.earlier
        while wanted > 0 and heap:
            if (wanted := heap[0]._give(wanted)) > 0:
                empty = heap[0]
                while heap and heap[0] is empty:
                    heappop(heap)
                for pool in empty.earlier:
                    heappush(heap, pool)
        return wanted

    def _give(self, wanted: float) -> float:
        given = min(self.amount, wanted)
        self.amount -= given
        return wanted - given


def fresh_parts(events: Iterable[AnyEvent], grants: Mapping[int, float]) -> dict[int, float]:
    """For each grant, by its event's id, the part that it cannot take over from grants that come before it.

    Their sum is the most that unordered grants come to. It may be higher where a fan-out is not joined as a whole.
    """
    strands: dict[int, _Pool] = {}
    marks: dict[int, _Pool] = {}
    fresh = {}
    for event in events:
        pool = strands.get(event.strand)
        if (type(event) is Start or type(event) is Join) and (heard := marks.get(event.after)) and heard is not pool:
            pool = _Pool(-event.id, 0, sorted((pool, heard))) if pool else heard
        elif (granted := grants.get(event.id)) is not None:
            fresh[event.id] = pool.take(granted) if pool else granted
            pool = _Pool(-event.id, granted, [pool] if pool else [])
        if pool:
            strands[event.strand] = marks[event.id] = pool
    return fresh
