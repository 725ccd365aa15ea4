"""multiprocessing's locks, semaphores, events, conditions and barriers, under names that all processes agree on."""

import sys
from contextlib import suppress
from typing import Any

from agentsan.instrument import delays
from agentsan.instrument.children.links import family, link
from agentsan.instrument.log import log, muted
from agentsan.instrument.order import locks
from agentsan.instrument.patching import Args, Attached, Kwargs, observe, observed
from agentsan.instrument.sites import Role, role_of
from agentsan.instrument.strands import current
from agentsan.model.events import How
from agentsan.model.unpatched import FileIO, os

_LOCK, _PERMITS, _LIMIT = "lock", "permits", "limit"


class _Shared:
    def __init__(self) -> None:
        self.name, self.role = f"{family.name()}-{log.next_id()}", ""
        self.lock: locks.LockState | None = None

    def taken(self, args: Args, result: object, asked: int | None) -> None:
        if result is not False and self.lock is not None:
            self.lock.acquire(asked)
        elif result is not False and self.role == _PERMITS:
            link(How.TAKE, self.name)
        elif result is not False and self.role == _LIMIT and asked is not None:
            delays.queued(current(), asked)

    def releasing(self, args: Args, kwargs: Kwargs) -> None:
        if self.lock is not None:
            self.lock.release()
        elif self.role == _PERMITS:
            link(How.POST, self.name)

    def act_as(self, role: str) -> None:
        self.role = role
        if role == _LOCK:
            self.lock = locks.LockState(reentrant=True)
            self.lock.name = f"a multiprocessing lock ({self.name})"


_shared = Attached(_Shared)


def _is_internal() -> bool:
    """The locks inside queues and events guard nothing of the program's. Those of conditions and values may."""
    frame: Any = sys._getframe(1)
    while role_of(frame.f_globals) not in (Role.USER, Role.LIBRARY) and frame.f_back is not None:
        if frame.f_code.co_qualname.startswith(("Queue.", "SimpleQueue.", "JoinableQueue.", "Event.", "Barrier.")):
            return True
        frame = frame.f_back
    return False


def _role(semaphore: Any, name: str | None) -> str:
    """A spawned child cannot tell what a semaphore was made with, so its maker leaves a note."""
    note = os.path.join(family.session["private"], name.strip("/")) if name else None
    if sys._getframe(3).f_code.co_name == "__setstate__":
        with muted(), suppress(OSError), FileIO(note or "") as file:
            return file.read().decode()
        return ""
    role = "" if _is_internal() else {0: _PERMITS, 1: _LOCK}.get(semaphore._get_value(), _LIMIT)
    if note and role:
        with muted(), suppress(OSError), FileIO(note, "w") as file:
            file.write(role.encode())
    return role


def _methods_made(args: Args, result: object, note: object) -> None:
    owner, state = args[0], _shared.of(args[0])
    state.name = (name := owner._semlock.name) or state.name
    state.act_as(_role(owner._semlock, name))
    if state.role:
        owner.acquire = observed(owner.acquire, lambda args, kwargs: locks.asking((None, *args), kwargs), state.taken)
        owner.release = observed(owner.release, state.releasing)


def _signalling(lock_of: Any) -> Any:
    return lambda args, kwargs: link(How.SIGNAL, "news:" + _shared.of(lock_of(args[0])).name)


def _hearing(lock_of: Any) -> Any:
    def heard(args: Args, result: object, note: object) -> None:
        if result is not False:
            link(How.HEAR, "news:" + _shared.of(lock_of(args[0])).name)

    return heard


def observe_synchronize(module: Any) -> None:
    observe(module.SemLock, "_make_methods", after=_methods_made)
    observe(module.SemLock, "__enter__", locks.asking, lambda args, *rest: _shared.of(args[0]).taken(args, *rest))
    observe(module.SemLock, "__exit__", lambda args, kwargs: _shared.of(args[0]).releasing(args, kwargs))
    for owner, sending, receiving, lock_of in (
        (module.Event, ("set",), ("wait", "is_set"), lambda event: event._flag),
        (module.Condition, ("notify",), ("wait", "wait_for"), lambda condition: condition._sleeping_count),
        (module.Barrier, ("wait",), ("wait",), lambda barrier: barrier._cond._woken_count),
    ):
        for name in sending:
            observe(owner, name, _signalling(lock_of))
        for name in receiving:
            observe(owner, name, after=_hearing(lock_of))


def _of_proxy(proxy: Any) -> _Shared:
    state = _shared.of(proxy)
    if not state.role and proxy._token.typeid in ("Lock", "RLock"):
        state.name = f"{os.path.basename(str(proxy._token.address))}-{proxy._token.id}"
        state.act_as(_LOCK)
    elif proxy._token.typeid.endswith("Semaphore"):
        state.act_as(_LIMIT)
    return state


def observe_managers(module: Any) -> None:
    for name in ("acquire", "__enter__"):
        observe(module.AcquirerProxy, name, locks.asking, lambda args, *rest: _of_proxy(args[0]).taken(args, *rest))
    for name in ("release", "__exit__"):
        observe(module.AcquirerProxy, name, lambda args, kwargs: _of_proxy(args[0]).releasing(args, kwargs))
