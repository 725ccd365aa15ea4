"""Work that only the first to come does, such as a download under a lock, cannot meet those that find it done.

That is no order between strands: had another come first, it would have done the work itself. So nothing else that the
first one did is excused. Nor is doing the work again, since those who found that done might have come before it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from agentsan.analysis.arenas import Arena
from agentsan.analysis.events import Access, Join, Note, Start
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.order import Order
from agentsan.analysis.stretches import Stretch
from agentsan.model.events import Mode, Trait
from agentsan.model.moments import Moment

#: With more set-ups of one resource than this, it is hardly being set up once.
_MOST_SET_UPS = 16


class _Look(IntEnum):
    """How much one can rely on having found a set-up done."""

    BARE = 0  # The file is there, though it may be half written.
    SAME_LOOP = 1  # The same, by a task of the loop that made it.
    EXCLUDED = 2  # The work cannot have been under way.


class _SetUp(NamedTuple):
    begun: Note
    done: Note


class SetUps:
    def __init__(self, events: Stretch, order: Order, lineage: Lineage) -> None:
        self._events, self._order, self._lineage = events, order, lineage
        begun = {note.id: note for note in events.of(Note) if note.what == Moment.SET_UP}
        done = (note for note in events.of(Note) if note.what == Moment.SET_UP_DONE) if begun else ()
        every = sorted((_SetUp(begun[one.subject], one) for one in done if one.subject in begun), key=_began)
        self._all = sorted({_subject(one.begun): one for one in reversed(every)}.values(), key=_began)
        self._by_strand: dict[int, list[int]] = defaultdict(list)  # Places in `_all`.
        for index, set_up in enumerate(self._all):
            self._by_strand[set_up.begun.strand].append(index)

    def apart(self, arena: Arena) -> Sequence[Arena]:
        """The arena as several, in none of which a set-up is with an access that has passed it."""
        excused = [] if not self._all else [pair for pair in self._in(arena) if pair[1]]
        if not excused:
            return (arena,)
        works = {one for work, _ in excused for one in work}
        left_out = [works, set(arena.accesses) - works, *(later | works.difference(work) for work, later in excused)]
        return [part for part in map(arena.without, left_out) if part.left and part.right]

    def _in(self, arena: Arena) -> Iterator[tuple[list[Access], set[Access]]]:
        """Each set-up's accesses, with those that come after finding it done."""
        works, accesses = defaultdict(list), arena.accesses
        for access in accesses:
            for index in self._around(access):
                works[index].append(access)
        for index, work in works.items() if len(works) <= _MOST_SET_UPS else ():
            bit = _bit(index, _needed(self._all[index], work))
            yield work, {one for one in accesses if self._passed.get(one.id, 0) & bit}

    def _around(self, access: Access) -> Iterator[int]:
        """The set-ups that it is part of. One may call another, and a strand's last few are enough."""
        before = self._order.before
        for strand in self._lineage.family(access.strand):
            if own := self._by_strand.get(strand):
                end = bisect_left(own, access.id, key=lambda index: _began(self._all[index]))
                for index in own[max(end - _MOST_SET_UPS, 0) : end]:
                    begun, done = self._all[index]
                    if access.id < done.id and before(begun, access) and before(access, done):
                        yield index

    @cached_property
    def _passed(self) -> dict[int, int]:
        """By an access's id, a bit for each set-up that it comes after finding done, and for how surely."""
        places = {_subject(set_up.begun): index for index, set_up in enumerate(self._all)}
        marks, strands, passed = self._events.marks(), dict[int, int](), {}
        for event in self._events:
            known = strands.get(event.strand, 0)
            if type(event) is Access:
                if known:
                    passed[event.id] = known
            elif type(event) is Start or type(event) is Join:
                if heard := marks[event.after]:
                    strands[event.strand] = known = known | heard if known else heard
            elif type(event) is Note and event.what == Moment.FOUND_SET_UP:
                if (index := places.get(_subject(event))) is not None and _began(self._all[index]) < event.id:
                    bits = sum(_bit(index, look) for look in _looks(event, self._all[index].done))
                    strands[event.strand] = known = known | bits
            if event.id in marks:
                marks[event.id] = known
        return passed


def _subject(note: Note) -> str:
    return f"{note.values.get('of')} {note.values.get('path')}"


def _began(set_up: _SetUp) -> int:
    return set_up.begun.id


def _bit(index: int, look: _Look) -> int:
    return 1 << index * len(_Look) + look


def _under(note: Note) -> set[str]:
    under = note.values.get("under")
    return set(map(str, under)) if type(under) is list else set()


def _looks(found: Note, done: Note) -> Iterable[_Look]:
    """A flag that is set last does as well as a lock."""
    is_first = found.values.get("first")
    if not _under(found).isdisjoint(_under(done)) or (is_first and done.values.get("publishes")):
        return _Look
    if not is_first:
        return ()
    return (_Look.BARE, _Look.SAME_LOOP) if str(done.values.get("loop")) in _under(found) else (_Look.BARE,)


def _needed(set_up: _SetUp, work: Sequence[Access]) -> _Look:
    """Less will do for the very file that was looked for, if it is whole from the moment that it can be found."""
    changes = [access for access in work if access.mode is not Mode.READ]
    if changes and all(access.resource == set_up.begun.values.get("path") for access in work):
        if len(changes) == 1 and changes[0].traits & Trait.MOVE:
            return _Look.BARE
        if changes[0].step and all(access.step == changes[0].step for access in work):
            return _Look.SAME_LOOP
    return _Look.EXCLUDED
