"""Thread pools. Each job is a strand, so that reusing a worker orders nothing."""

import queue
import threading
from typing import Any
from weakref import ref

from agentsan.instrument import delays
from agentsan.instrument.log import log, running
from agentsan.instrument.order.jobs import as_strand
from agentsan.instrument.patching import Args, Attached, Kwargs, argument, guarded, observe, unobserved
from agentsan.instrument.relays import Relay
from agentsan.instrument.sites import Site, here, name_of
from agentsan.instrument.strands import Hold, Mark, Strand, current
from agentsan.model.events import Kind

_JOB = "_agentsan_job"


class Pool:
    def __init__(self) -> None:
        self.ended = Relay()
        self.lone_worker = ""  # The name of the lock that a pool of one amounts to.
        self.executor: Any = None

    @property
    def open(self) -> bool:
        executor = self.executor()
        return executor is not None and not executor._shutdown


class Job:
    __slots__ = ("end", "follows", "number", "pool", "strand", "submitted", "turn")

    def __init__(self, number: int, strand: Strand, pool: Pool) -> None:
        self.number, self.strand, self.pool = number, strand, pool
        self.submitted = log.now()
        self.follows: Job | None = None
        self.turn: Hold | None = None
        self.end: Mark | None = None

    def __lt__(self, other: "Job") -> bool:
        return self.number < other.number


_pools = Attached(Pool)
_jobs: Attached[list[Job]] = Attached(list)
_awaited_at_exit = Relay()


class _Submitting(threading.local):
    job: Job | None = None
    site: Site | None = None


_submitting = _Submitting()


def job_of(future: object) -> Job | None:
    """The job that is to finish this future."""
    jobs = _jobs.get(future)
    return jobs[0] if jobs else None


def site_of_worker() -> Site | None:
    """A pool starts a worker while it takes a job, whose site saves a second walk up the same stack."""
    return _submitting.site


def _submit(args: Args, kwargs: Kwargs) -> None:
    executor, parent = args[0], current().start()
    pool = _pools.of(executor)
    strand = Strand(Kind.JOB, parent.mark(), name_of(args[1]) if len(args) > 1 else "", here(ours=2))
    _submitting.site = strand.site
    job = _submitting.job = Job(log.next_id(), strand.start(), pool)
    if executor._max_workers == 1:
        pool.executor = ref(executor)
        line_up(job, parent)


def line_up(job: Job, parent: Strand) -> None:
    """Jobs of a lone worker exclude each other always, but are ordered only if their submissions were."""
    pool = job.pool
    pool.lone_worker = pool.lone_worker or f"pool#{job.number}"
    known = {one: last for one, last in (parent.queued or {}).items() if one.open}
    job.follows, parent.queued = known.get(pool), known | {pool: job}


def _item_made(args: Args, result: object, note: object) -> None:
    job, _submitting.job = _submitting.job, None
    if job is not None:
        setattr(args[0], _JOB, job)
        _jobs.of(args[0].future).append(job)


def _enter(args: Args, kwargs: Kwargs) -> Strand | None:
    job: Job | None = getattr(args[0], _JOB, None)
    if job is None:
        return None
    worker = current()
    delays.queued(job.strand, job.submitted)
    if worker.last != worker.id:  # It ran the pool's initializer.
        job.strand.join(worker.mark())
    if job.pool.lone_worker:
        job.strand.join(job.follows.end if job.follows else None)
        job.follows, job.turn = None, Hold(job.pool.lone_worker, job.strand)
        job.strand.take(job.turn)
    return job.strand


def _leave(strand: Strand, args: Args) -> None:
    job: Job = getattr(args[0], _JOB)
    if job.turn is not None:
        strand.release(job.turn)
    strand.end()
    strand.queued = None
    job.end = strand.mark()
    job.pool.ended.add(job.end)
    _awaited_at_exit.add(job.end)


def _shutting_down(args: Args, kwargs: Kwargs) -> bool:
    return bool(argument(args, kwargs, 1, "wait", True))


def _shut_down(args: Args, result: object, waited: bool) -> None:
    if waited:
        current().join(_pools.of(args[0]).ended.mark())


def observe_thread_pool(module: Any) -> None:
    twins: dict[type, type] = {kind: unobserved(kind) for kind in (threading.Semaphore, threading.Condition)}

    def made(args: Args, result: object, note: object) -> None:
        """Neither the count of idle workers nor their inbox orders anything, and each job passes through both."""
        idle = getattr(args[0], "_idle_semaphore", None)
        for part in (idle, getattr(idle, "_cond", None)):
            if part is not None and type(part) in twins:
                part.__class__ = twins[type(part)]
        if (built_in := vars(type(getattr(args[0], "_work_queue", None))).get("_twin_of")) is not None:
            args[0]._work_queue = built_in()

    observe(module.ThreadPoolExecutor, "__init__", after=made)
    observe(module.ThreadPoolExecutor, "submit", _submit)
    observe(module.ThreadPoolExecutor, "shutdown", _shutting_down, _shut_down)
    observe(module._WorkItem, "__init__", after=_item_made)
    module._WorkItem.run = as_strand(module._WorkItem.run, _enter, _leave)
    observe(threading, "_shutdown", after=lambda args, result, note: current().join(_awaited_at_exit.mark()))


class JobQueue(queue.Queue[Any]):
    """The inbox of a hand-made pool's workers. Taking an item turns the worker into that item's strand."""

    def __init__(self, maxsize: int, function_at: int) -> None:
        super().__init__(maxsize)
        self._function_at = function_at
        self._ended = Relay()

    def _put(self, item: Any) -> None:
        super()._put((item, guarded(self._strand_for, item), log.now()))

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        """Only workers wait here. Whoever empties the inbox, to stop the pool, runs none of the jobs."""
        if block:
            guarded(self._rest)
        item, strand, submitted = self._plain_get(block, timeout)
        if block and strand is not None:
            guarded(self._become, item, strand, submitted)
        return item

    def _strand_for(self, item: Any) -> Strand:
        return Strand(Kind.JOB, current().fork(), name_of(item and item[self._function_at]), here()).start()

    def _rest(self) -> None:
        if not (finished := current()).rested:
            finished.end()
            self._ended.add(finished.mark())

    def _become(self, item: Any, strand: Strand, submitted: int) -> None:
        if item is None:  # The worker leaves; whoever joins its thread has waited for all the jobs.
            strand.join(self._ended.mark())
        else:
            delays.queued(strand, submitted)
        running.strand = strand

    # The plain methods: a job's order comes from its strand's start.
    put = getattr(queue.Queue.put, "__wrapped__", queue.Queue.put)
    _plain_get = getattr(queue.Queue.get, "__wrapped__", queue.Queue.get)
