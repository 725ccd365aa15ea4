"""Replays the order events, so that any two stamped events can be compared in constant time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

from agentsan.analysis.clocks import Clocks, Frontier, Node
from agentsan.analysis.events import WANTED, Access, Acquire, AnyEvent, Join, LoopClosed, Note, Release, Stamped, Start

#: What a strand knows: a clock, and one more chain with its event, which the strand may be able to extend.
Knowledge = tuple[Node, int, int]
One = TypeVar("One", Access, Acquire)

_NOTHING: Knowledge = (0, -1, 0)
_FEW_CHAINS = 6
_STAMPED = (Access, Release, Acquire, Note)


class Order:
    """Stamps the events that are marked `WANTED`. The rest only pass order along, and cost no room in any clock."""

    def __init__(self, events: Sequence[AnyEvent]) -> None:
        self._clocks = Clocks(sum(1 for event in events if getattr(event, "chain", 0) == WANTED))
        self._tips: list[int] = []
        self._folded: dict[int, tuple[Node, Node]] = {}
        self._replay(events)
        self._folded.clear()

    def _replay(self, events: Sequence[AnyEvent]) -> None:
        uses: dict[int, int] = {}
        for event in events:
            if type(event) is Start or type(event) is Join:
                uses[event.after] = uses.get(event.after, 0) + 1
        strands: dict[int, Knowledge] = {}
        on_loop: dict[int, dict[int, None]] = defaultdict(dict)
        marks: dict[int, Knowledge] = {}
        for event in events:
            if type(event) is Start or type(event) is Join:
                after = event.after
                uses[after] = left = uses[after] - 1
                known = marks.get(after, _NOTHING) if left else marks.pop(after, _NOTHING)
                if type(event) is Join:
                    known = self._join(strands.get(event.strand, _NOTHING), known, event.strand)
                strands[event.strand] = known
            elif isinstance(event, _STAMPED) and event.chain == WANTED:
                strands[event.strand] = self._stamp(event, strands.get(event.strand, _NOTHING))
                if type(event) is Access and event.loop:
                    on_loop[event.loop][event.strand] = None
            elif type(event) is LoopClosed:
                for strand in on_loop.pop(event.loop, ()):
                    strands[event.strand] = self._join(
                        strands.get(event.strand, _NOTHING), strands[strand], event.strand
                    )
            if event.id in uses:
                marks[event.id] = strands.get(event.strand, _NOTHING)

    def _stamp(self, event: Stamped, known: Knowledge) -> Knowledge:
        clock, chain, last = known
        if chain >= 0 and self._tips[chain] == last:
            self._tips[chain] = event.id
        else:
            if chain >= 0:
                clock = self._fold_once(clock, chain, last)
            chain = len(self._tips)
            self._tips.append(event.id)
        event.chain, event.knows = chain, clock
        return clock, chain, event.id

    def _fold_once(self, clock: Node, chain: int, last: int) -> Node:
        """All but one of a fan-out's children find their parent's chain taken. Let them share one clock."""
        before, after = self._folded.get(last, (None, 0))
        if before is not clock:
            self._folded[last] = clock, (after := self._clocks.put(clock, chain, last))
        return after

    def _join(self, mine: Knowledge, theirs: Knowledge, strand: int) -> Knowledge:
        (clock, chain, last), (other_clock, other_chain, other_last) = mine, theirs
        clock = self._clocks.merge(clock, other_clock, strand)
        if chain == other_chain or chain < 0 or other_chain < 0:
            return clock, max(chain, other_chain), max(last, other_last)
        if self._tips[chain] != last:
            chain, last, other_chain, other_last = other_chain, other_last, chain, last
        return self._clocks.put(clock, other_chain, other_last), chain, last

    def before(self, first: Stamped, second: Stamped) -> bool:
        if first.chain == second.chain:
            return first.id <= second.id
        return self._clocks.get(second.knows, first.chain) >= first.id

    def ordered(self, one: Stamped, other: Stamped) -> bool:
        return self.before(one, other) if one.id < other.id else self.before(other, one)

    def unordered_pair(self, left: Sequence[One], right: Sequence[One]) -> tuple[One, One] | None:
        """One event from each side with no order between them, in one pass. Both sides are sorted by id."""
        if not left or not right:
            return None
        seen_left, seen_right = _Seen(self._clocks), _Seen(self._clocks)
        position, count = 0, len(right)
        for one in left:
            while position < count and (other := right[position]).id < one.id:
                if (found := seen_left.unknown_to(other)) is not None:
                    return found, other  # type: ignore[return-value]
                seen_right.add(other)
                position += 1
            if (found := seen_right.unknown_to(one)) is not None:
                return one, found  # type: ignore[return-value]
            seen_left.add(one)
        # Along a chain knowledge only grows, so of the rest only each chain's first event can miss anything.
        for other in reversed({event.chain: event for event in reversed(right[position:])}.values()):
            if (found := seen_left.unknown_to(other)) is not None:
                return found, other  # type: ignore[return-value]
        return None


class _Seen:
    """The latest event of each chain so far. If an event knows those, it knows all."""

    __slots__ = ("_clocks", "_frontier", "_latest")

    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._latest: dict[int, Stamped] = {}
        self._frontier: Frontier | None = None

    def add(self, event: Stamped) -> None:
        if self._frontier is None and event.chain not in self._latest:
            known = self._clocks.get
            self._latest = {chain: one for chain, one in self._latest.items() if known(event.knows, chain) < one.id}
        self._latest[event.chain] = event
        if self._frontier is not None:
            self._frontier.add(event.chain, event.id)
        elif len(self._latest) > _FEW_CHAINS:
            self._frontier = Frontier(self._clocks)
            for one in self._latest.values():
                self._frontier.add(one.chain, one.id)

    def unknown_to(self, event: Stamped) -> Stamped | None:
        if self._frontier is not None:
            found = self._frontier.unknown_to(event.knows, event.chain)
            return None if found is None else self._latest[found]
        for chain, one in self._latest.items():
            if chain != event.chain and self._clocks.get(event.knows, chain) < one.id:
                return one
        return None
