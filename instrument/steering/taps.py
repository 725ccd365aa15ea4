"""Finds each point at which a strand can be held, and holds it for as long as the guides say.

A thread waits where it is. A task waits between two of its steps, while its loop runs on: stopping it anywhere else
would either stall its neighbours, or let them in where no real schedule can.
"""

import contextvars
import functools
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from agentsan.instrument.imports import when_imported
from agentsan.instrument.log import log, muted, new_guard, own_work
from agentsan.instrument.order import boundary, thread_locks
from agentsan.instrument.order.callbacks import Callback
from agentsan.instrument.patching import Args, Function, Kwargs, guarded, hide_frame, observe, observed
from agentsan.instrument.sites import NOWHERE, Site, here
from agentsan.instrument.steering.points import Gate, Points
from agentsan.instrument.strands import Hold, Strand, current
from agentsan.model.events import How, Tag, Trait
from agentsan.model.resources import basename

POLL_SECONDS = 0.002
#: Says whether the wait is over.
Wait = Callable[[], bool]
_sleep = time.sleep


class Guide:
    """Is told of each point. These defaults do nothing."""

    def wait_at(self, point: str, mid_step: bool) -> Wait | None:
        """With `mid_step`, a wait would stall an event loop, or cut a step in two."""
        return None

    def entered(self, strand: Strand, gate: Gate) -> None:
        """The strand's last event opened a scope."""

    def accessed(self, strand: Strand, gate: Gate, fields: Args) -> None:
        """The access has been logged, with these fields. As a rule it is about to be made."""

    def started(self, strand: Strand, gate: Gate, site: Site, name: str) -> None:
        """The strand is about to start another program."""

    def reaped(self, strand: Strand) -> None:
        """The strand has seen a program end."""

    def locked(self, strand: Strand, hold: Hold) -> None:
        """The strand has begun this critical section."""


