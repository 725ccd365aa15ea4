"""The kinds of point. Each hands back what it was given, or a stand-in that lasts for one operation.

A stand-in sits on the interpreter's stack in place of its object, so it needs no variable and prolongs no life.
"""

import _thread
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from agentsan.instrument.log import log, running
from agentsan.instrument.memory import accounts, callers, cells, countdowns, library_reads, places, turns
from agentsan.instrument.memory.flow import ITEM, Statement
from agentsan.instrument.memory.points import CHANGING, Point, Purpose, changed_names
from agentsan.instrument.memory.values import (
    CONTAINERS,
    MAPPINGS,
    MISSING,
    UNKNOWN,
    is_alone,
    is_atom,
    is_one_of,
    is_referable,
)
from agentsan.instrument.order import rosters
from agentsan.instrument.patching import hide_frame
from agentsan.instrument.resources import thread_files
from agentsan.instrument.sites import program_frame

_INDEXED = (list, *MAPPINGS)
_COUNTS = (bool, int, *CONTAINERS)


def note(passing: Point | None, work: Callable[..., object], *args: Any) -> Any:
    if log.on and log.keeping and not running.muted:
        running.muted = True  # A finaliser or a signal handler may run watched code in the middle of ours.
        try:
            if passing is not None:
                passing.count()
            return work(*args)
        except RecursionError:  # The program is near its limit, and may well stay within it.
            pass
        except Exception as fault:
            log.fault(fault)
        finally:
            running.muted = False
    return None


def _is_private(owner: object) -> bool:
    return issubclass(type(owner), _thread._local) or cells.is_confined(owner)


class Attribute(Point):
    __slots__ = ()

    def see(self, owner: object) -> object:
        try:
            if self.purpose in CHANGING and self.purpose is not Purpose.CLEAR:
                return _Target((self, owner)) if note(self, self._is_storage, owner) else owner
            note(self, self.read, owner)
            return owner
        except BaseException as error:
            hide_frame(error)
            raise

    def _is_storage(self, owner: object) -> bool:
        return issubclass(type(owner), _thread._local) or places.of_attribute(owner, self.name) is not None

    def read(self, owner: object) -> None:
        if not _is_private(owner) and (place := places.of_attribute(owner, self.name)) is not None:
            accounts.read(self, place)

    def write(self, owner: object, value: object) -> None:
        if _is_private(owner):
            thread_files.keep(value)
            if not is_atom(value):
                cells.confine(value)
        elif (place := places.of_attribute(owner, self.name)) is not None:
            if is_setting := self.name in library_reads.NAMES and is_referable(owner):
                cells.of(place).take_turn()
            cell = accounts.write(self, place, value)
            if is_setting:
                is_credential = self.name in library_reads.CREDENTIALS
                counts = callers.is_branchs_own(self) if is_credential else not callers.is_made_afresh(self, value)
                library_reads.expect(owner, self.name, cell if counts else None)


class _Target(tuple[Attribute, object]):
    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        point, owner = self
        try:
            note(None, point.read, owner)
            return getattr(owner, name)
        except BaseException as error:
            hide_frame(error)
            raise

    def __setattr__(self, name: str, value: object) -> None:
        point, owner = self
        try:
            note(None, point.write, owner, value)
            setattr(owner, name, value)
        except BaseException as error:
            hide_frame(error)
            raise


class Variable(Point):
    """A global, or with `at` a closure's variable. It is given the value that is read or about to be stored."""

    __slots__ = ()

    def at(self, closure: Any) -> Callable[[object], object]:
        return partial(self.see, cell=closure.__closure__[0])

    def see(self, value: object, cell: Any = None) -> object:
        try:
            note(self, self._touch, value, cell)
            return value
        except BaseException as error:
            hide_frame(error)
            raise

    def _touch(self, value: object, cell: Any) -> None:
        if cell is None:
            place = places.of_global(program_frame().f_globals, self.name)
        else:
            place = places.of_cell(cell, self.label)
        if self.purpose in CHANGING and self.purpose is not Purpose.CLEAR:
            accounts.write(self, place, UNKNOWN if self.purpose is Purpose.AUGMENT else value)
        else:
            accounts.read(self, place)


