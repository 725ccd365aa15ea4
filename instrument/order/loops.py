"""asyncio's own event loop and uvloop: who scheduled what."""

import functools
import inspect
import itertools
import sys
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.order import locks, loop_turns, messages, task_groups, tasks
from agentsan.instrument.order.callbacks import Callback, looping
from agentsan.instrument.patching import Args, Attached, Function, Kwargs, guarded, hide_frame, observe
from agentsan.instrument.sites import NOWHERE, here, name_of
from agentsan.instrument.strands import Mark, Strand, current
from agentsan.model.events import Kind, Tag

_STEPS = frozenset({"task_wakeup", "__step", "__wakeup"})
_numbers = itertools.count(1)


class _Loop:
    def __init__(self) -> None:
        self.number = next(_numbers)
        self.stopped: Mark | None = None


_loops = Attached(_Loop)


def scheduled(function: Any, args: Any, in_turn: bool) -> Callback | None:
    """The stand-in for a function that the current strand is handing to a loop."""
    if type(function) is Callback or not callable(function):
        return None
    future = args[0] if args and len(args) == 1 and _is_finished_future(args[0]) else None
    if (task := _task_behind(function)) is not None:
        strand = tasks.strand_of(task)
        strand.woken_after = strand.last
        if future is not None:
            strand.join(tasks.cause_of_wakeup(future))
        return Callback(function, strand, task)
    parent, name = current(), name_of(function)
    strand = Strand(Kind.CALLBACK, parent.mark(), name, here() if future is None else NOWHERE)
    strand.entered = parent.entered
    if future is not None:
        strand.join(tasks.cause_of_wakeup(future))
        strand.join(tasks.registration(future, function))
    if future is not None or not in_turn:
        return Callback(function, strand)
    # A loop promises to run what one strand gives to `call_soon` in the order given.
    follows, parent.last_callback = parent.last_callback, strand
    return Callback(function, strand, follows=follows)


def _is_finished_future(value: Any) -> bool:
    return hasattr(type(value), "_asyncio_future_blocking") and getattr(value, "_state", "") in (
        "FINISHED",
        "CANCELLED",
    )


def _task_behind(function: Any) -> Any:
    kind = type(function).__name__
    if kind == "TaskStepMethWrapper" or (
        kind in ("builtin_function_or_method", "method") and getattr(function, "__name__", "") in _STEPS
    ):
        return function.__self__ if hasattr(function.__self__, "get_coro") else None
    return None


def _handle_made(args: Args, result: object, note: object) -> None:
    handle = args[0]
    in_turn = type(handle).__name__ == "Handle"
    handle._callback = scheduled(handle._callback, handle._args, in_turn) or handle._callback
    if handle._source_traceback:
        del handle._source_traceback[-1]


def _entering(args: Args, kwargs: Kwargs) -> tuple[int, Mark | None]:
    loop_turns.entering(args[0], _loops.of(args[0]).number)
    outer = looping.loop, looping.entered
    looping.loop, looping.entered = _loops.of(args[0]).number, current().mark()
    return outer


def _left(args: Args, outcome: object, outer: tuple[int, Mark | None] | None) -> None:
    looping.loop, looping.entered = outer or (0, None)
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
    observe(asyncio.Handle, "__init__", after=_handle_made)
    _observe_running(asyncio.BaseEventLoop)
    _observe_unknown_loops(asyncio)
    messages.observe_event(asyncio.Event)
    messages.observe_queue(asyncio.Queue, "put_nowait", "get_nowait")
    messages.observe_barrier(asyncio.Barrier, "_block")
    observe(asyncio.Lock, "__init__", after=locks.lock_made)
    observe(asyncio.Lock, "acquire", locks.asking, locks.lock_taken)
    observe(asyncio.Lock, "release", after=locks.lock_released)
    locks.observe_condition(asyncio.Condition, lambda condition: locks.locks.get(condition._lock))
    observe(asyncio.Semaphore, "__init__", after=locks.semaphore_made)
    observe(asyncio.Semaphore, "acquire", locks.asking, locks.semaphore_taken)
    observe(asyncio.Semaphore, "release", locks.semaphore_releasing)


def _observe_unknown_loops(asyncio: Any) -> None:
    def running(args: Args, kwargs: Kwargs) -> None:
        loop = args[0] if args else None
        if loop is not None and not isinstance(loop, asyncio.BaseEventLoop) and _loops.get(loop) is None:
            log.blind_spot(f"tasks on an unknown event loop, {type(loop).__qualname__}", lossy=True)

    observe(asyncio.events, "_set_running_loop", running)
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
