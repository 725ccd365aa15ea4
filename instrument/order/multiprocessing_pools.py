"""`multiprocessing.pool` within one process: the jobs of a `ThreadPool`, and the results of any pool."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any
from weakref import ref

from agentsan.instrument.log import log, running
from agentsan.instrument.order import collectors
from agentsan.instrument.order.pools import Job, JobQueue, Pool, line_up
from agentsan.instrument.patching import Args, Attached, guarded, observe
from agentsan.instrument.relays import Relay
from agentsan.instrument.sites import here, name_of
from agentsan.instrument.strands import Hold, Mark, Strand, current
from agentsan.model.events import Kind


class _Duty(threading.local):
    prepared: Mark | None = None  # What the pool's initializer did.
    batch: Job | None = None  # The one whose jobs it hands out, or as a lone worker runs.


_duty = _Duty()
_results, _exhausted = Attached(Relay), Attached(Relay)


class _Pool(Pool):
    @property
    def open(self) -> bool:
        return self.executor() is not None


class _Inbox(JobQueue):
    def __init__(self) -> None:
        super().__init__(0, function_at=2)
        self._batches: dict[Strand, Job] = {}  # For the jobs that wait for a lone worker.

    def _strand_for(self, item: Any) -> Strand:
        if item is None:
            return super()._strand_for(item)
        parent = current()
        strand = Strand(Kind.JOB, parent.fork(), name_of(_function(item[2], item[3])), parent.site).start()
        if (batch := _duty.batch) is not None and batch.pool.lone_worker:
            self._batches[strand] = batch
        return strand

    def _rest(self) -> None:
        if (strand := current()).kind is Kind.THREAD and strand.last != strand.id:
            _duty.prepared = strand.mark()
        batch, _duty.batch = _duty.batch, None
        if batch is not None and batch.turn is not None:
            strand.release(batch.turn)
        super()._rest()
        if batch is not None:
            strand.queued = None
            batch.end, batch.follows = strand.mark(), None

    def _become(self, item: Any, strand: Strand, submitted: int) -> None:
        strand.join(_duty.prepared)
        if (batch := self._batches.pop(strand, None)) is not None:
            strand.join(_last_end(batch))
            _duty.batch, batch.turn = batch, Hold(batch.pool.lone_worker, strand)
            strand.take(batch.turn)
        super()._become(item, strand, submitted)


def _last_end(batch: Job) -> Mark | None:
    """That of the batch's latest job, or else of the last job that was submitted before it."""
    while batch.end is None and batch.follows is not None:
        batch = batch.follows
    return batch.end


def _function(work: object, args: Any) -> object:
    """`map` and `starmap` wrap the function, to run it on a chunk."""
    is_the_pools = type(work) is FunctionType and work.__module__ == "multiprocessing.pool"
    return args[0][0] if is_the_pools and getattr(work, "__name__", "").endswith("mapstar") else work


class _Submissions:
    """Stands before the queue to the thread that hands out jobs, which then acts for whoever submitted each batch."""

    def __init__(self, batches: Any, pool: Pool, has_threads: bool, is_lone: bool) -> None:
        self._batches, self._pool, self._has_threads, self._is_lone = batches, pool, has_threads, is_lone

    def put(self, item: Any) -> None:
        # A job in another process is linked to its submitter already. Only `imap` has more to do here.
        if item and (self._has_threads or item[1]) and (batch := guarded(self._batch)):
            item = _drawn_for(batch, item[0]), item[1] and partial(_set_length, batch, item[1])
        self._batches.put(item)

    def _batch(self) -> Job:
        parent = current().start()
        batch = Job(log.next_id(), Strand(Kind.CALLBACK, parent.mark(), "", here()), self._pool)
        if self._has_threads and self._is_lone:
            line_up(batch, parent)
        return batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batches, name)


@contextmanager
def _acting_for(batch: Job) -> Iterator[None]:
    own, running.strand, _duty.batch = running.strand, batch.strand, batch
    try:
        yield
    finally:
        running.strand, _duty.batch = own, None
        guarded(lambda: current().join(batch.strand.mark()))


def _drawn_for(batch: Job, jobs: Iterable[object]) -> Iterator[object]:
    """The batch's strand stays current between jobs too, which is when they are handed out."""
    with _acting_for(batch):
        yield from jobs


def _set_length(batch: Job, set_length: Any, length: int) -> None:
    """The thread's own strand comes after every submitter, so it must not be the one to end the results."""
    with _acting_for(batch):
        guarded(lambda: _exhausted.of(set_length.__self__).add(current().mark()))
        set_length(length)


def _queues_made(args: Args, result: object, note: object) -> None:
    pool, take = args[0], args[0]._quick_get

    def take_a_result() -> Any:
        guarded(collectors.receiving)
        return take()

    pool._inqueue = _Inbox()
    pool._quick_put, pool._quick_get = pool._inqueue.put, take_a_result


def _made(args: Args, result: object, note: object) -> None:
    pool, has_threads = _Pool(), type(args[0]._inqueue) is _Inbox
    pool.executor = ref(args[0])
    args[0]._taskqueue = _Submissions(args[0]._taskqueue, pool, has_threads, args[0]._processes == 1)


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
    observe(module.Pool, "__init__", after=_made)
    observe(module.Pool, "_handle_results", collectors.starting, collectors.stopped, collectors.stopped)
    module.Pool._handle_results = staticmethod(module.Pool._handle_results)
    observe(module.MapResult, "_set", collectors.chunk_done)
    for iterator in (module.IMapIterator, module.IMapUnorderedIterator):
        observe(iterator, "_set", lambda args, kwargs: _results.of(args[0]).add(current().mark()))
    for name in ("next", "__next__"):
        observe(module.IMapIterator, name, after=_got_a_result, failed=_got_none)
