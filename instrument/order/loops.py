"""asyncio's own event loop and uvloop: who scheduled what."""

import functools
import inspect
import itertools
import sys
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from agentsan.instrument.log import log, running
from agentsan.instrument.order import backlogs, done_callbacks, locks, loop_turns, messages, rosters, task_groups, tasks
from agentsan.instrument.order.callbacks import Callback, Parts, looping
from agentsan.instrument.order.done_callbacks import TURNS
from agentsan.instrument.order.outcomes import IDLE_IF_FINISHED, REGISTERED, STRAND, wake
from agentsan.instrument.patching import Args, Attached, Function, Kwargs, address, guarded, hide_frame, observe
from agentsan.instrument.sites import NOWHERE, Role, here, name_of, role_of
from agentsan.instrument.strands import CALLBACK, UNORDERED, Mark, Reading, Strand, current
from agentsan.model.events import Tag

_STEPS = frozenset({"task_wakeup", "__step", "__wakeup"})
_READING = "_SelectorSocketTransport._read_ready"
_numbers = itertools.count(1)


class _Loop:
    def __init__(self) -> None:
        self.number = next(_numbers)
        self.stopped: Mark | None = None


_loops = Attached(_Loop)


def scheduled(function: Any, args: Any, in_turn: bool) -> Callback | None:
    """The stand-in for a function that the current strand is handing to a loop."""
    if (kind := type(function)) is Callback or not callable(function):
        return None
    future = None
    if args and len(args) == 1 and hasattr(type(args[0]), "_asyncio_future_blocking"):
        if (state := getattr(args[0], "_state", "")) == "FINISHED":
            if kind is FunctionType and function.__qualname__ in IDLE_IF_FINISHED:
                return None
            future = args[0]
        elif state == "CANCELLED":
            future = args[0]
    callback = Callback()
    if kind is FunctionType or (task := _task_behind(function)) is None:
        callback._parts = _plain_callback(function, future, in_turn)
        return callback
    strand = getattr(task, STRAND, None) or tasks.strand_of(task, ours=3)
    strand.woken_after, follows = strand.last, None
    if future is not None:
        wake(strand, future)
        if hasattr(future, TURNS):
            follows = done_callbacks.scheduling(future, function, strand)
    callback._parts = function, strand, task, follows
    return callback


def _plain_callback(function: Any, future: Any, in_turn: bool) -> Parts:
    parent, follows = running.strand or current(), None
    strand = _child_of(parent, name_of(function), future)
    if future is not None:
        if getattr(future, STRAND, None) is parent:  # The task is ending, and this is its done-callback.
            strand.expect_to_relay()
        else:
            wake(strand, future)
        rosters.calling_back(function, strand, future, True)
        if registered := getattr(future, REGISTERED, None):
            strand.join(registered.pop(address(function), None))
        if hasattr(future, TURNS):
            follows = done_callbacks.scheduling(future, function, strand)
    elif in_turn:  # A loop promises to run what one strand gives to `call_soon` in the order given.
        follows, parent.last_callback = parent.last_callback, strand
        if type(function) is MethodType and _reads_for_a_library(function):
            strand.reading = Reading(strand.pending[0], UNORDERED)
    return function, strand, None, follows


def _reads_for_a_library(method: Any) -> bool:
    if getattr(method, "__qualname__", "") != _READING:
        return False
    protocol = method.__self__._protocol
    return is_a_librarys(protocol._app_protocol if type(protocol).__name__ == "SSLProtocol" else protocol)


def is_a_librarys(protocol: object) -> bool:
    module = sys.modules.get(type(protocol).__module__)
    return module is not None and role_of(vars(module)) is not Role.USER


def _child_of(parent: Strand, name: str, future: Any) -> Strand:
    site = here(ours=4) if future is None else NOWHERE
    # A library only passes news on when it finishes another future, or tells a loop that a job has ended.
    if parent.spare_key and (future is not None or not parent.loop) and not (name or site[0]) and parent.only_relays():
        return parent.pass_on(site)
    strand = Strand(CALLBACK, parent.fork(), name, site)
    if parent.loop:
        strand.entered = parent.entered
    return strand


def _task_behind(function: Any) -> Any:
    kind = type(function)
    if kind is BuiltinFunctionType or kind is MethodType:
        if getattr(function, "__name__", "") not in _STEPS:
            return None
    elif kind.__name__ != "TaskStepMethWrapper":
        return None
    return task if hasattr(task := function.__self__, "get_coro") else None


