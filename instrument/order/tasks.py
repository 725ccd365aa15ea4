"""asyncio's tasks and futures. Seeing that one is done is what joins its producer."""

import abc
import os
import sys
from collections.abc import Callable
from types import FrameType, FunctionType
from typing import Any

from agentsan.instrument import moments
from agentsan.instrument.log import log
from agentsan.instrument.order import callbacks, cancels
from agentsan.instrument.order.jobs import as_strand
from agentsan.instrument.patching import Args, Kwargs, argument, observe
from agentsan.instrument.sites import Role, here, name_of, role_of
from agentsan.instrument.strands import Mark, Strand, current
from agentsan.model.events import Kind
from agentsan.model.moments import By, Moment

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__))
_STRAND = "_agentsan_strand"
_MARK = "_agentsan_mark"
_SEEN_BY = "_agentsan_seen_by"
_REGISTERED = "_agentsan_registered"
_BLOCK = "_agentsan_block"
JOB = "_agentsan_job"  # On a future: the strand of the worker's job that is to finish it.

#: By the function that calls `Task.cancel`: what else to do, given that function's frame, the task and its strand.
cancellers: dict[str, Callable[[FrameType, Any, Strand], None]] = {
    # A group interrupts its own block this way. Before Python 3.13 it does not always take that back.
    "TaskGroup._on_task_done": lambda frame, task, strand: None,
    "Timeout._on_timeout": lambda frame, task, strand: None,  # Seen already, even for a task older than the probes.
}

#: These wake a waiter when it may go on, which is not a message from whoever happened to wake it.
_WAKERS = frozenset({"asyncio.locks", "asyncio.queues"})
_WAKING_FUNCTIONS = frozenset({"Lock.release", "Semaphore.release"})
#: These look at tasks without waiting for them.
_ONLOOKERS = ("all_tasks", "_task_repr_info", "CancelScope._deliver_cancellation")


def strand_of(task: Any, coroutine: Any = None) -> Strand:
    """A task's strand. Any task gets one, whoever made it, when its first step is scheduled."""
    strand: Strand | None = getattr(task, _STRAND, None)
    if strand is None:
        parent = current()
        strand = Strand(Kind.TASK, parent.mark(), name_of(coroutine or task.get_coro()), here()).start()
        strand.entered = parent.entered
        setattr(task, _STRAND, strand)
    return strand


def has_strand(task: Any) -> bool:
    return hasattr(task, _STRAND)


def outcome(future: Any) -> Mark | None:
    """The mark of whatever finished this future."""
    strand: Strand | None = getattr(future, _STRAND, None)
    return getattr(future, _MARK, None) if strand is None else strand.mark()


def cause_of_wakeup(future: Any) -> Mark | None:
    """A future that is not one of ours has no mark, but schedules its callbacks while it is being finished."""
    unmarked = future._state == "FINISHED" and not hasattr(future, _MARK) and not hasattr(future, _STRAND)
    return current().mark() if unmarked else outcome(future)


def registration(future: Any, callback: object) -> Mark | None:
    registered: dict[int, Mark] | None = getattr(future, _REGISTERED, None)
    return registered.pop(id(callback), None) if registered else None


def _finishing(args: Args, kwargs: Kwargs) -> None:
    if args[0]._state == "PENDING":
        frame = sys._getframe(2)
        module = frame.f_globals.get("__name__")
        waking = module in _WAKERS or (
            module == "anyio._backends._asyncio" and frame.f_code.co_qualname in _WAKING_FUNCTIONS
        )
        setattr(args[0], _MARK, None if waking else current().mark())


def _cancelling(args: Args, kwargs: Kwargs) -> None:
    future = args[0]
    if future._state != "PENDING":
        return
    # `shield` cancels its outer future to say that the inner task has ended.
    if sys._getframe(2).f_code.co_name == "_inner_done_callback":
        setattr(future, _MARK, current().mark())
    elif (job := getattr(future, JOB, None)) is not None:
        cancels.cancel(job, By.REQUEST)
    elif (shielded := _shielded_by(future)) is not None:
        cancels.give_up(shielded, By.REQUEST)


def _shielded_by(future: Any) -> Strand | None:
    for callback, _ in getattr(future, "_callbacks", None) or ():
        if type(callback) is FunctionType and callback.__qualname__ == "shield.<locals>._outer_done_callback":
            cells = dict(zip(callback.__code__.co_freevars, callback.__closure__ or (), strict=True))
            inner = cells["inner"].cell_contents if "inner" in cells else None
            return getattr(inner, _STRAND, None) if getattr(inner, "_state", None) == "PENDING" else None
    return None


def _cancelling_task(args: Args, kwargs: Kwargs) -> None:
    task, caller = args[0], sys._getframe(2)
    if task._state == "PENDING" and (strand := getattr(task, _STRAND, None)) is not None:
        if (special := cancellers.get(caller.f_code.co_qualname)) is not None:
            special(caller, task, strand)
        else:
            cancels.cancel_task(task, strand, cancels.cause_of(caller))


