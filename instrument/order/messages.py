"""Events, barriers and queues: one set of hooks for the threaded and the asyncio kinds."""

import abc
import sys
from collections import deque
from typing import Any

from agentsan.instrument import moments
from agentsan.instrument.order import backlogs
from agentsan.instrument.order.locks import client
from agentsan.instrument.patching import Args, Attached, Kwargs, address, argument, caller, observe
from agentsan.instrument.relays import Relay
from agentsan.instrument.sites import Role
from agentsan.instrument.strands import Mark, current, scope_here

#: Their queues and events hand out workers and connections, or are covered by a more exact probe.
_PLUMBING = (
    *("threading", "concurrent.futures", "urllib3.", "redis.", "asyncpg.pool", "aiosqlite.pool"),
    *("sqlalchemy.util.queue", "psycopg_pool", "aiohttp.locks"),
)


class Channel:
    """Pairs each item that is taken with the mark of the strand that put it."""

    __slots__ = ("_marks", "finished", "is_plumbing", "is_stack")

    def __init__(self) -> None:
        self._marks: dict[int, deque[Mark]] = {}
        self.finished = Relay()
        self.is_plumbing = False
        self.is_stack: bool | None = None

    def put(self, item: object) -> tuple[int, Mark]:
        key, mark = address(item), current().mark()
        with self.finished.guard:
            self._marks.setdefault(key, deque()).append(mark)
        return key, mark

    def withdraw(self, key: int, mark: Mark) -> None:
        with self.finished.guard:
            if mark in (marks := self._marks.get(key, ())):
                self._marks[key].remove(mark)
                if not marks:
                    del self._marks[key]

    def take(self, item: object) -> Mark | None:
        key = address(item)
        with self.finished.guard:
            if key not in self._marks:
                # A subclass changed the item on its way through. The oldest sender is the best guess.
                key = next(iter(self._marks), 0)
            if not (marks := self._marks.get(key)):
                return None
            mark = marks.pop() if self.is_stack else marks.popleft()
            if not marks:
                del self._marks[key]
            return mark


channels = Attached(Channel)
_events = Attached(Relay)
_shutdowns = Attached(Relay)


def announce() -> None:
    """A tool that sends a message of its own has, as far as its receiver knows, done its declared work."""
    if (scope := scope_here()) is not None and scope.declaring and client() is Role.USER:
        scope.declaring.do_declared()


def _putting(args: Args, kwargs: Kwargs) -> tuple[int, Mark] | None:
    if caller().startswith(_PLUMBING) or (channel := channels.of(args[0])).is_plumbing:
        return None
    announce()
    return channel.put(argument(args, kwargs, 1, "item"))


def _not_put(args: Args, error: BaseException, note: tuple[int, Mark] | None) -> None:
    if note is not None:
        channels.of(args[0]).withdraw(*note)
    _refused(args, error, note)


def _shutting_down(args: Args, kwargs: Kwargs) -> None:
    announce()
    _shutdowns.of(args[0]).add(current().mark())
    if argument(args, kwargs, 1, "immediate"):  # It marks what is left as done.
        _finishing(args, kwargs)


def _refused(args: Args, error: BaseException, note: object) -> None:
    if type(error).__name__ in ("ShutDown", "QueueShutDown") and (relay := _shutdowns.get(args[0])) is not None:
        current().join(relay.mark())


def _got(args: Args, item: object, note: object) -> None:
    if (channel := channels.get(args[0])) is not None:
        if channel.is_stack is None:
            channel.is_stack = any(base.__name__ == "LifoQueue" for base in type(args[0]).__mro__)
        strand, sent = current(), channel.take(item)
        strand.join(sent)
        moments.consuming()
        if strand.blocked_at and sent is not None and sent[1] != strand.id:
            backlogs.took(args[0], strand)


def _finishing(args: Args, kwargs: Kwargs) -> None:
    if (channel := channels.get(args[0])) is not None:
        channel.finished.add(current().mark())


