"""Which accesses are to state that branches really share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from agentsan.analysis.arenas import Arena, Reach
from agentsan.analysis.events import Access
from agentsan.analysis.history import History
from agentsan.model.events import Mode

CHANGES = (Mode.WRITE, Mode.APPEND, Mode.DELETE)


def unordered_change(arena: Arena, history: History) -> tuple[Access, Access] | None:
    """A change, and an access that is unordered with it, whatever locks they hold."""
    for mine, theirs in _sides(arena):
        changes = [access for access in mine if access.mode in CHANGES]
        if pair := history.order.unordered_pair(changes, [one for one in theirs if one.mode is not Mode.EFFECT]):
            return pair
    return None


def _sides(arena: Arena) -> Iterator[tuple[Sequence[Access], Sequence[Access]]]:
    yield arena.left, arena.right
    if arena.reach is not Reach.SAME:
        yield arena.right, arena.left


class Neighbours:
    """For an access, the other accesses that overlap it."""

    #: Enough to find another branch among them, and few enough to keep a hot resource linear.
    _LOOKED_AT = 200

    def __init__(self, history: History) -> None:
        self._same: dict[str, list[Access]] = defaultdict(list)
        for access in history.accesses:
            self._same[access.resource].append(access)
        self._groups: dict[int, list[Sequence[Access]]] = defaultdict(list)
        for arena in history.arenas:
            for mine, theirs in _sides(arena) if arena.reach is not Reach.SAME else ():
                for access in mine:
                    self._groups[access.id].append(theirs)
        self._changes: dict[int, list[Access]] = {}

    def of(self, access: Access) -> Iterator[Access]:
        """Changes first."""
        for group in (self._same[access.resource], *self._groups.get(access.id, ())):
            if id(group) not in self._changes:
                self._changes[id(group)] = [one for one in group if one.mode in CHANGES]
            for some in (self._changes[id(group)], group):
                yield from some[: self._LOOKED_AT]
                yield from some[max(self._LOOKED_AT, len(some) - self._LOOKED_AT) :]