def _expiring(args: Args, kwargs: Kwargs) -> None:
    task = args[0]._task
    if task._state == "PENDING" and (strand := getattr(task, _STRAND, None)) is not None:
        cancels.cancel_task(task, strand, By.TIMEOUT, getattr(args[0], _BLOCK, None))


def _listing(args: Args, kwargs: Kwargs) -> None:
    if moments.called_by_user():
        moments.note(Moment.CENSUS)


def observe_cancellation(asyncio: Any) -> None:
    observe(asyncio.Timeout, "__init__", lambda args, kwargs: setattr(args[0], _BLOCK, cancels.block_here()))
    observe(asyncio.Timeout, "_on_timeout", _expiring)
    observe(asyncio.Runner, "close", cancels.shutting_down, cancels.shut_down, cancels.shut_down)
    observe(asyncio.tasks, "all_tasks", _listing)
    asyncio.all_tasks = asyncio.tasks.all_tasks


def _looking(args: Args, kwargs: Kwargs) -> None:
    future = args[0]
    if future._state != "PENDING":
        strand = current()
        if getattr(future, _SEEN_BY, 0) != strand.key:
            setattr(future, _SEEN_BY, strand.key)
            strand.join(outcome(future))


def _checking(args: Args, kwargs: Kwargs) -> None:
    unseen = args[0]._state != "PENDING" and getattr(args[0], _SEEN_BY, 0) != current().key
    if unseen and not sys._getframe(2).f_code.co_qualname.startswith(_ONLOOKERS):
        _looking(args, kwargs)


def _registering(args: Args, kwargs: Kwargs) -> None:
    strand = getattr(args[0], _STRAND, None)
    if strand is not None and role_of(sys._getframe(2).f_globals) in (Role.USER, Role.LIBRARY):
        moments.note(Moment.TRACKED, strand.key)
    if len(args) > 1 and type(args[1]).__name__ != "builtin_function_or_method":  # Not a task's own wake-up.
        registered = getattr(args[0], _REGISTERED, None) or {}
        registered[id(args[1])] = current().mark()
        setattr(args[0], _REGISTERED, registered)


def _observe_future(future: type) -> None:
    for name in ("result", "exception", "__await__", "__iter__"):
        observe(future, name, _looking)
    observe(future, "done", _checking)
    observe(future, "cancelled", _checking)
    observe(future, "add_done_callback", _registering)


def _observe_promise(future: type) -> None:
    observe(future, "set_result", _finishing)
    observe(future, "set_exception", _finishing)
    observe(future, "cancel", _cancelling)


def _enter_eagerly(args: Args, kwargs: Kwargs) -> Strand | None:
    if not kwargs.get("eager_start") or (coroutine := argument(args, kwargs, 1, "coro")) is None:
        return None
    strand = strand_of(args[0], coroutine)
    callbacks.begin_step(strand)
    current().step = log.next_id()  # The child interrupts its parent's step.
    return strand


def _leave_eagerly(strand: Strand, args: Args) -> None:
    callbacks.finish_step(strand, args[0])


def _drop_our_frame(args: Args, result: object, note: object) -> None:
    stack = args[0]._source_traceback
    while stack and stack[-1].filename.startswith(_OUR_FOLDER):
        del stack[-1]


class _Twin(abc.ABCMeta):
    """Our subclass replaces a built-in class, whose own instances must still count as its instances."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return type.__instancecheck__(cls.__dict__.get("_twin_of", cls), instance)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return type.__subclasscheck__(cls.__dict__.get("_twin_of", cls), subclass)


def _twin(original: type, *more: type) -> Any:
    body = {"__slots__": (), "__module__": original.__module__, "__doc__": original.__doc__, "_twin_of": original}
    return _Twin(original.__name__, (original, *more), body)


def install(asyncio: Any) -> None:
    futures, tasks = asyncio.futures, asyncio.tasks
    _observe_future(futures._PyFuture)
    _observe_promise(futures._PyFuture)
    observe(tasks._PyTask, "cancel", _cancelling_task)
    if futures.Future is futures._PyFuture:
        return
    future, task = _twin(futures.Future), _twin(tasks.Task)
    _observe_future(future)
    _observe_promise(future)
    _observe_future(task)
    observe(task, "cancel", _cancelling_task)
    asyncio.Future = futures.Future = future
    asyncio.Task = tasks.Task = task
    tasks._GatheringFuture = _twin(tasks._GatheringFuture, future)
    if hasattr(tasks, "eager_task_factory"):
        task.__init__ = as_strand(task.__init__, _enter_eagerly, _leave_eagerly)
        observe(task, "__init__", after=_drop_our_frame)
        tasks.eager_task_factory.__closure__[0].cell_contents = task
