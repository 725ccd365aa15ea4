"""Replays the order events, so that any two stamped events can be compared in constant time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

from agentsan.analysis.clocks import Clocks, Frontier, Node
from agentsan.analysis.events import WANTED, Access, Acquire, AnyEvent, Join, LoopClosed, Note, Release, Stamped, Start

#: What a strand knows: a clock, and one more chain with its event, which the strand may be able to extend.
Knowledge = tuple[Node, int, int]
One = TypeVar("One", Access, Acquire)

_NOTHING: Knowledge = (0, -1, 0)
_FEW_CHAINS = 6
_STAMPED = frozenset({Access, Release, Acquire, Note})


class Order:
    """Stamps the events that are marked `WANTED`. The rest only pass order along, and cost no room in any clock."""

    def __init__(self, events: Sequence[AnyEvent], wanted: int | None = None) -> None:
        """`wanted` is at least the number of such events, if the caller knows."""
        self._clocks = Clocks(len(events) if wanted is None else wanted)
        self._tips: list[int] = []
        self._folded: dict[int, tuple[Node, Node]] = {}
        self._replay(events)
        self._folded.clear()

    def _replay(self, events: Sequence[Any]) -> None:
        """This loop sees every event, so it makes no call for the commonest: a strand that extends its own chain."""
        uses = dict(Counter([event.after for event in events if type(event) is Join or type(event) is Start]))
        strands: dict[int, Knowledge] = {}
        on_loop: dict[int, dict[int, None]] = defaultdict(dict)
        marks: dict[int, Knowledge] = {}
        tips, known_to = self._tips, strands.get
        for event in events:
            kind, strand = type(event), event.strand
            if kind in _STAMPED:
                if event.chain == WANTED:
                    clock, chain, last = known_to(strand, _NOTHING)
                    if chain < 0 or tips[chain] != last:
                        clock, chain = self._fold_once(clock, chain, last) if chain >= 0 else clock, len(tips)
                        tips.append(0)
                    event.chain, event.knows, tips[chain] = chain, clock, event.id
                    strands[strand] = clock, chain, event.id
                    if kind is Access and event.loop:
                        on_loop[event.loop][strand] = None
            elif kind is Join or kind is Start:
                after = event.after
                uses[after] = left = uses[after] - 1
                known = marks.get(after, _NOTHING) if left else marks.pop(after, _NOTHING)
                mine = known_to(strand, known) if kind is Join else known
                strands[strand] = known if mine is known else self._join(mine, known, strand)
            elif kind is LoopClosed:
                for other in on_loop.pop(event.loop, ()):
                    strands[strand] = self._join(known_to(strand, _NOTHING), strands[other], strand)
            if event.id in uses:
                marks[event.id] = known_to(strand, _NOTHING)

    def _fold_once(self, clock: Node, chain: int, last: int) -> Node:
        """All but one of a fan-out's children find their parent's chain taken. Let them share one clock."""
        before, after = self._folded.get(last, (None, 0))
        if before is not clock:
            self._folded[last] = clock, (after := self._clocks.put(clock, chain, last))
        return after

    def _join(self, mine: Knowledge, theirs: Knowledge, strand: int) -> Knowledge:
        (clock, chain, last), (other_clock, other_chain, other_last) = mine, theirs
        if other_clock is not clock:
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
