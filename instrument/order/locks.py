"""What every kind of lock has in common, whichever library provides it."""

import os
import sys
from collections import deque
from collections.abc import Callable
from types import FrameType
from typing import Any

from agentsan.instrument import delays, moments
from agentsan.instrument.log import log
from agentsan.instrument.patching import Args, Attached, Kwargs, argument, observe
from agentsan.instrument.relays import Relay
from agentsan.instrument.sites import Role, here, role_of
from agentsan.instrument.strands import Hold, Mark, current, scope_here
from agentsan.model.events import Tag
from agentsan.model.moments import Moment
from agentsan.model.resources import is_file

#: A shorter wait, in microseconds, is not worth an event.
_NOTABLE_WAIT = 1000
_WRAPPERS = (
    "Condition.",
    "BoundedSemaphore.",
    "_ContextManagerMixin.",
    "Lock.__a",
    "Semaphore.__a",
    "LockAdapter.",
    "SemaphoreAdapter.",
    "Queue.put",
    *("serialize_iterator.", "synchronized_iterator.", "concurrent_tee", "_concurrent_tee."),
)
_OURS, _USER = Role.OURS, Role.USER  # Looking up a member is slow in Python 3.11.
_PROGRAM = (Role.USER, Role.LIBRARY)
_ACROSS_AN_AWAIT = (
    "races between tasks that hold an `RLock` across an `await`, since it lets in all of a thread's tasks"
)
#: Handing on a pooled connection is no message.
_CONNECTION_POOLS = ("sqlalchemy.util.queue", "sqlalchemy.pool", "psycopg_pool", "redis.")
#: Their lock only keeps one connection to one statement at a time. Branches share it when a pool hands them that one.
_DRIVERS = (os.path.join("sqlalchemy", "connectors", "asyncio.py"),)


def acquired(lock: str, asked: int | None, *, shared: bool = False) -> Hold:
    """Start a critical section. `asked` is when a wait with no time limit began; other waits cannot deadlock."""
    strand = current()
    # A callback that only keeps a library's books, under its lock, need never be logged.
    if not strand.id and not strand.only_relays():
        strand.start()
    if asked is not None:
        waited = log.now() - asked
        grips = strand.grips() if strand.holds else ()
        if grips or waited > _NOTABLE_WAIT:
            strand.record(Tag.ACQUIRE, here(), lock, grips, waited)
    hold = Hold(lock, strand, shared)
    strand.take(hold)
    if (scope := scope_here()) is not None and scope.declaring and (is_file(lock) or client() is Role.USER):
        scope.note_lock(hold)  # A library's own lock, say a connection pool's, does not protect a tool's work.
    return hold


def new_name() -> str:
    """A lock's identity, which also tells a reader where it was made. Empty if it protects nothing."""
    file, line, _, _, library, library_line, *_ = here()
    if library.endswith(_DRIVERS):
        return ""
    return f"{os.path.basename(file or library)}:{line or library_line}#{log.next_id()}"


def client() -> Role:
    """Whose code is calling a lock, a condition or a semaphore."""
    return _client(sys._getframe(2))[1]


def _client(frame: FrameType) -> tuple[FrameType, Role]:
    while True:
        role = role_of(frame.f_globals)
        passes_on = role is _OURS or (role is not _USER and frame.f_code.co_qualname.startswith(_WRAPPERS))
        if not passes_on or frame.f_back is None:
            return frame, role
        frame = frame.f_back


def is_for_program(frame: FrameType) -> bool:
    """Whether the program or a library will use the lock that `frame` is making, directly or as a condition."""
    return _client(frame)[1] in _PROGRAM


class LockState:
    """A lock excludes and does not order, unless it is used to send a message.

    That happens in two ways: a condition built on it is notified, or a strand waits on a lock that it
    already holds until another strand releases it.
    """

    __slots__ = (
        *("conditional", "depth", "handed", "hold", "name", "news", "notified", "open_news", "reentrant"),
        "unused",
    )

    def __init__(self, *, reentrant: bool = False) -> None:
        self.name, self.reentrant = new_name(), reentrant
        self.unused = True  # Its name may still be changed.
        self.hold: Hold | None = None
        self.depth = 0
        self.conditional = False  # A condition is built on it.
        self.notified = False
        self.news: Relay | None = None
        self.open_news = False  # A would-be waiter learns the news by taking the lock.
        self.handed: tuple[int, Mark] | None = None

    def acquire(self, asked: int | None) -> None:
        self.depth, self.unused = self.depth + 1 if self.reentrant else 1, False
        if self.depth > 1:
            return
        if self.hold is not None:  # An interrupt cut the last release short.
            self.hold.open = False
        if self.open_news or self.conditional:
            self._enter_monitor(*_client(sys._getframe(1)))
        if self.handed is not None:
            (waiter, mark), self.handed = self.handed, None
            if waiter == current().key:
                current().join(mark)
        self.hold = acquired(self.name, asked) if self.name else None

    def _enter_monitor(self, frame: FrameType, role: Role) -> None:
        names = frame.f_code.co_names
        if self.open_news and "wait" in names:
            self.hear_news()
        if ("notify" in names or "notify_all" in names) and role is _USER:
            self.notified = self.open_news = True

    def hear_news(self) -> None:
        if self.news is not None:
            current().join(self.news.mark())

    def release(self) -> None:
        self.depth = max(self.depth - 1, 0)
        if self.depth == 0 and self.hold is not None:
            hold, self.hold, strand = self.hold, None, current()
            strand.release(hold)
            if self.reentrant and strand.step > hold.id and client() is _USER:
                log.blind_spot(_ACROSS_AN_AWAIT)
            if hold.owner != strand.key:
                self.handed = hold.owner, strand.mark()
            if self.notified:
                self.notified, self.news = False, self.news or Relay()
                self.news.add(strand.mark())


