"""`multiprocessing.pool` within one process: the jobs of a `ThreadPool`, and the results of any pool."""

import threading
from types import FunctionType
from typing import Any

from agentsan.instrument.order import collectors
from agentsan.instrument.order.pools import JobQueue
from agentsan.instrument.patching import Args, Attached, guarded, observe
from agentsan.instrument.relays import Relay
from agentsan.instrument.sites import name_of
from agentsan.instrument.strands import Mark, Strand, current
from agentsan.model.events import Kind


class _Worker(threading.local):
    prepared: Mark | None = None  # What the pool's initializer did.


_worker = _Worker()
_results = Attached(Relay)


class _Inbox(JobQueue):
    has_one_worker = False

    def _name(self, item: Any) -> str:
        """`map` and `starmap` wrap the function, to run it on a chunk."""
        function = item[2]
        is_chunk = type(function) is FunctionType and function.__module__ == "multiprocessing.pool"
        return name_of(item[3][0][0] if is_chunk and function.__name__.endswith("mapstar") else function)

    def _rest(self) -> None:
        if (strand := current()).kind is Kind.THREAD and strand.last != strand.id:
            _worker.prepared = strand.mark()
        super()._rest()

    def _become(self, item: Any, strand: Strand, submitted: int) -> None:
        strand.join(current().mark() if self.has_one_worker else _worker.prepared)
        super()._become(item, strand, submitted)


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


def observe_pools(module: Any) -> None:
    observe(module.ThreadPool, "_setup_queues", after=_queues_made)
    observe(module.ThreadPool, "__init__", after=_made)
    observe(module.Pool, "_handle_results", collectors.starting, collectors.stopped, collectors.stopped)
    module.Pool._handle_results = staticmethod(module.Pool._handle_results)
    observe(module.MapResult, "_set", collectors.chunk_done)
    for iterator in (module.IMapIterator, module.IMapUnorderedIterator):
        observe(iterator, "_set", lambda args, kwargs: _results.of(args[0]).add(current().mark()))
    for name in ("next", "__next__"):
        observe(module.IMapIterator, name, after=lambda args, item, note: current().join(_results.of(args[0]).mark()))
