"""`concurrent.futures.Future`. Seeing that one is done is what joins its producer."""

import functools
from collections.abc import Callable, Iterator
from threading import Event  # Bound now: gevent puts a class in its place that cannot be patched.
from types import FrameType, FunctionType
from typing import Any
from weakref import ref

from agentsan.instrument import delays, moments
from agentsan.instrument.order import cancels, collectors, rosters
from agentsan.instrument.order.jobs import as_strand
from agentsan.instrument.order.outcomes import MARK, SEEN_BY, STRAND
from agentsan.instrument.order.pools import job_of
from agentsan.instrument.patching import Args, Kwargs, caller, closure_of, guarded, hide_frame, observe
from agentsan.instrument.sites import Role, here, name_of, program_frame, role_of
from agentsan.instrument.strands import CALLBACK, Strand, current
from agentsan.model.moments import By, Moment

_LAST_CALLBACK = "_agentsan_last_callback"
_CANCELLED = "_agentsan_cancelled"
_TIMED_OUT = "_agentsan_timed_out"
_AWAITED = "_agentsan_awaited"


def _finishing(args: Args, kwargs: Kwargs) -> None:
    args[0].__dict__.setdefault(MARK, current().mark())


def _seen(future: Any) -> None:
    if future._state == "FINISHED" and (state := future.__dict__).get(SEEN_BY) != (strand := current()).key:
        state[SEEN_BY] = strand.key  # A framework's loop asks after each of its futures again and again.
        strand.join(state.get(MARK))
        if _TIMED_OUT in state:
            _collect(future, _TIMED_OUT)


def _collect(future: Any, flag: str) -> None:
    """Whoever takes a job's outcome has not abandoned it. A done-callback only keeps the books."""
    if current().kind is not CALLBACK and (job := vars(future).pop(flag, None)):
        moments.note(Moment.COLLECTED, job)


def _asking(args: Args, kwargs: Kwargs) -> None:
    if args[0]._state != "FINISHED":
        delays.blocking(args, kwargs)


def _returned(args: Args, result: object, note: object) -> None:
    _seen(args[0])
    if _CANCELLED in args[0].__dict__:
        _collect(args[0], _CANCELLED)


def _cancelling(args: Args, kwargs: Kwargs) -> bool:
    if args[0]._state == "FINISHED" and (job := job_of(args[0])) is not None:
        cancels.cancel_ended(job.strand, vars(args[0]).get(SEEN_BY, 0))
    # When one job of a `map` fails, it cancels the others only to drop those that have not begun.
    return args[0]._state in ("PENDING", "RUNNING") and not caller().startswith("concurrent.futures")


def _cancelled(args: Args, never_began: bool, asked: bool) -> None:
    if asked and _CANCELLED not in vars(args[0]) and (job := job_of(args[0])) is not None:
        args[0].__dict__[_CANCELLED] = job.strand.key
        cancels.cancel(job.strand, By.REQUEST, began=not never_began)


def _checked(args: Args, done: object, note: object) -> None:
    if done:
        _seen(args[0])


def _raised(args: Args, error: BaseException, note: object) -> None:
    if error is args[0]._exception:
        _returned(args, None, None)
    elif isinstance(error, TimeoutError):
        _give_up(args[0])


def _give_up(future: Any) -> None:
    if _TIMED_OUT not in vars(future) and (work := _work_of(future)) is not None:
        future.__dict__[_TIMED_OUT] = work.key
        cancels.give_up(work)


def _work_of(future: Any) -> Strand | None:
    """A pool's job, or the task that `run_coroutine_threadsafe` has chained to it."""
    if (job := job_of(future)) is not None:
        return job.strand
    for callback in tuple(future._done_callbacks):
        function = callback.args[1] if type(callback) is functools.partial and callback.func is _run_callback else None
        if type(function) is FunctionType and function.__qualname__ == "_chain_future.<locals>._call_check_cancel":
            return getattr(closure_of(function)["source"].cell_contents, STRAND, None)
    return None


def _made_waiter(args: Args, waiter: Any, note: object) -> None:
    """`wait` and `as_completed` sleep on the waiter's event. The latter must let go of what it has yielded."""
    waiter.event.__dict__[_AWAITED] = [ref(future) for future in args[0]]


