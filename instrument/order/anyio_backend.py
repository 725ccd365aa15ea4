"""anyio on asyncio: task groups, worker threads, locks and memory streams."""

import math
import sys
from types import FrameType
from typing import Any

from agentsan.instrument import delays, moments
from agentsan.instrument.log import log
from agentsan.instrument.order import cancels, locks, messages, task_groups, tasks
from agentsan.instrument.order.jobs import as_nobody, as_strand
from agentsan.instrument.order.messages import channels
from agentsan.instrument.order.pools import JobQueue
from agentsan.instrument.patching import After, Args, Attached, Kwargs, argument, observe
from agentsan.instrument.sites import anyio_handle, here
from agentsan.instrument.strands import Mark, Strand, current
from agentsan.model.events import Kind
from agentsan.model.moments import By

_STREAMS, _COMMON = "anyio.streams.memory", "anyio._core._synchronization"


class _Limit:
    """A capacity limiter is a lock while it has one token."""

    lock: locks.LockState | None = None


_limits = Attached(_Limit)


#: The open cancel scopes that have a deadline or are the user's, by id: they take no attribute and no weak reference.
_blocks: dict[int, cancels.Block] = {}


class _Inbox(JobQueue):
    def _strand_for(self, item: Any) -> Strand:
        strand = super()._strand_for(item)
        if item is not None:
            setattr(item[3], tasks.JOB, strand)
        return strand


def _worker_made(args: Args, result: object, note: object) -> None:
    args[0].queue = _Inbox(args[0].queue.maxsize, function_at=1)


def _entering(args: Args, kwargs: Kwargs) -> None:
    if args[0].deadline != math.inf or moments.called_by_user(("anyio.", "contextlib")):
        _blocks[id(args[0])] = cancels.block_here()


def _leaving(args: Args, kwargs: Kwargs) -> None:
    if _blocks:
        _blocks.pop(id(args[0]), None)


def _delivering(frame: FrameType, task: Any, strand: Strand) -> None:
    origin = frame.f_locals.get("origin")
    block = _blocks.get(id(origin))
    timed_out = "deadline exceeded" in str(getattr(origin, "_cancel_reason", ""))
    is_host = task is getattr(origin, "_host_task", None)
    by = By.TIMEOUT if timed_out else By.GROUP
    is_explicit = not timed_out and _is_in_cancel(frame) and moments.called_by_user(("anyio.",))
    site = here() if is_explicit else block and block.site
    if is_host and (handle := anyio_handle(task.get_coro())) is not None and handle._cancel_scope is origin:
        cancels.cancel_task(task, strand, By.REQUEST, None, site, obeyed=lambda: handle._exception is not None)
    else:
        cancels.cancel_task(task, strand, by, block if is_host else None, site)


def _is_in_cancel(frame: FrameType) -> bool:
    """As opposed to leaving a scope, which delivers its parent's cancellation again."""
    while frame.f_code.co_name == "_deliver_cancellation" and frame.f_back is not None:
        frame = frame.f_back
    return frame.f_code.co_name == "cancel" and frame.f_back is not None and frame.f_back.f_code.co_name != "__aexit__"


def _lock_of(condition: Any) -> locks.LockState | None:
    return locks.locks.get(getattr(condition._lock, "_lock", condition._lock))  # Made outside a loop, it is an adapter.


def _borrowing(args: Args, kwargs: Kwargs) -> int | None:
    """The time, if it will have to wait."""
    return log.now() if args[0].available_tokens < 1 else None


def _borrowed(args: Args, result: object, asked: int | None) -> None:
    if asked is not None:
        delays.queued(current(), asked)
    limit = _limits.of(args[0])
    if args[0].total_tokens == 1 and (limit.lock is None or not limit.lock.depth):
        limit.lock = limit.lock or locks.LockState()
        limit.lock.acquire(None)


def _returned(args: Args, kwargs: Kwargs) -> None:
    if (lock := _limits.of(args[0]).lock) is not None:
        lock.release()


def _before_sending(args: Args, kwargs: Kwargs) -> None:
    """A pooled connection's events would order each of its users after those before."""
    messages.forget(args[0]._protocol.write_event)


