"""The points by which watched code finds a set-up missing and does it, or finds it done.

They create no order, since in another run the roles would be changed round. They tell the analyser which accesses are
a set-up's, and who has passed it.
"""

from functools import _lru_cache_wrapper, partial
from typing import Any, NamedTuple

from agentsan.instrument import moments
from agentsan.instrument.memory import cells, keys
from agentsan.instrument.memory.hooks import note
from agentsan.instrument.memory.points import Point
from agentsan.instrument.memory.values import CONTAINERS, is_atom, is_one_of, members_of, slot_of
from agentsan.instrument.recent import Recent
from agentsan.instrument.resources.paths import resolve
from agentsan.instrument.strands import Holds, Strand, current
from agentsan.model.moments import Moment
from agentsan.model.resources import FILE, is_lock_of_one_process
from agentsan.model.unpatched import os


class _Subject(NamedTuple):
    file: str
    function: str
    name: str = ""
    parts: tuple[object, ...] = ()  # What stands for the holder and the key.
    path: str = ""

    @property
    def said(self) -> dict[str, str]:
        """As a note has it. A path's is the same in every process."""
        if self.path:
            return {"of": self.function, "path": FILE + self.path}
        return {"of": f"{self.function} {keys.digest((os.getpid(), self))}"}


class _Begun(NamedTuple):
    note: int
    path: str
    holds: Holds
    step: int


#: These three are by strand and point.
_parts: Recent[object] = Recent(2000)
_begun: Recent[_Begun] = Recent(2000)
_found: Recent[_Subject] = Recent(2000)
_ever_begun: Recent[bool] = Recent(10_000)  # By subject.


class Part(Point):
    """It is given a holder, a key or a path that a test is about to look at."""

    __slots__ = ("stand_in",)
    stand_in: Any  # Gives what is kept of the value, or None if nothing can be.

    def see(self, value: object) -> object:
        note(self, self._keep, value)
        return value

    def _keep(self, value: object) -> None:
        _parts.put((current().key, self), self.stand_in(value))

    def take(self) -> object:
        return _parts.take((current().key, self))


def as_path(value: Any) -> str | None:
    """No method of the program's own is run."""
    module = members_of(type(value)).get("__module__")
    is_plain = type(module) is str and module.startswith(("pathlib", "anyio"))
    return os.fspath(value) if type(value) is str or (is_plain and hasattr(value, "__fspath__")) else None


def as_key(value: object) -> object:
    return slot_of(as_path(value) or value)


class Look(Point):
    """It is given the outcome of the test, and with `at` a closure that has the variable."""

    __slots__ = ("awaited", "first", "missing", "of_path", "parts")
    parts: list[Part]
    missing: bool  # The outcome's truth when the subject is missing.
    of_path: bool
    awaited: bool  # The loop ran other tasks between the look and its outcome.
    first: bool  # It comes before the lock, under which the function looks again.

    def at(self, closure: Any) -> Any:
        return partial(self.see, cell=closure.__closure__[0])

    def see(self, outcome: object, cell: object = None) -> object:
        note(self, self._look, outcome, cell)
        return outcome

    def _look(self, outcome: object, cell: object) -> None:
        strand, parts = current(), tuple(part.take() for part in self.parts)
        _begun.drop(turn := (strand.key, self))
        if None in parts or not (self.first or strand.holds or strand.loop):
            return
        if (subject := self._subject(parts if cell is None else (cells.life_of(cell),))) is None:
            return
        step = 0 if self.awaited or not strand.loop else strand.step
        if _truth(outcome) is not self.missing:
            self._find(strand, subject, step)
        elif not self.first:
            _ever_begun.add(subject, True)
            begun = moments.note(Moment.SET_UP, **subject.said)  # type: ignore[arg-type]
            _begun.add(turn, _Begun(begun, subject.path, strand.holds, step))

    def _subject(self, parts: tuple[object, ...]) -> _Subject | None:
        file, _, function = self.line
        if not self.of_path:
            return _Subject(file, function, self.name, parts)
        return None if (target := resolve(parts[0])) is None else _Subject(file, function, path=target.path)

    def _find(self, strand: Strand, subject: _Subject, step: int) -> None:
        elsewhere = self.of_path and (self.first or not all(map(is_lock_of_one_process, _own(strand.holds, strand))))
        if (elsewhere or _ever_begun.get(subject)) and _found.get(turn := (strand.key, self)) != subject:
            _found.put(turn, subject)
            under = _under(strand, strand.holds, step)
            moments.note(Moment.FOUND_SET_UP, under=under, first=self.first, **subject.said)  # type: ignore[arg-type]


class Cached(Look):
    """It is given a function that is about to be called with no arguments, and that `functools` may have cached."""

    __slots__ = ()

    def see(self, outcome: object, cell: object = None) -> object:
        if type(outcome) is _lru_cache_wrapper:
            note(self, self._look, bool(_lru_cache_wrapper.cache_info(outcome).currsize), outcome)
        return outcome

    def _subject(self, parts: tuple[object, ...]) -> _Subject:
        return _Subject("", self.name.removesuffix("()"), "", parts)


class Done(Point):
    """It follows the last statement of the work, or is given the result of a cached function."""

    __slots__ = ("publishes", "test")
    test: Look
    publishes: bool

    def see(self, result: object) -> object:
        note(self, self._finish)
        return result

    def _finish(self) -> None:
        strand = current()
        if (begun := _begun.take((strand.key, self.test))) is None:
            return
        under = _under(strand, begun.holds, begun.step)
        if under and (not begun.path or ((made := resolve(begun.path)) is not None and made.mode)):
            moments.note(Moment.SET_UP_DONE, begun.note, under=under, loop=_loop(strand), publishes=self.publishes)


def _truth(outcome: object) -> bool:
    """An object's own `__bool__` is not run a second time."""
    return bool(outcome) if is_atom(outcome) or is_one_of(outcome, (tuple, *CONTAINERS)) else True


def _own(holds: Holds, strand: Strand) -> list[str]:
    return [hold.lock for hold in holds if hold.open and hold.owner == strand.key and not hold.shared]


def _under(strand: Strand, holds: Holds, step: int) -> list[str]:
    """What has kept others out since the strand had these holds and this step."""
    locks = [f"{one}.{os.getpid()}" if is_lock_of_one_process(one) else one for one in _own(holds, strand)]
    return [*locks, _loop(strand)] if step and step == strand.step else locks


def _loop(strand: Strand) -> str:
    return f"loop#{strand.loop}.{os.getpid()}"
