"""`multiprocessing.pool` within one process: the jobs of a `ThreadPool`, and the results of any pool."""

import threading
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from agentsan.instrument.log import running
from agentsan.instrument.order import collectors
from agentsan.instrument.order.pools import JobQueue
from agentsan.instrument.patching import Args, Attached, guarded, observe
from agentsan.instrument.relays import Relay
from agentsan.instrument.sites import here, name_of
from agentsan.instrument.strands import Mark, Strand, current
from agentsan.model.events import Kind


class _Worker(threading.local):
    prepared: Mark | None = None  # What the pool's initializer did.


_worker = _Worker()
_results, _exhausted = Attached(Relay), Attached(Relay)


class _Inbox(JobQueue):
    has_one_worker = False

    def _strand_for(self, item: Any) -> Strand:
        if item is None:
            return super()._strand_for(item)
        batch = current()
        return Strand(Kind.JOB, batch.fork(), name_of(_function(item[2], item[3])), batch.site).start()

    def _rest(self) -> None:
        if (strand := current()).kind is Kind.THREAD and strand.last != strand.id:
            _worker.prepared = strand.mark()
        super()._rest()

    def _become(self, item: Any, strand: Strand, submitted: int) -> None:
        strand.join(current().mark() if self.has_one_worker else _worker.prepared)
        super()._become(item, strand, submitted)


def _function(work: object, args: Any) -> object:
    """`map` and `starmap` wrap the function, to run it on a chunk."""
    is_the_pools = type(work) is FunctionType and work.__module__ == "multiprocessing.pool"
    return args[0][0] if is_the_pools and getattr(work, "__name__", "").endswith("mapstar") else work


class _Submissions:
    """Stands before the queue to the thread that hands out jobs, which then acts for whoever submitted each batch."""

    def __init__(self, batches: Any) -> None:
        self._batches = batches

    def put(self, item: Any) -> None:
        strand = item and guarded(lambda: Strand(Kind.CALLBACK, current().start().mark(), "", here()))
        self._batches.put((_drawn_as(strand, item[0]), item[1]) if strand else item)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batches, name)


def _drawn_as(strand: Strand, jobs: Iterable[object]) -> Iterator[object]:
    """The strand stays current between jobs too, which is when they are handed out."""
    own, running.strand = running.strand, strand
    try:
        yield from jobs
    finally:
        running.strand = own
        guarded(lambda: current().join(strand.mark()))


def _queues_made(args: Args, result: object, note: object) -> None:
    pool, take = args[0], args[0]._quick_get

    def take_a_result() -> Any:
        guarded(collectors.receiving)
        return take()

    pool._inqueue = _Inbox(0, function_at=2)
    pool._quick_put, pool._quick_get = pool._inqueue.put, take_a_result


def _made(args: Args, result: object, note: object) -> None:
    if type(inbox := args[0]._inqueue) is _Inbox:
        inbox.has_one_worker = args[0]._processes == 1
        args[0]._taskqueue = _Submissions(args[0]._taskqueue)


def _got_a_result(args: Args, result: object, note: object) -> None:
    current().join(_results.of(args[0]).mark())


def _got_none(args: Args, error: object, note: object) -> None:
    """The results end only after `imap`'s argument has. A job's error is a result like any other."""
    if type(error) is StopIteration:
        current().join(_exhausted.of(args[0]).mark())
    elif type(error).__module__ != "multiprocessing.context":  # Its `TimeoutError`.
        _got_a_result(args, error, note)


def observe_pools(module: Any) -> None:
    observe(module.ThreadPool, "_setup_queues", after=_queues_made)
    observe(module.ThreadPool, "__init__", after=_made)
    observe(module.Pool, "_handle_results", collectors.starting, collectors.stopped, collectors.stopped)
    module.Pool._handle_results = staticmethod(module.Pool._handle_results)
    observe(module.MapResult, "_set", collectors.chunk_done)
    for iterator in (module.IMapIterator, module.IMapUnorderedIterator):
        observe(iterator, "_set", lambda args, kwargs: _results.of(args[0]).add(current().mark()))
    observe(module.IMapIterator, "_set_length", lambda args, kwargs: _exhausted.of(args[0]).add(current().mark()))
    for name in ("next", "__next__"):
        observe(module.IMapIterator, name, after=_got_a_result, failed=_got_none)
