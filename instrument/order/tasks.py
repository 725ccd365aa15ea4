"""asyncio's tasks and futures. Seeing that one is done is what joins its producer."""

import abc
import functools
import os
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FrameType, FunctionType
from typing import Any

from agentsan.instrument import moments
from agentsan.instrument.log import log, running
from agentsan.instrument.order import callbacks, cancels, cut_offs, done_callbacks, rosters
from agentsan.instrument.order.done_callbacks import OWED, TURNS
from agentsan.instrument.order.jobs import as_strand
from agentsan.instrument.order.outcomes import IDLE_IF_FINISHED, MARK, REGISTERED, SEEN_BY, STRAND, UNHEARD, outcome
from agentsan.instrument.patching import (
    Args,
    Attached,
    Function,
    Kwargs,
    address,
    argument,
    closure_of,
    hide_frame,
    observe,
)
from agentsan.instrument.relays import Relay
from agentsan.instrument.sites import Role, here, name_of, role_of
from agentsan.instrument.strands import CALLBACK, Strand, current
from agentsan.model.events import Kind
from agentsan.model.moments import By, Moment

_TASK, _USER, _STDLIB = Kind.TASK, Role.USER, Role.STDLIB  # Looking up a member is slow in Python 3.11.
_PROGRAM = (Role.USER, Role.LIBRARY)
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__))
_BLOCK = "_agentsan_block"
JOB = "_agentsan_job"  # On a future: the strand of the worker's job that is to finish it.

#: By the function that calls `Task.cancel`: what else to do, given that function's frame, the task and its strand.
cancellers: dict[str, Callable[[FrameType, Any, Strand], None]] = {
    # A group interrupts its own block this way. Before Python 3.13 it does not always take that back.
    "TaskGroup._on_task_done": lambda frame, task, strand: None,
    "Timeout._on_timeout": lambda frame, task, strand: None,  # Seen already, even for a task older than the probes.
}

#: By coroutine: whom its task follows, in place of the dispatcher that starts it and has heard from everyone.
errands = Attached(Relay)

#: These wake a waiter when it may go on, which is not a message from whoever happened to wake it.
_WAKERS = frozenset({"asyncio.locks", "asyncio.queues", "aiohttp.connector"})
_WAKING_FUNCTIONS = frozenset({"Lock.release", "Semaphore.release"})
#: These look at tasks without waiting for them.
_ONLOOKERS = ("all_tasks", "_task_repr_info", "CancelScope._deliver_cancellation", *IDLE_IF_FINISHED)
#: These of asyncio's spare their caller the wait for a future that is done. The second is `gather`'s.
_WAITERS = ("shield", "_done_callback")


def strand_of(task: Any, coroutine: Any = None, ours: int = 1) -> Strand:
    """A task's strand. Any task gets one, whoever made it, when its first step is scheduled."""
    strand: Strand | None = getattr(task, STRAND, None)
    if strand is None:
        parent = running.strand or current()
        if rosters.census.wanted:
            parent.start()  # Or a timer's task would seem to date from when the timer was set.
        errand = errands.get(coroutine := coroutine or task.get_coro())
        strand = Strand(_TASK, (errand and errand.mark()) or parent.fork(), name_of(coroutine), here(ours)).start()
        strand.entered = parent.entered
        setattr(task, STRAND, strand)
    return strand


def has_strand(task: Any) -> bool:
    return hasattr(task, STRAND)


def _finishing(args: Args, kwargs: Kwargs) -> None:
    if args[0]._state == "PENDING":
        if hasattr(args[0], OWED) and not isinstance(args[-1], BaseException):
            done_callbacks.succeeding(args[0])
        # Those that wake a waiter have no more to say than this, which saves most calls a look at the stack.
        is_bare = len(args) > 1 and (args[1] is None or type(args[1]) is bool)
        if is_bare and _is_waker(sys._getframe(2)):
            setattr(args[0], MARK, None)
        elif (strand := current()).reading is not None and role_of(sys._getframe(2).f_globals) is not _USER:
            setattr(args[0], MARK, strand.reading.news)
        else:
            setattr(args[0], MARK, strand.mark())
            if strand.kind is CALLBACK and sys._getframe(2).f_code.co_name == "_copy_future_state":
                setattr(args[0], SEEN_BY, UNHEARD)


def _is_waker(frame: FrameType) -> bool:
    module = frame.f_globals.get("__name__")
    if module == "aiohttp.helpers" and frame.f_back is not None:
        return _is_waker(frame.f_back)
    return module in _WAKERS or (module == "anyio._backends._asyncio" and frame.f_code.co_qualname in _WAKING_FUNCTIONS)


def _cancelling(args: Args, kwargs: Kwargs) -> None:
    future = args[0]
    if future._state != "PENDING":
        return
    # `shield` cancels its outer future to say that the inner task has ended.
    if sys._getframe(2).f_code.co_name == "_inner_done_callback":
        setattr(future, MARK, current().mark())
    elif (job := getattr(future, JOB, None)) is not None:
        cancels.cancel(job, By.REQUEST)
    elif (shielded := _shielded_by(future)) is not None:
        cancels.give_up(shielded, By.REQUEST)


def _shielded_by(future: Any) -> Strand | None:
    for callback, _ in getattr(future, "_callbacks", None) or ():
        if type(callback) is FunctionType and callback.__qualname__ == "shield.<locals>._outer_done_callback":
            cells = closure_of(callback)
            inner = cells["inner"].cell_contents if "inner" in cells else None
            return getattr(inner, STRAND, None) if getattr(inner, "_state", None) == "PENDING" else None
    return None


