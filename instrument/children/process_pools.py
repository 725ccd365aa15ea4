"""Process pools. Each job is a strand, so that sharing a worker, or the thread that takes results, orders nothing."""

import _thread
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from agentsan.instrument.children import links
from agentsan.instrument.children.links import link
from agentsan.instrument.log import log, running
from agentsan.instrument.order import collectors
from agentsan.instrument.patching import Args, Kwargs, caller, guarded, observe, observed
from agentsan.instrument.sites import here, name_of
from agentsan.instrument.strands import Mark, Strand, current
from agentsan.model.events import How, Kind
from agentsan.model.unpatched import os

_LOKY = ("joblib.externals.loky.process_executor", "loky.process_executor")
_WORKERS = ("concurrent.futures.process", "multiprocessing.pool", *_LOKY)


class _Duty(_thread._local):
    """What this thread does for a pool."""

    submitting: tuple[Any, str] | None = None  # The pool, and the name of the function.
    own: Strand | None = None  # A worker's own strand, while it runs another.
    prepared: Mark | None = None  # What a worker did before its first job.


_duty = _Duty()


def identity(queue: Any) -> int:
    return os.fstat(queue._reader.fileno()).st_ino


def _job(queue: Any, number: int) -> str:
    return f"job:{identity(queue)}:{number}"


# In the process that submits.


def _submitting(args: Args, kwargs: Kwargs) -> None:
    _duty.submitting = args[0], name_of(_function(args[1])) if len(args) > 1 else ""


def _function(work: object) -> object:
    """An executor's `map` wraps the function, to run it on a chunk."""
    if type(work) is partial and type(work.func) is FunctionType and work.func.__module__ in _WORKERS and work.args:
        return work.args[0]
    return work


def _submitted(args: Args, result: object, note: object) -> None:
    _duty.submitting = None


def _item_made(args: Args, result: object, note: object) -> None:
    if _duty.submitting is not None:
        pool, name = _duty.submitting
        how = How.QUEUE if pool._max_workers == 1 else How.FORK
        link(how, _job(pool._call_queue, pool._queue_count), here(), name)


def _result_made(args: Args, result: object, note: object) -> None:
    if _duty.submitting is not None and hasattr(args[1]._inqueue, "_reader"):  # A thread pool has no pipe.
        how = How.QUEUE if args[1]._processes == 1 else How.FORK
        link(how, _job(args[1]._inqueue, args[0]._job), here(), _duty.submitting[1])


def _generating(generate: Callable[..., Any]) -> Callable[..., Any]:
    """`imap` draws on its argument in a thread of the pool's. Whatever that does comes before the item's job."""

    def passing(pool: Any, task: Any) -> Any:
        guarded(lambda: link(How.SIGNAL, _job(pool._inqueue, task[0])))
        return task

    def tasks(pool: Any, *args: Any) -> Any:
        lazy = hasattr(pool._inqueue, "_reader") and not hasattr(args[2], "__len__") and _is_imap(pool, args[0])
        return map(lambda task: passing(pool, task), generate(pool, *args)) if lazy else generate(pool, *args)  # noqa: C417

    return tasks


def _is_imap(pool: Any, job: int) -> bool:
    return hasattr(pool._cache.get(job), "next")


# In a worker.


def between_jobs(args: Args, kwargs: Kwargs) -> bool:
    if caller() not in _WORKERS or collectors.is_collecting():
        return False
    if _duty.own is None:
        _duty.own = worker = current()
        # The worker follows whoever happened to start it, so a job follows the worker only if that can matter.
        _duty.prepared = worker.mark() if log.reached_out else None
    elif (job := current()) is not _duty.own:
        job.end()
    running.strand = _duty.own
    return True


def took(args: Args, item: Any, is_worker: bool) -> None:
    if is_worker and item is not None:
        key = _job(args[0], item[0] if isinstance(item, tuple) else item.work_id)
        links.become(Kind.JOB, key).join(_duty.prepared)
        link(How.HEAR, key)


def forked() -> None:
    vars(_duty).clear()
    collectors.forked()


def observe_executor(module: Any) -> None:
    observe(module.ProcessPoolExecutor, "submit", _submitting, _submitted, _submitted)
    observe(module._WorkItem, "__init__", after=_item_made)
    observe(module._ExecutorManagerThread, "run", collectors.starting, collectors.stopped, collectors.stopped)


def observe_pool(module: Any) -> None:
    pool = module.Pool
    for name in ("apply_async", "_map_async", "imap", "imap_unordered"):
        observe(pool, name, _submitting, _submitted, _submitted)
    observe(module.ApplyResult, "__init__", after=_result_made)
    observe(module.IMapIterator, "__init__", after=_result_made)
    pool._guarded_task_generation = _generating(pool._guarded_task_generation)


def observe_joblib_pool(module: Any) -> None:
    """Its queues make their own `get`."""

    def made(args: Args, result: object, note: object) -> None:
        inbox = args[0]
        inbox.get = observed(inbox.get, between_jobs, lambda args, item, is_worker: took((inbox,), item, is_worker))

    observe(module.CustomizablePicklingQueue, "_make_methods", after=made)
