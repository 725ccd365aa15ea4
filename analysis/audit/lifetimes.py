"""The guaranteed order between the beginnings and ends of lanes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from agentsan.analysis.audit.lanes import Lane
from agentsan.analysis.events import UNSTAMPED, AnyEvent, End, Release
from agentsan.analysis.order import Order
from agentsan.analysis.stretches import Stretch
from agentsan.analysis.timeline import Timeline


class Lifetimes:
    """Replays the events with a stamp at either end of each lane, and with no other stamp."""

    def __init__(self, timeline: Timeline, lanes: Sequence[Lane]) -> None:
        first: dict[int, int] = {}
        last: dict[int, int] = {}
        for event in timeline.events:
            first.setdefault(event.strand, event.id)
            if type(event) is not End:  # A job hands over its result before it ends.
                last[event.strand] = event.id
        self._ends: dict[Lane, tuple[Release, Release]] = {}
        stamps: dict[int, dict[int, Release]] = defaultdict(dict)
        for lane in lanes:
            scope, strand = lane.scope, lane.strand
            begin = (scope.id if scope else 0) or first.get(strand, 0)
            end = (scope.exit.id, scope.exit.strand) if scope and scope.exit else (last.get(strand, 0), strand)
            one, other = (stamps[at].setdefault(on, Release(at, on, 0, 0)) for at, on in ((begin, strand), end))
            self._ends[lane] = one, other
        self._order = Order(Stretch(_stamped(timeline.events, stamps)))

    def follows(self, later: Lane, earlier: Lane) -> bool:
        return self._before(self._ends[earlier][1], self._ends[later][0])

    def is_waited_for(self, child: Lane, parent: Lane) -> bool:
        return self._before(self._ends[child][1], self._ends[parent][1])

    def events_of(self, lane: Lane) -> range:
        begin, end = self._ends[lane]
        return range(begin.id, end.id + 1)

    def _before(self, first: Release, second: Release) -> bool:
        return min(first.segment, second.segment) >= 0 and self._order.before(first, second)


def _stamped(events: Sequence[AnyEvent], stamps: dict[int, dict[int, Release]]) -> Iterator[AnyEvent]:
    for event in events:
        yield event if getattr(event, "segment", UNSTAMPED) == UNSTAMPED else End(event.id, event.strand, event.time)
        if event.id in stamps:
            yield from stamps[event.id].values()