def _drained(args: Args, result: object, note: object) -> None:
    if (channel := channels.get(args[0])) is not None:
        current().join(channel.finished.mark())


def _setting(args: Args, kwargs: Kwargs) -> None:
    if not caller().startswith((*_PLUMBING, "asyncio.queues")):
        announce()
        reading = (strand := current()).reading
        _events.of(args[0]).add(strand.mark() if reading is None or client() is Role.USER else reading.news)


def _seen_set(args: Args, result: object, note: object) -> None:
    if result and (relay := _events.get(args[0])) is not None:
        current().join(relay.mark())


def _clearing(args: Args, kwargs: Kwargs) -> None:
    # A consumer clears and then takes all the work there is, including what was announced since it woke.
    # A library clears for its own bookkeeping, as LangGraph does between submissions, and learns nothing by it.
    if (relay := _events.get(args[0])) is not None and client() is Role.USER:
        current().join(relay.drain())


def forget(event: object) -> None:
    """Those who have set it so far have said nothing to its next waiter."""
    if (relay := _events.get(event)) is not None:
        relay.drain()
        relay.drained = None


def _waiting(args: Args, kwargs: Kwargs) -> Relay | None:
    return None if caller().startswith(_PLUMBING) else _events.of(args[0])


def _woken(args: Args, result: object, relay: Relay | None) -> None:
    if result and relay is not None:
        current().join(relay.mark() or relay.drained)


def observe_event(event: type) -> None:
    observe(event, "set", _setting)
    observe(event, "clear", _clearing)
    observe(event, "wait", _waiting, _woken)
    observe(event, "is_set", after=_seen_set)


def observe_queue(queue: type, put: str, get: str) -> None:
    observe(queue, put, _putting, failed=_not_put)
    observe(queue, get, after=_got, failed=_refused)
    if hasattr(queue, "shutdown"):  # From Python 3.13. asyncio's waiting calls raise without reaching the others.
        observe(queue, "shutdown", _shutting_down)
        for waiting in {"put", "get"} - {put, get}:
            observe(queue, waiting, failed=_refused)
    if hasattr(queue, "task_done"):
        observe(queue, "task_done", _finishing)
        observe(queue, "join", after=_drained)


class _Meeting:
    """A barrier's current round, and the round that its waiters are now leaving."""

    def __init__(self) -> None:
        self.arriving = Relay()
        self.leaving: Mark | None = None


_meetings = Attached(_Meeting)


def observe_barrier(barrier: type, enter: str) -> None:
    """The barrier calls `enter`, `_release` and `_exit` under its own lock, which keeps the rounds apart."""

    def arrived(args: Args, result: object, note: object) -> None:
        _meetings.of(args[0]).arriving.add(current().mark())

    def releasing(args: Args, kwargs: Kwargs) -> None:
        current().join(_meetings.of(args[0]).arriving.drain())

    def released(args: Args, result: object, note: object) -> None:
        _meetings.of(args[0]).leaving = current().mark()

    def passed(args: Args, result: object, note: object) -> None:
        current().join(_meetings.of(args[0]).leaving)

    observe(barrier, enter, after=arrived)
    observe(barrier, "_release", releasing, released)
    observe(barrier, "_wait", after=passed)


def observe_queue_module(queue: Any) -> None:
    observe_queue(queue.Queue, "put", "get")
    built_in = queue.SimpleQueue

    class Meta(abc.ABCMeta):  # So that a subclass can have abstract bases too.
        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, built_in) if cls is simple else super().__instancecheck__(instance)

    simple = Meta(
        "SimpleQueue", (built_in,), {"__slots__": (), "__module__": built_in.__module__, "_twin_of": built_in}
    )
    observe_queue(simple, "put", "get")
    observe_queue(simple, "put_nowait", "get_nowait")
    home: Any = sys.modules[simple.__module__]  # Where pickle looks for it.
    queue.SimpleQueue = home.SimpleQueue = simple
