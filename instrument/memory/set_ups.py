"""The points by which watched code finds a set-up missing and does it, or finds it done.

They create no order, since in another run the roles would be changed round. They tell the analyser which accesses are
a set-up's, and who has passed it.
"""

import os
from typing import Any, NamedTuple

from agentsan.instrument import moments
from agentsan.instrument.memory import keys
from agentsan.instrument.memory.hooks import note
from agentsan.instrument.memory.points import Point
from agentsan.instrument.memory.values import CONTAINERS, is_atom, is_one_of, slot_of
from agentsan.instrument.recent import Recent
from agentsan.instrument.resources.paths import resolve
from agentsan.instrument.strands import Holds, Strand, current
from agentsan.model import moments as words
from agentsan.model.moments import Moment
from agentsan.model.resources import FILE, is_file


class _Begun(NamedTuple):
    note: int
    path: str
    holds: Holds
    step: int


#: These three are by strand and test.
_keys: Recent[Any] = Recent(2000)
_begun: Recent[_Begun] = Recent(2000)
_passed: Recent[tuple[object, int]] = Recent(2000)  # What it last found done, and by which set-up.
_latest: Recent[tuple[str, int]] = Recent(10_000)  # By subject: its name in the trace, and its last set-up here.


class Key(Point):
    """It is given the path or the key that a test is about to look for."""

    __slots__ = ("test",)
    test: "Look"

    def see(self, key: object) -> object:
        note(self, self._keep, key)
        return key

    def _keep(self, key: Any) -> None:
        _keys.drop(turn := (current().key, self.test))
        is_path = type(key) is str or str(type(key).__module__).startswith(("pathlib", "anyio"))
        if not self.test.of_path:
            _keys.add(turn, slot_of(os.fspath(key) if is_path and isinstance(key, os.PathLike) else key))
        elif is_path:
            _keys.add(turn, os.fspath(key))


class Look(Point):
    """It is given the outcome of the test, and with `at` the object that has the place."""

    __slots__ = ("awaited", "first", "keyed", "missing", "of_path")
    missing: bool  # The outcome's truth when the subject is missing.
    keyed: bool
    of_path: bool
    awaited: bool  # The loop ran other tasks between the look and its outcome.
    first: bool  # It comes before the lock, under which the function looks again.

    def at(self, owner: object) -> Any:
        return _Owned((self, id(owner))).see

    def see(self, outcome: object, owner: int = 0) -> object:
        note(self, self._look, outcome, owner)
        return outcome

    def _look(self, outcome: Any, owner: int) -> None:
        strand = current()
        key = _keys.get(turn := (strand.key, self))
        _keys.drop(turn)
        _begun.drop(turn)
        if (self.keyed and key is None) or not (self.first or strand.holds or strand.loop):
            return
        if self.of_path and (key := _real(key)) is None:
            return
        subject = self.line[0], self.line[2], "" if self.of_path else self.name, owner, key
        if _truth(outcome) is not self.missing:
            self._found(strand, subject)
        elif not self.first:
            name = self._name(subject)
            begun = moments.note(Moment.SET_UP, of=name)
            _latest.drop(subject)
            _latest.add(subject, (name, begun))
            _begun.add(turn, _Begun(begun, str(key) if self.of_path else "", strand.holds, self._step(strand)))

    def _found(self, strand: Strand, subject: tuple[Any, ...]) -> None:
        name, begun = _latest.get(subject) or ("", 0)
        elsewhere = self.of_path and (self.first or any(map(_spans_processes, _own(strand.holds, strand))))
        if (begun or elsewhere) and _passed.get(turn := (strand.key, self)) != (subject, begun):
            _passed.drop(turn)
            _passed.add(turn, (subject, begun))
            under = _under(strand, strand.holds, self._step(strand))
            under += [words.FIRST_LOOK if self.of_path else words.PUBLISHED] * self.first
            moments.note(Moment.FOUND_SET_UP, of=name or self._name(subject), under=under)

    def _name(self, subject: tuple[Any, ...]) -> str:
        """A path's is the same in every process."""
        if self.of_path:
            return f"{subject[1]} {FILE}{subject[-1]}"
        return f"{subject[1]} {keys.digest(repr((os.getpid(), subject)))}"

    def _step(self, strand: Strand) -> int:
        return 0 if self.awaited or not strand.loop else strand.step


class _Owned(tuple[Look, int]):
    __slots__ = ()

    def see(self, outcome: object) -> object:
        return self[0].see(outcome, self[1])


class Done(Point):
    """It follows the last statement of the work."""

    __slots__ = ("publishes", "test")
    test: Look
    publishes: bool

    def see(self, nothing: None) -> None:
        note(None, self._finish)

    def _finish(self) -> None:
        strand = current()
        if (begun := _begun.get(turn := (strand.key, self.test))) is None:
            return
        _begun.drop(turn)
        under = _under(strand, begun.holds, begun.step)
        if under and (not begun.path or ((made := resolve(begun.path)) is not None and made.mode)):
            under += [words.PUBLISHED] * self.publishes
            moments.note(Moment.SET_UP_DONE, begun.note, under=under, loop=_loop(strand))


def _truth(outcome: object) -> bool:
    """An object's own `__bool__` is not run a second time."""
    return bool(outcome) if is_atom(outcome) or is_one_of(outcome, (tuple, *CONTAINERS)) else True


def _real(path: object) -> str | None:
    return None if (target := resolve(path)) is None else target.path


def _own(holds: Holds, strand: Strand) -> list[str]:
    return [hold.lock for hold in holds if hold.open and hold.owner == strand.key and not hold.shared]


def _spans_processes(lock: str) -> bool:
    return "#" not in lock or is_file(lock)


def _under(strand: Strand, holds: Holds, step: int) -> list[str]:
    """What has kept others out since the strand had these holds and this step."""
    locks = [one if _spans_processes(one) else f"{one}.{os.getpid()}" for one in _own(holds, strand)]
    return [*locks, _loop(strand)] if step and step == strand.step else locks


def _loop(strand: Strand) -> str:
    return f"loop#{strand.loop}.{os.getpid()}"