def _cancelling_task(args: Args, kwargs: Kwargs) -> None:
    task, caller = args[0], sys._getframe(2)
    if (strand := getattr(task, STRAND, None)) is None:
        return
    if task._state != "PENDING":
        cancels.cancel_ended(strand, getattr(task, SEEN_BY, 0))
        return
    if cancels.is_shutting_down():
        cut_offs.note_if_unfinished(task, strand)
    if (special := cancellers.get(caller.f_code.co_qualname)) is not None:
        special(caller, task, strand)
    else:
        cancels.cancel_task(task, strand, cancels.cause_of(caller))


def _expiring(args: Args, kwargs: Kwargs) -> None:
    task = args[0]._task
    if task._state == "PENDING" and (strand := getattr(task, STRAND, None)) is not None:
        cancels.cancel_task(task, strand, By.TIMEOUT, getattr(args[0], _BLOCK, None))


def _listing(args: Args, kwargs: Kwargs) -> object:
    if moments.called_by_user():
        moments.note(Moment.CENSUS)
    return argument(args, kwargs, 0, "loop")


def observe_cancellation(asyncio: Any) -> None:
    observe(asyncio.Timeout, "__init__", lambda args, kwargs: setattr(args[0], _BLOCK, cancels.block_here()))
    observe(asyncio.Timeout, "_on_timeout", _expiring)
    observe(asyncio.Runner, "close", cancels.shutting_down, cancels.shut_down, cancels.shut_down)
    observe(asyncio.tasks, "all_tasks", _listing, rosters.listed)
    asyncio.all_tasks = asyncio.tasks.all_tasks


def _look(future: Any, strand: Strand, asks: bool, waits: bool) -> None:
    if running.muted:
        return
    if strand.relays and strand.hears_parent_end(getattr(future, MARK, None)):
        setattr(future, SEEN_BY, strand.key)
    elif not (asks and _is_onlooker(sys._getframe(2))):
        if getattr(future, SEEN_BY, 0) == UNHEARD and strand.step and (waits or _is_in(_WAITERS, sys._getframe(2))):
            strand.step = log.next_id()  # Only by luck does this wait not let the loop run other tasks.
        setattr(future, SEEN_BY, strand.key)
        strand.join(outcome(future))


def _is_onlooker(frame: FrameType) -> bool:
    """`gather` asks after each argument before it starts the next, which does not wait for it."""
    return frame.f_code.co_qualname.startswith(_ONLOOKERS) or _is_in(("gather",), frame)


def _is_in(functions: tuple[str, ...], frame: FrameType) -> bool:
    return frame.f_code.co_name in functions and frame.f_globals.get("__name__") == "asyncio.tasks"


def _looking(call: Function, *, asks: bool = False, waits: bool = False) -> Function:
    """Frameworks ask after their futures all the time, and mostly learn nothing. That case runs no hook."""

    @functools.wraps(call)
    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            try:
                if log.on and self._state != "PENDING":
                    if getattr(self, SEEN_BY, 0) != (strand := running.strand or current()).key:
                        _look(self, strand, asks, waits)
            except Exception as fault:
                log.fault(fault)
            return call(self, *args, **kwargs) if args or kwargs else call(self)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            del self, args, kwargs

    return method


def _registering(args: Args, kwargs: Kwargs) -> None:
    future, callback = args[0], args[1] if len(args) > 1 else None
    strand = getattr(future, STRAND, None)
    if strand is None and type(callback) is BuiltinFunctionType:
        role = None
        if callback.__name__ in rosters.REMOVING:
            rosters.entering(future)
    elif type(callback) is FunctionType and callback.__globals__.get("__name__") == "asyncio.tasks":
        role = _STDLIB
    elif (role := role_of(sys._getframe(2).f_globals)) in _PROGRAM and strand is not None:
        _note_tracked(strand, role is _USER and rosters.is_forgotten(sys._getframe(2)))
    if role is _USER:
        rosters.entering(future)
    if role is _USER or hasattr(future, TURNS):
        done_callbacks.adding(future, callback, role is _USER)
    if type(callback) is not BuiltinFunctionType:  # Not a task's own wake-up.
        mark = (running.strand or current()).mark()
        # `gather` and its like start a task and at once ask to hear of its end, which says as much as this mark.
        if strand is None or role is _USER or not strand.started_from(mark):
            if (registered := getattr(future, REGISTERED, None)) is None:
                setattr(future, REGISTERED, registered := {})
            registered[address(callback)] = mark


def _note_tracked(task: Strand, is_forgotten: bool) -> None:
    """The note is no news to those who hear of the task's end."""
    is_first = current().last == task.born
    if not is_first or task.born < task.key:  # Otherwise the last event is this very note.
        note = moments.note(Moment.TRACKED, 0 if is_forgotten else task.key)
        task.born = note if is_first else task.born


def _observe_future(future: type) -> None:
    for name in ("result", "exception"):
        setattr(future, name, _looking(getattr(future, name)))
    for name in ("__await__", "__iter__"):
        setattr(future, name, _looking(getattr(future, name), waits=True))
    for name in ("done", "cancelled"):
        setattr(future, name, _looking(getattr(future, name), asks=True))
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
    if args[0]._state != "PENDING":
        callbacks.end_task(strand, args[0])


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
    home: Any = sys.modules[future.__module__]  # Where pickle looks for them.
    asyncio.Future = futures.Future = home.Future = future
    asyncio.Task = tasks.Task = home.Task = task
    tasks._GatheringFuture = _twin(tasks._GatheringFuture, future)
    if hasattr(tasks, "eager_task_factory"):
        task.__init__ = as_strand(task.__init__, _enter_eagerly, _leave_eagerly)
        observe(task, "__init__", after=_drop_our_frame)
        tasks.eager_task_factory.__closure__[0].cell_contents = task