def _after_receiving(args: Args, result: object, note: object) -> None:
    if not (event := args[0]._protocol.read_event)._value:
        messages.forget(event)


def _observe_locks(home: Any) -> None:
    for kind, made, taken in (
        (home.Lock, locks.lock_made, locks.lock_taken),
        (home.Semaphore, locks.semaphore_made, locks.semaphore_taken),
    ):
        observe(kind, "__init__", after=made)
        observe(kind, "acquire", locks.asking, taken)
        observe(kind, "acquire_nowait", after=_unless_within_acquire(taken))
    observe(home.Lock, "release", after=locks.lock_released)
    observe(home.Semaphore, "release", locks.semaphore_releasing)


def _unless_within_acquire(taken: After) -> After:
    def hook(args: Args, result: object, note: object) -> None:
        frame = sys._getframe(2)
        if frame.f_code.co_name != "acquire" or frame.f_globals.get("__name__") != _COMMON:
            taken(args, result, note)

    return hook


def observe_common(common: Any) -> None:
    """Before anyio 4.5 the locks are here. They wake a waiter by an event, and `acquire` calls `acquire_nowait`."""
    if hasattr(common.Lock, "_owner_task"):
        for kind in (common.Lock, common.Semaphore):
            kind.release = as_nobody(kind.release)
        _observe_locks(common)


def observe_backend(backend: Any) -> None:
    task_groups.observe_group(backend.TaskGroup)
    tasks.cancellers["CancelScope._deliver_cancellation"] = _delivering
    observe(backend.CancelScope, "__enter__", _entering)
    observe(backend.CancelScope, "__exit__", _leaving)
    observe(backend.SocketStream, "send", _before_sending)
    observe(backend.SocketStream, "receive", None, _after_receiving, _after_receiving)
    observe(backend.WorkerThread, "__init__", after=_worker_made)
    if hasattr(backend, "Lock"):
        _observe_locks(backend)
    observe(backend.CapacityLimiter, "acquire_on_behalf_of", _borrowing, _borrowed)
    backend.CapacityLimiter.release_on_behalf_of = as_nobody(backend.CapacityLimiter.release_on_behalf_of)
    observe(backend.CapacityLimiter, "release_on_behalf_of", _returned)
    locks.observe_condition(sys.modules[_COMMON].Condition, _lock_of)


def _sending(args: Args, kwargs: Kwargs) -> tuple[int, tuple[int, Mark]]:
    state = args[0]._state
    return len(state.buffer), channels.of(state).put(argument(args, kwargs, 1, "item"))


def _sent(args: Args, result: object, note: tuple[int, tuple[int, Mark]]) -> None:
    state, (buffered, sent) = args[0]._state, note
    if len(state.buffer) == buffered:  # It went straight to a waiting receiver, with an event that carries the order.
        channels.of(state).withdraw(*sent)


def _not_sent(args: Args, error: BaseException, note: tuple[int, tuple[int, Mark]]) -> None:
    # When `send` finds the buffer full it parks the item, which a receiver then takes like any other.
    parked = type(error).__name__ == "WouldBlock" and sys._getframe(3).f_globals.get("__name__") == _STREAMS
    if not parked:
        channels.of(args[0]._state).withdraw(*note[1])


def _received(args: Args, item: object, note: object) -> None:
    current().join(channels.of(args[0]._state).take(item))


def _not_received(args: Args, error: BaseException, note: object) -> None:
    if type(error).__name__ == "EndOfStream":
        current().join(channels.of(args[0]._state).finished.mark())


def _closing(args: Args, kwargs: Kwargs) -> Strand:
    """The last sender to close wakes the receivers on behalf of all, without itself coming after the others."""
    closed = channels.of(args[0]._state).finished
    closed.add(current().mark())
    return Strand(Kind.RELAY, closed.mark() or current().mark())


def observe_streams(memory: Any) -> None:
    sender, receiver = memory.MemoryObjectSendStream, memory.MemoryObjectReceiveStream
    observe(sender, "send_nowait", _sending, _sent, _not_sent)
    observe(receiver, "receive_nowait", after=_received, failed=_not_received)
    sender.close = as_strand(sender.close, _closing, lambda strand, args: None)
