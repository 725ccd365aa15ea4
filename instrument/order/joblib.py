"""joblib's `Parallel` polls a flag for each result, and submits each further job from the callback of an ended one."""

from typing import Any

from agentsan.instrument.order.jobs import as_strand
from agentsan.instrument.patching import Args, Attached, Kwargs, observe
from agentsan.instrument.relays import Relay
from agentsan.instrument.strands import UNORDERED, Strand, current
from agentsan.model.events import Kind

_news = Attached(Relay)


def _telling(args: Args, kwargs: Kwargs) -> None:
    _news.of(args[0]).add(current().mark())


def _hearing(args: Args, kwargs: Kwargs) -> None:
    current().join(_news.of(args[0]).mark())


def _looked(args: Args, found: bool, note: object) -> None:
    """The last look for a job finds none, and runs the rest of the generator."""
    if not found:
        _telling(args, {})


def _dispatcher(args: Args, kwargs: Kwargs) -> Strand:
    """It follows the earlier dispatches, and not the job that happened to make room."""
    return Strand(Kind.CALLBACK, _news.of(args[0]).mark() or UNORDERED)


def observe_parallel(module: Any) -> None:
    batch, parallel = module.BatchCompletionCallBack, module.Parallel
    if hasattr(batch, "_register_outcome"):  # From 1.3. Before, it waited for the job itself.
        observe(batch, "_register_outcome", _telling)
        observe(batch, "_return_or_raise", _hearing)
        observe(parallel, "_terminate_and_reset", _hearing)
    observe(parallel, "_dispatch", _telling)
    observe(parallel, "dispatch_one_batch", after=_looked)
    parallel.dispatch_next = as_strand(parallel.dispatch_next, _dispatcher, lambda strand, args: None)
