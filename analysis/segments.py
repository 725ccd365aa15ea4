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

_STAMPED = frozenset({Release, Acquire, Note})
_FEW = 12

#: The stamped segments before some point: a clock, and a few more for which it is not yet worth making another.
Known = tuple[Clock, tuple[int, ...]]


class Segments:
    """Stamps each event that is marked `WANTED` with its segment. The rest only pass order along.

    A segment is an index into the lists here. Objects that pointed to each other would be slower, and a long series of
    them would overflow the stack as it was freed. Segment 0 is empty, and stands for whatever was not recorded.
    """

    def __init__(self, events: Stretch) -> None:
        self._pasts = [0]  # What each follows in its own strand, or where that strand was started.
        self._heard: dict[int, list[int]] = {}  # What else it follows, if it begins with joins.
        self._strands: dict[int, int] = {}  # Of those that do.
        self._stamped = [False] * (len(events) + 1)
        self._replay(events)
        self._clocks = Clocks(len(self._pasts))
        self._before: list[Any] = [(0, ()), *[None] * len(self._pasts)]  # What each knows, once somebody has asked.
        self._through: list[Known | None] = self._before[:]  # The same, with the segment itself.

    def _replay(self, events: Stretch) -> None:
        """This loop sees every event, so it makes no call for the common ones.

        Accesses have lines of their own, since Python is quickest at an instruction that always meets one type.
        """
        pasts, stamped, marks = self._pasts, self._stamped, events.marks()
        latest: dict[int, int] = defaultdict(int)  # By strand.
        followed = [True, *stamped]  # A segment grows until somebody follows it.
        on_loop: dict[int, list[int]] = defaultdict(list)
        running, segment, count = None, 0, 0
        event: Any
        for event in events:
            if (kind := type(event)) is Access:
                if event.segment == WANTED:
                    if event.strand != running:
                        running = event.strand
                        if followed[segment := latest[running]]:
                            pasts.append(segment)
                            latest[running] = segment = count = count + 1
                        stamped[segment] = True
                        if event.loop:
                            on_loop[event.loop].append(running)
                    event.segment = segment
                if event.id not in marks:
                    continue
            elif kind is Start:
                latest[event.strand] = marks[event.after]
            elif kind is Join or kind is LoopClosed:
                if kind is Join:
                    heard = [marks[event.after]]
                else:
                    heard = [latest[other] for other in dict.fromkeys(on_loop.pop(event.loop, event.strands))]
                    for other in heard:
                        followed[other] = True
                running, segment = None, latest[event.strand]
                if followed[segment] or stamped[segment]:
                    pasts.append(segment)
                    latest[event.strand] = count = count + 1
                    self._heard[count], self._strands[count] = heard, event.strand
                else:
                    self._heard[segment] += heard
            elif kind in _STAMPED and event.segment == WANTED:
                if followed[latest[event.strand]]:
                    pasts.append(latest[event.strand])
                    latest[event.strand] = count = count + 1
                event.segment = latest[event.strand]
                stamped[event.segment] = True
            if event.id in marks:
                marks[event.id] = segment = latest[event.strand]
                followed[segment], running = True, None

    def precedes(self, earlier: int, later: int) -> bool:
        if (known := self._before[later]) is None:
            # What is handed over directly needs no clock, which spares a pipeline one for each of its items.
            heard = self._heard.get(later)
            if earlier == self._pasts[later] or (heard and len(heard) < _FEW and earlier in heard):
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
        before, pasts, heard = self._before, self._pasts, self._heard
        if segment not in heard and (known := self._through[pasts[segment]]):  # As its siblings do.
            before[segment] = known
            return known
        waiting = [segment]
        while waiting:
            one, size = waiting[-1], len(waiting)
            if before[one] is None:
                if before[pasts[one]] is None:
                    waiting.append(pasts[one])
                for source in heard.get(one, ()):
                    if before[source] is None:
                        waiting.append(source)
                if len(waiting) > size:
                    continue
                before[one] = self._joined(one)
            waiting.pop()
        return before[segment]  # type: ignore[no-any-return]

    def _joined(self, segment: int) -> Known:
        before, stamped = self._before, self._stamped
        if (known := self._through[past := self._pasts[segment]]) is None:
            known = before[past]
            known = self._through[past] = self._packed(known[0], (*known[1], past)) if stamped[past] else known
        if segment not in self._heard:
            return known
        clock, recent, last = known[0], [*known[1]], known
        for source in self._heard[segment]:
            if (theirs := before[source]) is not last:  # A fan-out's children know the same.
                if theirs[0] is not last[0]:
                    clock = self._clocks.merged(clock, theirs[0], self._strands[segment])
                recent += theirs[1]
                last = theirs
            if stamped[source]:
                recent.append(source)
        return self._packed(clock, (*{*recent},))

    def _packed(self, clock: Clock, recent: tuple[int, ...]) -> Known:
        return (clock, recent) if len(recent) <= _FEW else (self._clocks.adding(clock, recent), ())
