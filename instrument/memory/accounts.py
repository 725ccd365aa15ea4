"""Decides what part each access plays, and logs only those that a rule could use.

Most reads are merely remembered. One is logged when a write turns out to come from it, with the loop step and
the locks that it had at the time.
"""

from collections import deque
from typing import NamedTuple

from agentsan.instrument.memory import callers, cells, countdowns, flags, turns, values
from agentsan.instrument.memory.cells import Cell
from agentsan.instrument.memory.flow import Sources
from agentsan.instrument.memory.idioms import Guard
from agentsan.instrument.memory.places import Place
from agentsan.instrument.memory.points import Point, Purpose
from agentsan.instrument.memory.values import CONTAINERS, MISSING, UNKNOWN, is_one_of
from agentsan.instrument.recent import Recent
from agentsan.instrument.resources.accesses import record
from agentsan.instrument.sites import unless_housekeeping
from agentsan.instrument.strands import Holds, Strand, current
from agentsan.model.events import Mode, Trait
from agentsan.model.memory import Part


class _Reading(NamedTuple):
    point: Point
    reached: Sources
    step: int
    holds: Holds
    writes: int  # How often the strand had written the place by then.


class _Account:
    """What one strand has done with one place."""

    __slots__ = ("flip", "informed", "own", "readings", "writes")

    def __init__(self) -> None:
        self.readings: dict[Point, _Reading] = {}  # The latest at each point, oldest first.
        self.informed = False  # It has looked at what others left there.
        self.own: Purpose | None = None  # How it set the place, if it now takes the value for its own.
        self.writes = 0
        self.flip = 0  # The last flip of a flag that it has seen.


_accounts: Recent[_Account] = Recent(10_000)


def _account(strand: Strand, place: Place) -> _Account:
    key = strand.key, id(place.owner), place.slot
    return _accounts.get(key) or _accounts.add(key, _Account())


def read(point: Point, place: Place, *, defaulted: bool = False) -> None:
    container = is_one_of(place.value, CONTAINERS)
    if container and point.purpose in (Purpose.ADD, Purpose.CLEAR):
        (add if point.purpose is Purpose.ADD else _clear)(point, place)
    else:
        _look(point, place, defaulted)
    if container and point.counts:
        countdowns.arrive(point, cells.of(place).resource)


def _look(point: Point, place: Place, defaulted: bool) -> None:
    strand = current()
    account = _account(strand, place)
    if type(place.value) is bool and point.purpose in (Purpose.TEST, Purpose.POLL, Purpose.LOOP):
        account.flip = flags.look(place, strand, account.flip)
    reached, out = callers.reach(point)
    account.readings.pop(point, None)
    account.readings[point] = _Reading(point, reached, strand.step, strand.holds, account.writes)
    if point.purpose is Purpose.PROBE and account.own in (Purpose.RESET, Purpose.CLEAR):
        account.own, account.writes = None, account.writes + 1  # It emptied a cache, and expects nothing of it.
    account.informed |= account.own is None
    if (account.writes and account.own is None) or not _relies(point, account, place) or point.half_seen(strand):
        return
    out = out and not account.writes
    cell = cells.find(place, place.holder)
    if cell is None and out:
        cell = cells.of(place)
    if cell is not None and out and not defaulted and values.is_flag(place.value):
        _log(Mode.READ, Part.MISS, point, cell)
    elif cell is not None and (out or cell.versions):
        changed = values.likeness(place.value) not in cell.versions
        _log(Mode.READ, (Part.HANDED_OUT if out else Part.USE) + Part.CHANGED * changed, point, cell)


def _relies(point: Point, account: _Account, place: Place) -> bool:
    """Whether the read takes the value for what was last set, as opposed to asking what it has become."""
    if point.purpose is Purpose.LOOP:
        return account.own is Purpose.LITERAL and type(place.value) is int
    if point.token in point.statement.assigned and (point.statement, point.token) in point.statement.stored:
        return False
    return point.purpose in (Purpose.USE, Purpose.TEST, Purpose.PROBE, Purpose.ADD)


def add(point: Point, place: Place, more: int = 1) -> None:
    cell = cells.of(place)
    cell.holds, cell.written = (id(place.value), len(place.value) + more), True  # type: ignore[arg-type]
    _log(Mode.APPEND, "", point, cell)


def _clear(point: Point, place: Place) -> None:
    write(point, place, ()).holds = id(place.value), 0


