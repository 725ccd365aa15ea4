"""Starting threads, and waiting for them to end."""

import _thread
import atexit
import sys
import threading
from typing import Any

from agentsan.instrument import moments
from agentsan.instrument.log import running
from agentsan.instrument.order import cancels, messages, pools, thread_locks
from agentsan.instrument.order.jobs import as_strand
from agentsan.instrument.order.locks import client
from agentsan.instrument.patching import Args, Attached, Kwargs, caller, guarded, observe
from agentsan.instrument.relays import Relay
from agentsan.instrument.sites import Role, here, name_of
from agentsan.instrument.strands import Mark, Strand, active, current, expected
from agentsan.model.events import Kind
from agentsan.model.moments import Moment


class _Life:
    strand: Strand | None = None
    end: Mark | None = None
    given_up = inherits_context = False


_INHERITING = bool(getattr(sys.flags, "thread_inherit_context", False))  # The default without the GIL.

_lives = Attached(_Life)
_awaited_at_exit = Relay()


def _starting(args: Args, kwargs: Kwargs) -> None:
    thread, life = args[0], _lives.of(args[0])
    if life.strand is None:
        if (work := vars(thread).get("_target")) is None:
            work = vars(thread).get("function")  # A timer's.
        name = name_of(work) or (name_of(type(thread).run) and type(thread).__name__)
        site = pools.site_of_worker() if getattr(work, "__module__", "") == "concurrent.futures.thread" else None
        life.strand = Strand(Kind.THREAD, current().fork(), name, site or here())
        life.inherits_context = _INHERITING and thread._context is None


def _enter(args: Args, kwargs: Kwargs) -> Strand | None:
    if (life := _lives.of(args[0])).inherits_context:  # Or all of a worker's jobs would be in its starter's scope.
        args[0]._context.run(active.set, None)
    # It is current before it starts, so that its start is kept for the run that it is in.
    running.strand = strand = life.strand
    return strand and strand.start()


def _leave(strand: Strand, args: Args) -> None:
    last = current()  # A pool's worker ends as its last job.
    last.end()
    _lives.of(args[0]).end = last.mark()
    if not args[0].daemon:
        _awaited_at_exit.add(last.mark())


def _joined(args: Args, result: object, note: object) -> None:
    if (life := _lives.get(args[0])) is not None and life.end is not None:
        # With no time, a pool's idle worker is never taken for what its owner was waiting for.
        current().join((*life.end[:4], 0) if caller().startswith("concurrent.futures") else life.end)


def _waited(args: Args, result: object, note: object) -> None:
    life = _lives.get(args[0])
    if life is None or life.strand is None or life.end is not None:
        _joined(args, result, note)
    elif not life.given_up and moments.called_by_user():
        life.given_up = True
        cancels.give_up(life.strand)


def _shutting_down(args: Args, kwargs: Kwargs) -> None:
    moments.note(Moment.SHUTDOWN)
    # Exit handlers come next, the last registered first. Whatever those wait for, the program has waited for.
    atexit.register(guarded, moments.note, Moment.SHUTDOWN_OVER)


def _checked(args: Args, alive: object, note: object) -> None:
    if not alive:
        _joined(args, alive, note)


def _shut_down(args: Args, result: object, note: object) -> None:
    current().join(_awaited_at_exit.mark())


def _counted(args: Args, result: object, note: object) -> None:
    """Whoever joins all the threads that are listed relies on the others having ended."""
    if client() is Role.USER:
        _shut_down(args, result, note)


def _starting_bare(args: Args, kwargs: Kwargs) -> Strand:
    strand = Strand(Kind.THREAD, current().fork(), name_of(args[0]) if args else "", here())
    expected.guard.acquire()
    return strand


def _started_bare(args: Args, ident: object, strand: Strand | None) -> None:
    if strand is not None:
        if isinstance(ident, int):
            expected.strands[ident] = strand
        expected.guard.release()


def install() -> None:
    thread: Any = threading.Thread
    observe(thread, "start", _starting)
    thread._bootstrap_inner = as_strand(thread._bootstrap_inner, _enter, _leave)
    observe(thread, "join", after=_waited)
    observe(thread, "is_alive", after=_checked)
    observe(threading, "enumerate", after=_counted)
    observe(threading, "active_count", after=_counted)
    observe(threading, "_shutdown", _shutting_down, after=_shut_down)
    observe(_thread, "start_new_thread", _starting_bare, _started_bare, _started_bare)
    messages.observe_event(threading.Event)
    messages.observe_barrier(threading.Barrier, "_enter")
    thread_locks.install()