def _slept(args: Args, woken: object, note: object) -> None:
    for awaited in () if woken else vars(args[0]).get(_AWAITED, ()):
        if (future := awaited()) is not None and future._state in ("PENDING", "RUNNING"):
            _give_up(future)


def _waited(args: Args, result: Any, note: object) -> None:
    for future in result.done:
        _seen(future)


def _passing(future: Any) -> Any:
    guarded(_seen, future)
    return future


def _keeps_books(frame: FrameType) -> bool:
    """A library adds callbacks to keep the books of its jobs, so the job's site saves a walk up a deep stack."""
    if frame.f_code.co_name == "_chain_future":  # By way of `wrap_future`, which the user may call from another line.
        asker = frame.f_back and frame.f_back.f_back
        return asker is not None and asker.f_code.co_name == "run_in_executor"
    return role_of(frame.f_globals) is Role.LIBRARY


def _as_callback(future: Any, function: Callable[[Any], object]) -> Callable[[Any], object]:
    """A done-callback is a strand of its own: which thread runs it is luck."""
    parent, job = current(), job_of(future) if _keeps_books(frame := program_frame()) else None
    if job is None and role_of(frame.f_globals) is Role.USER:
        moments.note(Moment.TRACKED)  # It may be entering a roster, which is later than any signal just sent.
    strand = Strand(CALLBACK, parent.fork(), name_of(function), job.strand.site if job else here())
    if job is not None:
        strand.entered = parent.entered
        strand.expect_to_relay()
    return functools.partial(_run_callback, strand, function)


def _call_back(strand: Strand, function: Callable[[Any], object], future: Any) -> object:
    try:
        return function(future)
    except BaseException as error:
        hide_frame(error)
        raise
    finally:
        del function, future


def _enter_callback(args: Args, kwargs: Kwargs) -> Strand:
    strand: Strand = args[0]
    state, job = args[2].__dict__, job_of(args[2])
    if (mark := state.get(MARK)) is not None:
        strand.join(mark)
        state[SEEN_BY] = strand.key
        # A library adds its callback as it submits the job, whose end then says as much as the callback's start.
        if strand.relays and job is not None and mark[1] == job.strand.id:
            strand.implied = len(strand.pending) == 2 and job.strand.started_from(strand.pending[0])
    strand.join(state.get(_LAST_CALLBACK))
    rosters.calling_back(args[1], strand, args[2], False)
    return strand


def _leave_callback(strand: Strand, args: Args) -> None:
    if strand.id or (strand.implied and not strand.is_blank()):
        args[2].__dict__[_LAST_CALLBACK] = mark = strand.mark()
        if (job := job_of(args[2])) is not None:
            job.pool.ended.add(mark)
        else:
            collectors.called_back(mark)


_run_callback = as_strand(_call_back, _enter_callback, _leave_callback)


def observe_futures(module: Any) -> None:
    future = module.Future
    observe(future, "set_result", _finishing)
    observe(future, "set_exception", _finishing)
    observe(future, "result", _asking, after=_returned, failed=_raised)
    observe(future, "exception", after=_returned, failed=_raised)
    observe(future, "cancel", _cancelling, _cancelled)
    observe(future, "done", after=_checked)
    add_done_callback, finished = future.add_done_callback, module._yield_finished_futures

    def add(self: Any, fn: Any) -> None:
        try:
            add_done_callback(self, guarded(_as_callback, self, fn) or fn)
        except BaseException as error:
            hide_frame(error)
            raise

    def yield_finished(*args: Any, **kwargs: Any) -> Iterator[Any]:
        return map(_passing, finished(*args, **kwargs))

    future.add_done_callback = functools.wraps(add_done_callback)(add)
    # `wait` and `as_completed` are often imported by name before we come, so hook what they call.
    observe(module.DoneAndNotDoneFutures, "__new__", after=_waited)
    observe(module, "_create_and_install_waiters", after=_made_waiter)
    observe(Event, "wait", after=_slept)
    module._yield_finished_futures = yield_finished