def write(point: Point, place: Place, value: object) -> Cell:
    cell, strand = cells.of(place), current()
    if is_one_of(place.value, CONTAINERS) and (value is place.value or value is UNKNOWN):  # Changed in place.
        cell.holds = values.identity(place.value)
        _log(Mode.APPEND, "", point, cell)
        return cell
    cell.holds, cell.written = values.identity(value), True
    if type(value) is bool and value is not place.value:
        flags.flip(cell, strand, value)
    account = _account(strand, place)
    if point.purpose is Purpose.LITERAL or values.is_flag(value) or place.value is None:
        _switch(point, place, value, cell, account)
    origins, outside = callers.origins(point)
    if (base := _base(point, place, account, origins, strand)) is not None:
        account.readings.pop(base.point, None)
        _log(Mode.WRITE, Part.UPDATE, point, cell, base)
    elif _fills(point, account, value, strand):
        account.own = None
        _log(Mode.WRITE, Part.FILL, point, cell)
    else:
        account.own = point.purpose
        part = Part.HANDED_IN if outside else Part.LITERAL if point.purpose is Purpose.LITERAL else Part.SET
        _log(Mode.WRITE, f"{part} {cell.version(values.likeness(value))}", point, cell)
    account.writes += 1
    if point.counts:
        countdowns.arrive(point, cell.resource)
    return cell


def _switch(point: Point, place: Place, value: object, cell: Cell, account: _Account) -> None:
    """The place may be the busy flag of a pooled object."""
    old, new = None if place.value is MISSING else values.identity(place.value), values.identity(value)
    if old == new or turns.change(cell.resource, new, is_cleared=value is False or value is None):
        return
    strand = current()
    tests = (one for one in reversed(account.readings.values()) if one.point.asks)
    if (reading := next(tests, None)) is not None and reading.writes == account.writes:
        is_tested = reading.step == strand.step != 0 or any(hold in strand.holds for hold in reading.holds)
    else:  # The search of a list for a free item is not seen.
        is_tested = point.picks and type(place.owner) is list
    if is_tested:
        turns.take(cell.resource, old)


def write_header(point: Point, place: Place, value: object) -> Cell | None:
    """Watched code is not seen to read a client's headers. None for a write that any branch may redo, as of a token."""
    cell = cells.of(place)
    cell.take_turn()
    is_own = value is not None and callers.is_branchs_own(point)  # None tells requests to send no such header.
    _log(Mode.WRITE, f"{Part.SET} {cell.version(values.likeness(value))}" if is_own else Part.FILL, point, cell)
    return cell if is_own else None


def _base(point: Point, place: Place, account: _Account, origins: Sources, strand: Strand) -> _Reading | None:
    """The latest read that this write would write back."""
    statement = point.statement
    if statement.guards & Guard.LATCH:
        return None
    for reading in reversed(account.readings.values()):
        if reading.point.statement is not statement and (
            statement.guards & Guard.COMPARISON or point.half_seen(strand)
        ):
            continue
        for source in reading.reached.keys() & origins.keys():
            # Storing the very value that was read matters only if it restores what the strand had replaced.
            if reading.reached[source] or origins[source] or account.writes > reading.writes:
                return reading
        if account.own is None and _drains(point, place, reading, strand):
            return reading
    return None


def _drains(point: Point, place: Place, reading: _Reading, strand: Strand) -> bool:
    """Whether it empties a list whose items it has dealt with. A swap for a new list loses nothing."""
    if point.purpose not in (Purpose.RESET, Purpose.CLEAR) or not is_one_of(place.value, (list, deque)):
        return False
    first, second = reading.point.statement, point.statement
    swaps = point.purpose is Purpose.RESET and reading.step == strand.step
    return (
        reading.point.purpose is Purpose.USE
        and first.function is second.function
        and second.number - first.number > swaps
    )


def _fills(point: Point, account: _Account, value: object, strand: Strand) -> bool:
    point.fills |= account.informed and account.own is None and not account.writes
    return (
        point.fills
        or (account.informed and account.own is None)
        or point.purpose in (Purpose.MEMO, Purpose.AUGMENT)
        or values.is_flag(value)
        or bool(point.statement.guards & (Guard.PRESENCE | Guard.LATCH))
        or point.half_seen(strand)
        or callers.is_set_up(point)
    )


def _log(mode: Mode, part: str, point: Point, cell: Cell, base: _Reading | None = None) -> None:
    strand = current()
    under = cell.use()
    now = point, part, strand.key, strand.step, strand.holds, strand.marks, strand.joined, base and base[2:4], under
    if now == cell.last or (here := unless_housekeeping(callers=False)) is None:
        return
    cell.last = now
    if base is not None:
        site = base.point.site(here)
        record(Mode.READ, cell.resource, site, Trait.WATCHED, Part.BASE, since=(base.step, base.holds))
    record(mode, cell.resource, point.site(here), Trait.WATCHED, part, under=under)
