"""The graph of order. Its nodes are segments: the stretches of a strand between two messages.

All the events of a segment stand in the same order to those of any other. Clocks are worked out only for the segments
that somebody asks about, and for those that they follow.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from agentsan.analysis.clocks import Clock, Clocks
from agentsan.analysis.events import WANTED, Access, Acquire, Join, LoopClosed, Note, Release, Start
from agentsan.analysis.stretches import Stretch

_STAMPED = frozenset({Access, Release, Acquire, Note})
_FEW = 12

#: The stamped segments before some point: a clock, and a few more for which it is not yet worth making another.
Known = tuple[Clock, tuple[int, ...]]


class Segments:
    """Stamps each event that is marked `WANTED` with its segment. The rest only pass order along.

    A segment is an index into the lists here. Objects that pointed to each other would be slower, and a long series of
    them would overflow the stack as it was freed. Segment 0 is empty, and stands for whatever was not recorded.
    """

    def __init__(self, events: Stretch) -> None:
        self._sources: list[list[int]] = [[]]  # What each follows. First comes its own strand's past.
        self._strands = [0]
        self._stamped: set[int] = set()
        self._replay(events)
        self._clocks = Clocks(len(self._sources))
        self._before: list[Any] = [(0, ()), *[None] * len(self._sources)]  # What each knows, once somebody has asked.
        self._through: list[Known | None] = self._before[:]  # The same, with the segment itself.

    def _replay(self, events: Stretch) -> None:
        """This loop sees every event, so it makes no call for the common ones."""
        sources, strands, stamped, marks = self._sources, self._strands, self._stamped, events.marks()
        latest: dict[int, int] = defaultdict(int)  # By strand.
        growing: dict[int, int] = {}  # The same, until somebody follows it.
        on_loop: dict[int, list[int]] = defaultdict(list)
        running, segment = None, 0
        event: Any
        for event in events:
            kind = type(event)
            if kind in _STAMPED:
                if event.segment == WANTED:
                    if event.strand != running:
                        strand = running = event.strand
                        if not (segment := growing.get(strand, 0)):
                            sources.append([latest[strand]])
                            growing[strand] = latest[strand] = segment = len(strands)
                            strands.append(strand)
                        stamped.add(segment)
                        if kind is Access and event.loop:
                            on_loop[event.loop].append(strand)
                        elif kind is not Access:
                            running = None
                    event.segment = segment
            elif kind is Start:
                latest[event.strand] = marks[event.after]
            elif kind is Join or kind is LoopClosed:
                strand, running = event.strand, None
                if kind is Join:
                    heard = [marks[event.after]]
                else:
                    others = dict.fromkeys(on_loop.pop(event.loop, ()))
                    heard = [growing.pop(other, 0) or latest[other] for other in others]
                if (segment := growing.get(strand, 0)) and segment not in stamped:
                    sources[segment] += heard
                else:
                    sources.append([latest[strand], *heard])
                    growing[strand] = latest[strand] = len(strands)
                    strands.append(strand)
            if event.id in marks:
                marks[event.id], running = growing.pop(event.strand, 0) or latest[event.strand], None

    def precedes(self, earlier: int, later: int) -> bool:
        if (known := self._before[later]) is None:
            # What is handed over directly needs no clock, which spares a pipeline one for each of its items.
            if len(sources := self._sources[later]) <= _FEW and earlier in sources:
                return True
            known = self._known(later)
        return earlier in known[1] or self._clocks.has(known[0], earlier)

    def after_all(self, earlier: Iterable[int]) -> Callable[[int], bool]:
        """A test of whether a segment follows every one of these."""
        clocks, proved = self._clocks, dict[int, object]()
        needed = clocks.adding(0, earlier)

        def follows(segment: int) -> bool:
            known = self._before[segment] or self._known(segment)
            if id(known) in proved or clocks.includes(known[0], needed, proved):
                return True
            if known[1] and clocks.includes(clocks.adding(*known), needed, proved):
                proved[id(known)] = known
            return id(known) in proved

        return follows

    def _known(self, segment: int) -> Known:
        before, sources, waiting = self._before, self._sources, [segment]
        while waiting:
            one, size = waiting[-1], len(waiting)
            if before[one] is None:
                for source in sources[one]:
                    if before[source] is None:
                        waiting.append(source)
                if len(waiting) > size:
                    continue
                before[one] = self._joined(one)
            waiting.pop()
        return before[segment]  # type: ignore[no-any-return]

    def _joined(self, segment: int) -> Known:
        before, stamped, sources = self._before, self._stamped, self._sources[segment]
        if (known := self._through[past := sources[0]]) is None:
            known = before[past]
            known = self._through[past] = self._packed(known[0], (*known[1], past)) if past in stamped else known
        if len(sources) == 1:
            return known
        clock, recent, last = known[0], [*known[1]], known
        for source in sources[1:]:
            if (theirs := before[source]) is not last:  # A fan-out's children know the same.
                if theirs[0] is not last[0]:
                    clock = self._clocks.merged(clock, theirs[0], self._strands[segment])
                recent += theirs[1]
                last = theirs
            if source in stamped:
                recent.append(source)
        return self._packed(clock, (*{*recent},))

    def _packed(self, clock: Clock, recent: tuple[int, ...]) -> Known:
        return (clock, recent) if len(recent) <= _FEW else (self._clocks.adding(clock, recent), ())
