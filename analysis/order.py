"""Says whether stamped events are ordered: two at a time, or one set against another."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from agentsan.analysis.events import Access, Acquire, Stamped
from agentsan.analysis.segments import Segments
from agentsan.analysis.stretches import Stretch
from agentsan.model.events import Mode

One = TypeVar("One", Access, Acquire)

_FEW = 4


class Order:
    def __init__(self, events: Stretch) -> None:
        """Stamps the events that are marked `WANTED`."""
        self._segments = Segments(events)
        self._precedes = self._segments.precedes

    def before(self, first: Stamped, second: Stamped) -> bool:
        if first.strand == second.strand:
            return first.id <= second.id
        return first.segment > 0 < second.segment and self._precedes(first.segment, second.segment)

    def ordered(self, one: Stamped, other: Stamped) -> bool:
        return self.before(one, other) if one.id < other.id else self.before(other, one)

    def changes_are_ordered(self, accesses: Sequence[Access]) -> bool:
        """Whether nothing but reads is unordered. The accesses are sorted by id."""
        precedes, read = self._precedes, Mode.READ
        segment = changer = -1
        readers: list[int] = []  # Since the last change.
        for access in accesses:
            if access.segment != segment:
                segment = access.segment
                reads = access.mode is read
                if (reads or not readers) and 0 <= changer != segment and not precedes(changer, segment):
                    return False
                if reads:
                    readers.append(segment)
                    continue
            elif segment == changer or access.mode is read:
                continue
            for reader in readers:
                if reader != segment and not precedes(reader, segment):
                    return False
            changer, readers = segment, []
        return True

    def unordered_pair(self, left: Sequence[One], right: Sequence[One]) -> tuple[One, One] | None:
        """One event from each side with no order between them, in one pass. Both sides are sorted by id.

        The sides take turns. Order is transitive, so it is enough that all of each turn follow all of the one before.
        """
        earlier: Sequence[One] = ()
        for is_left, turn in _turns(left, right) if left and right else ():
            if earlier and (pair := self._not_after(earlier, turn)):
                return (pair[1], pair[0]) if is_left else pair
            earlier = turn
        return None

    def _not_after(self, earlier: Sequence[One], later: Sequence[One]) -> tuple[One, One] | None:
        firsts = {event.segment: event for event in earlier}
        follows_all = self._segments.after_all(firsts) if len(firsts) > _FEW and len(later) > 1 else None
        segment = -1
        for second in later:
            if second.segment != segment:
                segment = second.segment
                for first in () if follows_all and follows_all(segment) else firsts.values():
                    if not self.before(first, second):
                        return first, second
        return None


def _turns(left: Sequence[One], right: Sequence[One]) -> Iterator[tuple[bool, Sequence[One]]]:
    """Both sides in order of id, cut wherever the side changes. An event that is on both is the left's first."""
    at_left = at_right = 0
    lefts, rights = len(left), len(right)
    while at_left < lefts and at_right < rights:
        if left[at_left].id <= (bound := right[at_right].id):
            start = at_left
            while at_left < lefts and left[at_left].id <= bound:
                at_left += 1
            yield True, left[start:at_left]
        else:
            start, bound = at_right, left[at_left].id
            while at_right < rights and right[at_right].id < bound:
                at_right += 1
            yield False, right[start:at_right]
    yield (True, left[at_left:]) if at_left < lefts else (False, right[at_right:])
