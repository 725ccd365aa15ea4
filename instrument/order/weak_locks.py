"""Locks that are kept by key in a `WeakValueDictionary`, and so last only while somebody uses them.

Two branches get different locks for one key only if the first had done with its own. So those count as one lock.
"""

import _thread
from typing import Any
from weakref import WeakValueDictionary

from agentsan.instrument.log import log
from agentsan.instrument.memory.values import slot_of
from agentsan.instrument.order import locks, thread_locks
from agentsan.instrument.patching import Args, Attached, Kwargs, address, observe
from agentsan.instrument.strands import current

_VALUE_MODULES = ("pathlib", "uuid")


class _LookUp(_thread._local):
    latest: object = None


class _Table:
    name = ""  # That of its first lock.
    loses_locks = False  # The program takes them out itself, perhaps while one is in use.


_look_up, _tables = _LookUp(), Attached(_Table)


def _moment(table: object) -> tuple[object, ...] | None:
    """The same for as long as no other strand can put a lock in, or None if one always can."""
    strand = current()
    guards = tuple(hold.id for hold in strand.holds if hold.open and hold.owner == strand.key)
    return (address(table), strand.step, guards) if guards or strand.loop else None


def _looking(args: Args, kwargs: Kwargs) -> None:
    _look_up.latest = _moment(args[0])


def _stored(args: Args, result: object, note: object) -> None:
    if len(args) == 3 and (state := _state_of(args[2])) is not None and _look_up.latest == (_moment(args[0]) or ()):
        _name(state, *args)


def _defaulted(args: Args, result: object, note: object) -> None:
    if len(args) == 3 and result is args[2] and (state := _state_of(result)) is not None and _moment(args[0]):
        _name(state, *args)


def _removing(args: Args, kwargs: Kwargs) -> None:
    if (known := _tables.get(args[0])) is not None:
        known.loses_locks = True


def _guard(lock: object) -> object:
    """What keeps others from making the lock at the same time. Those with another guard might both have made one."""
    strand = current()
    guards = [hold.lock for hold in strand.holds if hold.open and hold.owner == strand.key]
    return guards[-1] if guards and (not strand.loop or thread_locks.state_of(lock)) else _thread.get_ident()


def _state_of(lock: object) -> locks.LockState | None:
    semaphore = locks.semaphores.get(lock)
    return thread_locks.state_of(lock) or locks.locks.get(lock) or (semaphore.lock if semaphore else None)


def _name(state: locks.LockState, table: object, key: Any, lock: object) -> None:
    slot = (hash(key),) if type(key).__module__.partition(".")[0] in _VALUE_MODULES else slot_of(key)
    if state.unused and state.name and slot is not None and not (known := _tables.of(table)).loses_locks:
        known.name = known.name or state.name
        state.name, state.unused = f"{known.name}-{abs(hash((log.salt, slot, _guard(lock)))):x}", False


def install() -> None:
    for name in ("get", "__getitem__", "__contains__"):
        observe(WeakValueDictionary, name, _looking)
    for name in ("pop", "popitem", "clear", "__delitem__"):
        observe(WeakValueDictionary, name, _removing)
    observe(WeakValueDictionary, "__setitem__", after=_stored)
    observe(WeakValueDictionary, "setdefault", after=_defaulted)