def observe_condition(condition: type, state_of: Callable[[Any], LockState | None]) -> None:
    """A waiter whose condition already holds never calls `wait`, yet has received the message.

    So the user's own notifications reach any function that takes the lock and has a `wait` in it. Likewise, a
    function with a `notify` in it has sent one, though it may skip the call when nobody waits or others have yet
    to finish. A library's notifications reach only those who do wait: libraries use conditions for bookkeeping,
    which would order strands that share nothing.
    """

    def made(args: Args, result: object, note: object) -> None:
        if (state := state_of(args[0])) is not None:
            state.conditional = True

    def notified(args: Args, result: object, note: object) -> None:
        if (state := state_of(args[0])) is None:
            return
        frame, role = _client(sys._getframe(1))  # Not the caller: `notify_all` calls `notify`.
        if not str(frame.f_globals.get("__name__")).startswith(_CONNECTION_POOLS):
            state.notified |= role in _PROGRAM
            state.open_news |= role is _USER

    def woken(args: Args, result: object, note: object) -> None:
        if result is not False and (state := state_of(args[0])) is not None:
            state.hear_news()

    observe(condition, "__init__", after=made)
    observe(condition, "notify", after=notified)
    observe(condition, "notify_all", after=notified)
    observe(condition, "wait", after=woken)
    if hasattr(condition, "wait_for"):  # anyio's has it from 4.11.
        observe(condition, "wait_for", after=woken)


class SemaphoreState:
    """A semaphore of one is a lock, a semaphore of none carries messages, and a larger one only limits."""

    __slots__ = ("id", "limit", "lock", "permits")

    def __init__(self) -> None:
        self.lock: LockState | None = None
        self.permits: deque[Mark] | None = None
        self.id = self.limit = 0

    def size(self, value: object) -> None:
        self.limit = value if type(value) is int else 0
        if value == 1:
            self.lock = LockState()
        elif value == 0:
            self.permits = deque()

    def acquire(self, asked: int | None) -> None:
        if self.lock is not None:
            self.lock.acquire(asked)
        elif self.permits:
            current().join(self.permits.popleft())
        elif asked is not None:
            delays.queued(current(), asked)
        if self.limit and (scope := scope_here()) is not None and scope.declaring and client() is _USER:
            self.id = self.id or log.next_id()
            moments.note(Moment.PERMIT, self.id, size=self.limit)

    def release(self, count: int) -> None:
        if self.lock is not None:
            surplus = count > self.lock.depth
            self.lock.release()
            if surplus:
                self.lock = None
        elif self.permits is not None:
            self.permits.extend([current().mark()] * min(count, 10_000))


locks = Attached(LockState)
semaphores = Attached(SemaphoreState)


def asking(args: Args, kwargs: Kwargs) -> int | None:
    """For `acquire(blocking, timeout)`: the time, unless the attempt can give up."""
    if len(args) > 1 or kwargs:
        timeout = argument(args, kwargs, 2, "timeout")
        if not argument(args, kwargs, 1, "blocking", True) or timeout not in (None, -1):
            return None
    return log.now()


def lock_made(args: Args, result: object, note: object) -> None:
    locks.of(args[0])


def lock_taken(args: Args, result: object, asked: int | None) -> None:
    if result is not False:
        locks.of(args[0]).acquire(asked)


def lock_released(args: Args, result: object, note: object) -> None:
    locks.of(args[0]).release()


def semaphore_made(args: Args, result: object, note: object) -> None:
    semaphores.of(args[0]).size(args[0]._value)


def semaphore_taken(args: Args, result: object, asked: int | None) -> None:
    if result is False:
        return
    if (state := semaphores.get(args[0])) is None and log.came_late and client() is Role.USER:
        (state := semaphores.of(args[0])).size(args[0]._value + 1)
    if state is not None:
        state.acquire(asked)


def semaphore_releasing(args: Args, kwargs: Kwargs) -> None:
    if (state := semaphores.get(args[0])) is not None:
        count = argument(args, kwargs, 1, "n", 1)
        if isinstance(count, int) and count > 0:
            state.release(count)
