"""Gives each place a resource of its own, and tells a new object from a dead one that had the same address.

We may keep no object alive, and a dict or a list cannot be weakly referenced. So one is taken for the same only
while it has the same anchor, or else still holds what was last written to it. In doubt it is a new one, which can
hide a finding and cannot make one up.
"""

import _thread
from typing import Any
from weakref import ref

from agentsan.instrument.log import log
from agentsan.instrument.memory.places import Place
from agentsan.instrument.memory.turns import Turn
from agentsan.instrument.memory.values import identity, is_referable
from agentsan.instrument.patching import Attached
from agentsan.instrument.recent import Recent
from agentsan.instrument.strands import Held
from agentsan.model.memory import INSTANCE, MEMORY

_MOST_VERSIONS = 16
_MOST_SLOTS = 10_000


class Cell:
    __slots__ = ("anchor", "first", "flipped", "holds", "last", "resource", "turn", "versions", "written")

    def __init__(self, place: Place) -> None:
        self.resource = f"{MEMORY}{place.name}{INSTANCE}{log.next_id()}"
        self.anchor = _weakly(place.anchor)
        self.first = self.holds = identity(place.value)
        self.written = False
        self.flipped: tuple[bool | None, int, int] = None, 0, 0  # To what, by which strand, and as of which id.
        self.versions: dict[object, int] = {}  # A number for each value that it was set to.
        self.last: object = None  # The circumstances of the last access that was logged.
        self.turn: Turn | None = None  # Only the settings of agents and clients have one.

    def version(self, likeness: object) -> int:
        if len(self.versions) >= _MOST_VERSIONS and likeness not in self.versions:
            self.versions = {}
        return self.versions.setdefault(likeness, log.next_id())

    def take_turn(self) -> None:
        """It is a setting that is about to be written, perhaps by the object's next user."""
        self.turn = self.turn or Turn()
        self.turn.set()

    def use(self) -> tuple[Held, ...]:
        return self.turn.use() if self.turn else ()

    def is_at(self, place: Place, owner: object) -> bool:
        anchor = self.anchor() if type(self.anchor) is ref else self.anchor
        if anchor is not None and (anchor is place.anchor or anchor is owner):
            return True
        if type(anchor) is str and type(place.anchor) is str and anchor == place.anchor:
            return True
        if self.anchor is not None and anchor is None:
            return False
        return identity(place.value) == self.holds and not (self.written and self.holds == self.first)


def _weakly(anchor: Any) -> object:
    if anchor is None or type(anchor) is str:
        return anchor
    try:
        return ref(anchor)
    except TypeError:
        return None


_owners: Recent[dict[object, Cell]] = Recent(20_000)
_weak_lives, _lives = Attached(log.next_id), Recent[int](2000)
_confined: Recent[int] = Recent(2000)  # The thread that keeps each of these objects in a thread-local.


def find(place: Place, owner: object) -> Cell | None:
    cells = _owners.get(id(owner))
    cell = cells and cells.get(place.slot)
    return cell if cell and cell.is_at(place, owner) else None


def of(place: Place) -> Cell:
    cells = _owners.add(address := id(place.owner), _owners.get(address) or {})
    cell = cells.get(place.slot)
    if cell is not None and cell.is_at(place, place.owner):
        return cell
    if len(cells) >= _MOST_SLOTS:
        cells.clear()
    if cell is not None:
        cells.pop(place.slot, None)
    return cells.setdefault(place.slot, Cell(place))


def life_of(owner: object) -> int:
    """A number that a later object at the same address does not have, unless its birth goes unseen."""
    if is_referable(owner):
        return _weak_lives.of(owner)
    return _lives.get(id(owner)) or _lives.add(id(owner), log.next_id())


def forget(owner: object) -> None:
    """The object is new, or has changed hands."""
    _owners.drop(id(owner))
    _confined.drop(id(owner))
    _lives.drop(id(owner))


def confine(owner: object) -> None:
    """The jobs of one pool thread may all use this object, but never at once."""
    _confined.add(id(owner), _thread.get_ident())


def is_confined(owner: object) -> bool:
    if (thread := _confined.get(id(owner))) and thread != _thread.get_ident():
        _confined.put(id(owner), 0)  # It has got out, for good.
        return False
    return bool(thread)
