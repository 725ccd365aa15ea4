"""Catches up with a program that was already running when the probes were installed.

Its locks are built-in ones, which cannot be watched; a conflict under one of them would be a false alarm.
So wherever the user's code can reach such a lock, it finds a stand-in for that same lock from now on.
"""

import ctypes
import gc
import operator
import queue
import sys
import threading
from collections import defaultdict
from contextlib import suppress
from types import (
    CellType,
    FrameType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from agentsan.instrument.log import running
from agentsan.instrument.order import thread_locks
from agentsan.instrument.order.thread_locks import BUILT_IN
from agentsan.instrument.sites import Role, role_of
from agentsan.instrument.strands import current

_LARGEST_CONTAINER = 10_000
_DEPTH = 3


def catch_up() -> None:
    swapper = _Swapper()
    for thing in gc.get_objects():
        swapper.visit(thing)
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if role_of(frame.f_globals) is Role.USER:
            swapper.visit_frame(frame)
        frame = frame.f_back


def adopt_current_task() -> None:
    """A task whose step was scheduled before the probes were in is running as its thread. Give it its own strand."""
    asyncio = sys.modules.get("asyncio")
    task = asyncio.current_task() if asyncio and asyncio._get_running_loop() else None
    if task is not None:
        from agentsan.instrument.order import callbacks, tasks

        if not tasks.has_strand(task):
            running.strand = running.thread or current()
            running.thread = running.strand
            running.strand = tasks.strand_of(task)
            callbacks.begin_step(running.strand)


class _Swapper:
    def __init__(self) -> None:
        #: By the original's id. It holds the original too, so that the id stays taken.
        self._replacements: dict[int, tuple[object, object]] = {
            id(original): (original, replacement) for original, replacement in _replaced()
        }
        self._is_users: dict[int, bool] = {}

    def visit(self, thing: Any) -> None:
        kind = type(thing)
        if kind is ModuleType:
            if role_of(vars(thing)) is Role.USER:
                self._swap_in(vars(thing), _DEPTH)
        elif kind is FunctionType:
            if role_of(thing.__globals__) is Role.USER:
                self._swap_in_function(thing)
        elif issubclass(kind, type):
            if self._users(thing):
                self._swap_attributes(thing, dict(vars(thing)), type.__setattr__)
        elif self._users(kind):
            self._swap_in_object(thing)

    def visit_frame(self, frame: FrameType) -> None:
        self._swap_in(frame.f_globals, _DEPTH)
        if (names := frame.f_locals) is not frame.f_globals:
            changes = {name: new for name, old in list(names.items()) if (new := self._swap(old, _DEPTH)) is not old}
            for name, new in changes.items():
                names[name] = new
            if changes and sys.version_info < (3, 13):  # Until then, `f_locals` is a copy.
                ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))

    def _users(self, kind: type) -> bool:
        if (known := self._is_users.get(id(kind))) is None:
            name = type.__getattribute__(kind, "__dict__").get("__module__")
            module = sys.modules.get(name) if isinstance(name, str) else None
            known = self._is_users[id(kind)] = type(module) is ModuleType and role_of(vars(module)) is Role.USER
        return bool(known)

    def _swap_in_function(self, function: FunctionType) -> None:
        for cell in function.__closure__ or ():
            self._swap(cell, _DEPTH)
        old = function.__defaults__ or ()
        new = tuple(self._swap(one, _DEPTH) for one in old)
        if any(one is not other for one, other in zip(old, new, strict=True)):
            function.__defaults__ = new

    def _swap_in_object(self, thing: Any) -> None:
        """Reads only what is stored, so that none of the program's properties or hooks run."""
        values = {}
        for base in type(thing).__mro__:
            for name, slot in vars(base).items():
                if type(slot) is MemberDescriptorType or (name == "__dict__" and type(slot) is GetSetDescriptorType):
                    with suppress(AttributeError):
                        values[name] = slot.__get__(thing)
        if type(stored := values.pop("__dict__", None)) is dict:
            self._swap_in(stored, _DEPTH)
        self._swap_attributes(thing, values, object.__setattr__)

    def _swap_attributes(self, owner: Any, values: dict[str, Any], assign: Any) -> None:
        for name, old in values.items():
            if (new := self._swap(old, _DEPTH)) is not old:
                assign(owner, name, new)

    def _swap_in(self, container: Any, depth: int) -> None:
        items = list(container.items() if isinstance(container, dict) else enumerate(container))
        for key, old in items:
            if (new := self._swap(old, depth - 1)) is not old:
                container[key] = new

    def _swap(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if (kind is BUILT_IN[0] or kind is BUILT_IN[1]) and id(value) not in self._replacements:
            self._replacements[id(value)] = value, thread_locks.stand_in_for(value)
        if id(value) in self._replacements:
            return self._replacements[id(value)][1]
        if kind is threading.Condition and type(value._lock) in BUILT_IN:
            thread_locks.rewire(value, self._swap(value._lock, 0))
        elif kind is CellType and depth > 0:
            with suppress(ValueError):  # The cell is empty.
                if (new := self._swap(old := value.cell_contents, depth - 1)) is not old:
                    value.cell_contents = new
        elif kind is SimpleNamespace and depth > 0:
            self._swap_in(vars(value), depth)
        elif kind is tuple and depth > 0 and len(value) <= _LARGEST_CONTAINER:
            items = tuple(self._swap(one, depth - 1) for one in value)
            return items if any(map(operator.is_not, items, value)) else value
        elif kind is defaultdict:
            value.default_factory = self._swap(value.default_factory, 0)
        if (kind is dict or kind is list or kind is defaultdict) and depth > 0 and len(value) <= _LARGEST_CONTAINER:
            self._swap_in(value, depth)
        return value


def _replaced() -> list[tuple[object, object]]:
    """What `from threading import Lock` and the like gave before, and what they give now."""
    now: list[Any] = [threading.Lock, threading.RLock, queue.SimpleQueue]
    if (asyncio := sys.modules.get("asyncio")) is not None:
        now += [asyncio.Future, asyncio.Task]
    return [(vars(one)["_twin_of"], one) for one in now if "_twin_of" in vars(one)]
