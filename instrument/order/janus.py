"""janus's queues, which have a side for threads and a side for tasks."""

from typing import Any

from agentsan.instrument.order.messages import channels
from agentsan.instrument.patching import Args, Kwargs, observe
from agentsan.instrument.strands import current


def _putting(args: Args, kwargs: Kwargs) -> None:
    channels.of(args[0]).put(args[1])


def _got(args: Args, item: object, note: object) -> None:
    channel = channels.of(args[0])
    channel.is_stack = type(args[0]).__name__ == "LifoQueue"
    current().join(channel.take(item))


def _finishing(args: Args, kwargs: Kwargs) -> None:
    channels.of(args[0]._parent).finished.add(current().mark())


def _drained(args: Args, result: object, note: object) -> None:
    current().join(channels.of(args[0]._parent).finished.mark())


def observe_queues(janus: Any) -> None:
    """Another package may have this name, and then has none of these classes."""
    if hasattr(janus, "_SyncQueueProxy"):
        for kind in (janus.Queue, janus.PriorityQueue, janus.LifoQueue):
            observe(kind, "_put", _putting)
            observe(kind, "_get", after=_got)
        for side in (janus._SyncQueueProxy, janus._AsyncQueueProxy):
            observe(side, "task_done", _finishing)
            observe(side, "join", after=_drained)
