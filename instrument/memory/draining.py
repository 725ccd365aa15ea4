"""The points by which watched code takes work out of a roster, and waits for the rest."""

import ast
from types import CoroutineType
from typing import Any

from agentsan.instrument.memory import idioms, library_reads, turns
from agentsan.instrument.memory.hooks import note
from agentsan.instrument.memory.points import Point, Purpose
from agentsan.instrument.memory.values import CONTAINERS, is_one_of, is_referable
from agentsan.instrument.order import rosters
from agentsan.instrument.recent import Recent
from agentsan.instrument.strands import Mark, current

_COPIES = (*CONTAINERS, tuple, frozenset)

_removed_from: set[str] = set()  # The names of what watched code takes items out of.
_waits: Recent[Mark] = Recent(2000)  # By strand and point, those that had gone when its wait began.


def name_removal(node: ast.expr) -> None:
    match node:
        case ast.Attribute(container, method) if method in rosters.REMOVING:
            _removed_from.add(idioms.last_name(container))
        case ast.Subscript(container, _, ast.Del()):
            _removed_from.add(idioms.last_name(container))


class Roster(Point):
    """It is given what may be a roster, as the code copies it, begins to wait for it, or asks if it is empty."""

    __slots__ = ("original", "until_empty")
    original: "Roster | None"  # What it is given is a copy of what that point was given.
    until_empty: bool  # The wait is repeated until nothing is left.

    def see(self, roster: object) -> object:
        if self.purpose is Purpose.USE:
            note(None, self._begin, roster)
        elif is_one_of(roster, _COPIES) and not roster:
            note(None, self._found_empty, roster)
        return roster

    def _begin(self, roster: object) -> None:
        _waits.drop(key := (current().key, self))
        if is_one_of(roster, CONTAINERS) and (gone := self._gone_from(roster)) is not None:
            _waits.add(key, gone)

    def _gone_from(self, roster: object) -> Mark | None:
        return rosters.gone_from(roster, self.until_empty) if self._may_be(roster) else None

    def _may_be(self, roster: object) -> bool:
        """A list or a dict is known by its address alone, which any later one may get. So its name has to fit too."""
        return is_referable(roster) or self.token in _removed_from

    def _found_empty(self, roster: object) -> None:
        if is_one_of(roster, CONTAINERS) and self._may_be(roster):
            rosters.found_empty(roster, self.until_empty)
        if self.original is not None:
            self.original.finish()

    def finish(self) -> None:
        current().join(_waits.take((current().key, self)))
        if self.original is not None:
            self.original.finish()


class Census(Roster):
    """It is given what `all_tasks` returns. Elsewhere that is a plain set, from which tasks may have been cut."""

    __slots__ = ()

    def _gone_from(self, roster: object) -> Mark | None:
        return rosters.ended_before(roster, self.until_empty)


class Waited(Point):
    """It is given the outcome of that wait. What runs or starts before then is not after those that have gone."""

    __slots__ = ("rosters",)
    rosters: list[Roster]

    def see(self, outcome: object) -> object:
        for roster in self.rosters if _is_over(outcome) else ():
            note(None, roster.finish)
        return outcome


def _is_over(outcome: Any) -> bool:
    """A `wait` that has timed out gives those that are done and those that are not."""
    if issubclass(type(outcome), tuple) and tuple.__len__(outcome) == 2:
        return type(left := tuple.__getitem__(outcome, 1)) is not set or not left
    return type(outcome) is not CoroutineType


class Removal(Point):
    """It is given what may be a roster or a client's headers, as something is about to be taken out of it."""

    __slots__ = ()

    def see(self, roster: object) -> object:
        if is_one_of(roster, CONTAINERS):
            note(self, _removing, roster)
        else:
            note(None, library_reads.removing, roster)
        return roster


def _removing(roster: object) -> None:
    rosters.removing(roster)
    if type(roster) is set:
        turns.discard(roster)


class Emptying(Point):
    """It is given what may be a roster, as it is about to be cleared."""

    __slots__ = ()

    def see(self, roster: object) -> object:
        if is_one_of(roster, CONTAINERS):
            note(self, rosters.emptying, roster)
        return roster