class Taps:
    def __init__(self, points: Points, guides: Sequence[Guide]) -> None:
        self._points, self._guides = points, guides
        self._guard = new_guard()

    def install(self) -> None:
        observe(Strand, "__init__", after=lambda args, result, note: self._points.born(args[0]))
        observe(Strand, "take", self._taking)
        observe(boundary, "call", self._beginning)
        _replace(Strand, "record", self._record)
        _replace(Callback, "__call__", self._call_back)
        for lock in (thread_locks._StandIn, threading.Semaphore):
            observe(lock, "acquire", self._asking)
            observe(lock, "__enter__", self._asking)
        when_imported("fcntl", lambda fcntl: observe(fcntl, "flock", self._asking))
        when_imported("multiprocessing.synchronize", self._tap_process_locks)
        when_imported("asyncio", lambda asyncio: self._tap_loop(asyncio.BaseEventLoop, asyncio.Lock, asyncio.Semaphore))
        when_imported("uvloop", lambda uvloop: self._tap_loop(uvloop.Loop))
        when_imported("anyio._backends._asyncio", lambda anyio: self._tap_locks(anyio.Lock, anyio.Semaphore))

    def _tap_loop(self, loop: type, *locks: type) -> None:
        _replace(loop, "call_soon", self._call_soon)
        self._tap_locks(*locks)

    def _tap_process_locks(self, module: Any) -> None:
        observe(module.SemLock, "__enter__", self._asking)
        observe(module.SemLock, "_make_methods", after=lambda args, *_: observe_acquire(args[0]))

        def observe_acquire(lock: Any) -> None:
            lock.acquire = observed(lock.acquire, self._asking)

    def _tap_locks(self, *locks: Any) -> None:
        for lock in locks:
            lock.acquire = self._acquiring(lock.acquire)

    def _acquiring(self, acquire: Function) -> Function:
        """A task may also wait for a lock that is free, as it would have to if its rival had come just before."""

        @functools.wraps(acquire)
        async def method(*args: Any, **kwargs: Any) -> Any:
            try:
                over = guarded(self._asking_in_task)
                while over is not None and not over():
                    await sys.modules["asyncio"].sleep(POLL_SECONDS)
                return await acquire(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return method

    def _asking_in_task(self) -> Wait | None:
        strand = current()
        gate = self._points.at(strand, here(), "lock")
        self._points.track(strand).asked = gate._replace(marks=-1)  # Never quiet: it is only for a rival's lock.
        return self._wait_at(gate, mid_step=True)

    def _wait_at(self, gate: Gate, mid_step: bool) -> Wait | None:
        waits = [wait for guide in self._guides if (wait := guide.wait_at(gate.point, mid_step))]
        return (lambda: all(wait() for wait in waits)) if waits else None

    def _stand(self, strand: Strand, gate: Gate) -> Gate:
        if (over := self._wait_at(gate, mid_step=bool(strand.loop))) is not None:
            with own_work():
                while not over():
                    _sleep(POLL_SECONDS)
        return gate

    def _beginning(self, args: Args, kwargs: Kwargs) -> None:
        if not (strand := current()).loop:
            self._points.track(strand).steps[0] = self._stand(strand, self._points.at(strand, NOWHERE, "begin"))

    def _asking(self, args: Args, kwargs: Kwargs) -> None:
        strand = current()
        gate, track = self._stand(strand, self._points.at(strand, here(), "lock")), self._points.track(strand)
        track.asked = track.step if strand.loop else gate

    def _taking(self, args: Args, kwargs: Kwargs) -> None:
        for guide in self._guides:
            guide.locked(*args)
        self._points.track(args[0]).asked = None

    def _record(self, record: Function, strand: Strand, tag: str, *fields: Any) -> None:
        if tag == Tag.LINK:
            self._link(record, strand, fields)
            return
        if tag not in (Tag.ACCESS, Tag.ENTER):
            record(strand, tag, *fields)
            return
        site, sort, name, traits = fields[:4]
        if tag == Tag.ACCESS and traits & Trait.RELATIVE:  # Where it leads may be the very thing that is raced for.
            name = basename(name)
        gate = self._stand(strand, self._points.at(strand, site, f"{sort} {name}"))
        with self._guard:  # The guides hear of accesses in the order of the trace.
            record(strand, tag, *fields)
            for guide in self._guides:
                if tag == Tag.ENTER:
                    guide.entered(strand, gate)
                else:
                    guide.accessed(strand, gate, fields)

    def _link(self, record: Function, strand: Strand, fields: Args) -> None:
        """What another program does cannot be paused, but its start can."""
        site, how, key, _, _, name = fields[:6]
        gate = self._stand(strand, self._points.at(strand, site, how)) if how in (How.FORK, How.QUEUE) else None
        with self._guard:
            record(strand, Tag.LINK, *fields)
            if gate is not None:
                self._points.asked_for(key, gate.point)
            elif how == How.BEGIN:
                self._points.begun(strand, key)
            for guide in self._guides:
                if gate is not None and how == How.FORK:
                    guide.started(strand, gate, site, name)
                elif how == How.REAP:
                    guide.reaped(strand)

    def _call_soon(self, call_soon: Function, loop: Any, *args: Any, **kwargs: Any) -> Any:
        held = guarded(self._hold_step, args) if args else None
        if held is None:
            return call_soon(loop, *args, **kwargs)
        step, over = held
        return _when(loop, over, functools.partial(call_soon, loop, step, *args[1:], **kwargs))

    def _hold_step(self, args: Args) -> tuple[Callback | None, Wait] | None:
        from agentsan.instrument.order import loops, tasks

        if (task := loops._task_behind(args[0])) is None:
            return None
        strand = tasks.strand_of(task)
        self._points.track(strand).task = task
        gate = self._points.step(strand, task.get_coro())
        if gate is None or (over := self._wait_at(gate, mid_step=False)) is None:
            return None
        cancellations = task.cancelling()
        # What woke the task is recorded now, so the wait adds no order and takes none away.
        return loops.scheduled(args[0], args[1:], True), lambda: task.cancelling() > cancellations or over()

    def _call_back(self, call: Function, callback: Callback, *args: Any) -> Any:
        """A function of the user's that the loop calls directly is one step, and waits as a task's step does."""
        _, strand, task, _ = callback._parts
        if task is None and strand.name and log.on and self._points.track(strand).step is None:
            gate = self._points.step(strand, None)
            if gate is not None and (over := self._wait_at(gate, mid_step=False)) is not None:
                import asyncio

                again = functools.partial(callback, *args)
                loop, context = asyncio.get_running_loop(), contextvars.copy_context()
                return _when(loop, over, lambda: loop.call_soon(again, context=context))
        track = self._points.track(strand)
        gate = track.step
        try:
            return call(callback, *args)
        finally:
            if gate is not None:
                track.steps[strand.step] = gate


def _when(loop: Any, over: Wait, proceed: Callable[[], object]) -> object:
    with muted():
        return proceed() if over() else loop.call_later(POLL_SECONDS, _when, loop, over, proceed)


def _replace(owner: type, name: str, around: Function) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        try:
            return around(original, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            hide_frame(error)
            raise
        finally:
            del args, kwargs

    setattr(owner, name, method)
