"""multiprocessing's processes, pipes and queues."""

import _socket
import stat
import sys
import zlib
from collections import deque
from typing import Any

from agentsan.instrument.children import links, process_pools
from agentsan.instrument.children.links import link
from agentsan.instrument.log import running
from agentsan.instrument.order import collectors
from agentsan.instrument.patching import Args, Attached, Kwargs, guarded, observe
from agentsan.instrument.sites import here, name_of
from agentsan.instrument.strands import Strand, current
from agentsan.model.events import How, Kind
from agentsan.model.unpatched import os

_TOKEN = "agentsan"
_channels: Attached[list[int]] = Attached(list)


def _starting(args: Args, kwargs: Kwargs) -> None:
    """`_config` reaches the child by every start method, even through the fork server."""
    process = args[0]
    process._config[_TOKEN] = token = links.new_token()
    name = name_of(getattr(process, "_target", None)) or (name_of(type(process).run) and type(process).__name__)
    link(How.FORK, token, here(), name)


def _beginning(args: Args, kwargs: Kwargs) -> None:
    if (token := args[0]._config.pop(_TOKEN, None)) is not None:
        before = current()
        links.become(Kind.PROCESS, token).join(before.mark() if before.id else None)


def observe_process(module: Any) -> None:
    observe(module.BaseProcess, "start", _starting)
    observe(module.BaseProcess, "_bootstrap", _beginning)


def _message(connection: Any, data: Any) -> str:
    """Messages are told apart by their content. Of several that are alike, the first sent is the first taken."""
    if not (known := _channels.of(connection)) and not connection.closed:
        known.append(_channel(connection.fileno()))
    return f"message:{sum(known[:1])}:{zlib.crc32(data):08x}"


def _channel(descriptor: int) -> int:
    """A number that both ends can find out: a pipe's inode, or the process that called a manager."""
    if stat.S_ISFIFO((status := os.fstat(descriptor)).st_mode):
        return status.st_ino
    if not stat.S_ISSOCK(status.st_mode) or sys.platform != "linux":
        return 0
    end = _socket.socket(fileno=descriptor)
    try:
        end.setblocking(True)  # As a connection always is; a default timeout would have changed that.
        is_named = end.family == _socket.AF_UNIX and (end.getsockname() or end.getpeername())
        if not is_named:
            return 0
        caller = end.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED) if end.getsockname() else os.getpid()
        return int(caller)
    finally:
        end.detach()


def _received(args: Args, data: Any, note: object) -> None:
    """An executor wakes its collector with empty messages, which may come between a result and its handling."""
    if data is not None and (data.tell() or not collectors.is_collecting()):
        collectors.receiving()
        link(How.TAKE, _message(args[0], data.getvalue()))


def observe_connections(module: Any) -> None:
    observe(module.Connection, "_send_bytes", lambda args, kwargs: link(How.POST, _message(args[0], args[1])))
    observe(module.Connection, "_recv_bytes", after=_received)


class _Outbox(deque[Any]):
    """A queue's items wait here for its feeder thread, which sends each on behalf of whoever put it."""

    def append(self, item: Any) -> None:
        super().append((item, guarded(lambda: Strand(Kind.RELAY, current().mark()))))

    def popleft(self) -> Any:
        item, strand = super().popleft()
        running.strand = strand or running.strand
        return item


def observe_queues(module: Any) -> None:
    def reset(args: Args, result: object, note: object) -> None:
        args[0]._buffer = _Outbox()

    def counter(queue: Any) -> str:
        return f"done:{process_pools.identity(queue)}"

    observe(module.Queue, "_reset", after=reset)
    observe(module.JoinableQueue, "task_done", lambda args, kwargs: link(How.SIGNAL, counter(args[0])))
    observe(module.JoinableQueue, "join", after=lambda args, result, note: link(How.HEAR, counter(args[0])))
    for queue in (module.Queue, module.SimpleQueue):
        observe(queue, "get", process_pools.between_jobs, process_pools.took)