def _observe_handles(events: Any) -> None:
    """Every step of every task passes here, so the wrapper is made to measure."""
    handle = events.Handle
    make, thread_safe = handle.__init__, getattr(events, "_ThreadSafeHandle", handle)  # From Python 3.14.

    @functools.wraps(make)
    def __init__(self: Any, callback: Any, args: Any, loop: Any, context: Any = None) -> None:
        try:
            make(self, callback, args, loop, context)
            if log.on and not running.muted:
                try:
                    callback = self._callback  # Someone else's wrapper may have put in another.
                    in_turn = type(self) is handle or type(self) is thread_safe
                    self._callback = scheduled(callback, self._args, in_turn) or callback
                    if self._source_traceback:
                        del self._source_traceback[-1]
                except Exception as fault:
                    log.fault(fault)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            del self, callback, args, loop, context

    handle.__init__ = __init__


def _entering(args: Args, kwargs: Kwargs) -> tuple[int, Mark | None]:
    loop_turns.entering(args[0], _loops.of(args[0]).number)
    outer = looping.now
    looping.now = _loops.of(args[0]).number, current().mark()
    return outer


def _left(args: Args, outcome: object, outer: tuple[int, Mark | None] | None) -> None:
    looping.now = outer or (0, None)
    current().join(_loops.of(args[0]).stopped)


def _stopping(args: Args, kwargs: Kwargs) -> None:
    _loops.of(args[0]).stopped = current().mark()


def _observe_running(loop: type) -> None:
    observe(loop, "run_forever", _entering, _left, _left)
    observe(loop, "stop", _stopping)
    observe(
        loop, "close", after=lambda args, result, note: current().record(Tag.LOOP_CLOSED, _loops.of(args[0]).number)
    )


def observe_asyncio(asyncio: Any) -> None:
    tasks.install(asyncio)
    task_groups.observe_group(asyncio.TaskGroup)
    tasks.observe_cancellation(asyncio)
    _observe_handles(asyncio.events)
    _observe_running(asyncio.BaseEventLoop)
    _observe_unknown_loops(asyncio)
    messages.observe_event(asyncio.Event)
    messages.observe_queue(asyncio.Queue, "put_nowait", "get_nowait")
    observe(asyncio.Queue, "empty", backlogs.looking)
    messages.observe_barrier(asyncio.Barrier, "_block")
    observe(asyncio.Lock, "__init__", after=locks.lock_made)
    observe(asyncio.Lock, "acquire", locks.asking, locks.lock_taken)
    observe(asyncio.Lock, "release", after=locks.lock_released)
    locks.observe_condition(asyncio.Condition, lambda condition: locks.locks.get(condition._lock))
    observe(asyncio.Semaphore, "__init__", after=locks.semaphore_made)
    observe(asyncio.Semaphore, "acquire", locks.asking, locks.semaphore_taken)
    observe(asyncio.Semaphore, "release", locks.semaphore_releasing)


def _observe_unknown_loops(asyncio: Any) -> None:
    def starting(args: Args, kwargs: Kwargs) -> None:
        loop = args[0] if args else None
        if loop is not None and not isinstance(loop, asyncio.BaseEventLoop) and _loops.get(loop) is None:
            log.blind_spot(f"tasks on an unknown event loop, {type(loop).__qualname__}", lossy=True)

    observe(asyncio.events, "_set_running_loop", starting)
    asyncio._set_running_loop = asyncio.events._set_running_loop


def _scheduling(schedule: Function, position: int, in_turn: bool) -> Function:
    """uvloop's handles cannot be patched, so swap the callback on its way in."""

    def method(*args: Any, **kwargs: Any) -> Any:
        try:
            if len(args) > position and not inspect.iscoroutinefunction(args[position]):
                function, rest = args[position], args[position + 1 :]
                args = (*args[:position], guarded(scheduled, function, rest, in_turn) or function, *rest)
            return schedule(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            del args

    return functools.wraps(schedule)(method)


def observe_uvloop(uvloop: Any) -> None:
    loop = uvloop.Loop
    _observe_running(loop)
    for name in ("call_soon", "call_soon_threadsafe"):
        setattr(loop, name, _scheduling(getattr(loop, name), 1, in_turn=True))
    for name in ("call_later", "call_at", "add_reader", "add_writer"):
        setattr(loop, name, _scheduling(getattr(loop, name), 2, in_turn=False))


def rebind_uvloop(uvloop: Any) -> None:
    """Imported before us, uvloop holds asyncio's original classes, whose results we would not see being read."""
    asyncio, create_task = sys.modules["asyncio"], uvloop.Loop.create_task

    def task(self: Any, coro: Any, **options: Any) -> Any:
        if self.get_task_factory() is not None or self.is_closed():
            return create_task(self, coro, **options)
        return asyncio.Task(coro, loop=self, **options)

    uvloop.Loop.create_task = functools.wraps(create_task)(task)
    uvloop.Loop.create_future = lambda self: asyncio.Future(loop=self)
