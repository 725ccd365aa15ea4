"""The graph of order. Its nodes are segments: the stretches of a strand between two messages.

All the events of a segment stand in the same order to those of any other. Clocks are worked out only for the segments
that somebody asks about, and for those that they follow.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from agentsan.analysis.clocks import Clock, Clocks
from agentsan.analysis.events import WANTED, Access, Acquire, Join, LoopClosed, Note, Release, Start
from agentsan.analysis.stretches import Stretch

_STAMPED = frozenset({Access, Release, Acquire, Note})
_FEW_SOURCES = 4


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
        self.clocks = Clocks(len(self._sources))
        self._before: list[Clock | None] = [0, *[None] * len(self._sources)]
        self._through = self._before[:]  # The same, with the segment itself.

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
        if (clock := self._before[later]) is None:
            # What is handed over directly needs no clock, which spares a pipeline one for each of its items.
            if len(sources := self._sources[later]) <= _FEW_SOURCES and earlier in sources:
                return True
            clock = self.clock(later)
        return self.clocks.has(clock, earlier)

    def clock(self, segment: int) -> Clock:
        """The stamped segments that come before this one."""
        before, sources = self._before, self._sources
        if len(own := sources[segment]) == 1 and (inherited := self._through[own[0]]) is not None:
            before[segment] = inherited
            return inherited
        waiting = [segment]
        while waiting:
            if before[one := waiting[-1]] is not None:
                waiting.pop()
            elif unknown := [source for source in sources[one] if before[source] is None]:
                waiting += unknown
            else:
                before[waiting.pop()] = self._joined(self._strands[one], *sources[one])
        return before[segment]

    def _joined(self, strand: int, past: int, *heard: int) -> Clock:
        clocks, before = self.clocks, self._before
        if (clock := self._through[past]) is None:
            clock = self._through[past] = self._adding(before[past], [past])
        last = None
        for source in heard:
            if before[source] is not last:  # A fan-out's children share one clock.
                clock = clocks.merged(clock, last := before[source], strand)
        return self._adding(clock, heard) if heard else clock

    def _adding(self, clock: Clock, segments: Iterable[int]) -> Clock:
        return self.clocks.adding(clock, self._stamped.intersection(segments))