class Item(Point):
    """It is given the container, and with `at` the object whose attribute that is."""

    __slots__ = ("anchor", "entries")
    anchor: str | None  # The global that holds the container.
    entries: list["Item"]  # For a call of `update`, a point for each item.

    def for_entry(self, statement: Statement) -> "Item":
        """Such a write may lose an update. Otherwise it is taken to fill a cache."""
        entry = Item(self.name, Purpose.MEMO, statement, self.line)
        entry.label, entry.anchor = self.label, self.anchor
        return entry

    def at(self, holder: object) -> Callable[[object], object]:
        return partial(self.see, holder=holder)

    def see(self, container: object, holder: object = None) -> object:
        if self.token == "pop":
            note(None, rosters.removing if is_one_of(container, CONTAINERS) else library_reads.removing, container)
        return _Items((self, container, holder)) if note(self, self._is_watched, container) else container

    def _is_watched(self, container: object) -> bool:
        if is_one_of(container, _INDEXED if self.token == ITEM else MAPPINGS):
            return True
        if type(container) is set:
            return self.token == "in"
        stores = self.purpose in CHANGING or bool(self.entries)
        kinds = (*places.wrappers, *(library_reads.header_kinds if stores else ()))
        return any(type(container) is kind for kind in kinds)

    def touch(self, container: object, holder: object, key: object, *value: object, defaulted: bool = False) -> None:
        if type(container) is set:
            turns.ask(container, key)
            return
        if places.wrappers and (inner := places.inside(container)) is not None:
            container, holder = inner, None
        if cells.is_confined(container) or (holder is not None and _is_private(holder)):
            return
        if not is_one_of(container, _INDEXED):
            if value and type(key) is str:
                cell = accounts.write_header(self, places.of_header(container, key), *value)
                library_reads.expect(container, key.lower(), cell)
            return
        label, held = self.label, None if holder is None else places.of_attribute(holder, self.name)
        anchor: object = self.anchor
        if held is not None and held.value is container:
            label, anchor = held.label, held.holder if held.anchor is holder else held.anchor
        if (place := places.of_item(container, key, label, anchor)) is None:
            return
        if value:
            accounts.write(self, place, *value)
            self._change_whole(container, held, place.value is MISSING)
        else:
            accounts.read(self, place, defaulted=defaulted)

    def _change_whole(self, container: object, held: places.Place | None, grows: bool) -> None:
        """The item is lost to whoever replaces the container with an older copy. A cache can bear that."""
        if self.name in changed_names and not self.fills and self.purpose is not Purpose.MEMO:
            held = held or (places.of_global(program_frame().f_globals, self.name) if self.anchor else None)
            if held is not None and held.value is container:
                accounts.add(self, held, grows)

    def update(self, container: object, holder: object, items: dict[object, object]) -> None:
        if len(items) == len(self.entries):  # Otherwise a key was repeated.
            for entry, (key, value) in zip(self.entries, items.items(), strict=True):
                entry.touch(container, holder, key, value)


class Sent(Item):
    """It is given a container that is passed as part of a request, after its function has set these keys."""

    __slots__ = ("keys",)
    keys: tuple[object, ...]

    def see(self, container: object, holder: object = None) -> object:
        for key in self.keys if note(self, is_one_of, container, _INDEXED) else ():
            note(None, self.touch, container, holder, key)
        return container


def _looking_up(method: str) -> Callable[..., Any]:
    def look_up(self: "_Items", /, *args: Any, **kwargs: Any) -> Any:
        point, container, holder = self
        try:
            if args:
                note(None, partial(point.touch, defaulted=len(args) > 1), container, holder, args[0])
            return getattr(container, method)(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    return look_up


class _Items(tuple[Item, Any, object]):
    __slots__ = ()

    __getitem__, __contains__ = _looking_up("__getitem__"), _looking_up("__contains__")
    get, pop, setdefault = _looking_up("get"), _looking_up("pop"), _looking_up("setdefault")

    def update(self, /, *args: Any, **kwargs: Any) -> None:
        point, container, holder = self
        try:
            if type(container) is not Counter:  # Which adds.
                note(None, point.update, container, holder, args[0] if args else kwargs)
            container.update(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    def __setitem__(self, key: object, value: object) -> None:
        point, container, holder = self
        try:
            note(None, point.touch, container, holder, key, value)
            container[key] = value
        except BaseException as error:
            hide_frame(error)
            raise


class Counting(Point):
    """It is given a variable's container, as that is about to gain or lose an item."""

    __slots__ = ()

    def see(self, container: object) -> object:
        if is_one_of(container, CONTAINERS):
            note(self, countdowns.arrive, self, id(container))
        return container


class End(Point):
    """It is given the outcome of a test for the end of a count."""

    __slots__ = ("counting", "truth")
    counting: Point
    truth: bool

    def see(self, outcome: object) -> object:
        note(self, self._test, outcome)
        return outcome

    def _test(self, outcome: object) -> None:
        if is_one_of(outcome, _COUNTS) and bool(outcome) is self.truth:
            countdowns.finish(self.counting)


def _born(value: object) -> None:
    cells.forget(value)
    rosters.forget(value)
    countdowns.forget(value)


def _taken(value: object) -> None:
    cells.forget(value)
    parts = value[:2] if type(value) is tuple else (value,)  # A pool may keep a name or a time with each object.
    if not all(is_atom(part) or is_one_of(part, (tuple, *CONTAINERS)) for part in parts):
        library_reads.borrowing()


class Arrival(Point):
    """A value that may be new, or that a pool has just given up: nothing known of its address applies any longer."""

    __slots__ = ()

    def see(self, value: object) -> object:
        box = [value]
        del value
        alone, value = is_alone(box), box[0]
        note(self, _born if alone else id, value)
        if self.purpose is Purpose.CLEAR:
            note(None, _taken, value)
        return value

    def at(self, closure: Any) -> None:
        for cell in closure.__closure__ or ():
            cells.forget(cell)
