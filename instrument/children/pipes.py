"""Bytes that pass between processes, through pipes, terminals and local sockets. A reader comes after the writer."""

import _io
import errno
import functools
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agentsan.instrument.children.launching import END_OF_FILE
from agentsan.instrument.children.links import family, link
from agentsan.instrument.imports import when_imported
from agentsan.instrument.log import pass_on, running
from agentsan.instrument.order.connections import is_waking_loop, peer_of
from agentsan.instrument.patching import Args, Attached, Kwargs, caller, observe, observed
from agentsan.instrument.resources import handles
from agentsan.instrument.resources.raw_files import attach, close, forward
from agentsan.instrument.sites import here
from agentsan.instrument.strands import Strand, current
from agentsan.model import unpatched
from agentsan.model.events import How, Kind

#: Their bytes are messages, which are matched one by one; or they only wake a loop.
_FRAMED = ("multiprocessing.", "subprocess", "asyncio.selector_events", "asyncio.unix_events")
_TERMINAL_MASTER, _TIOCGPTN = 0x502, 0x80045430  # Linux's /dev/ptmx, and the request for a terminal's number.
#: The keys of a socket, a stream or a pipe's transport that cannot be asked for them, as when it has closed.
_names: Attached[list[str]] = Attached(list)


def keys_of(descriptor: int) -> list[str]:
    """Both ends of a pipe have one inode. Those of a socket pair differ, and a child knows only its own."""
    try:
        status = unpatched.os.fstat(descriptor)
    except (OSError, TypeError, OverflowError) as error:
        pass_on(error)
        return []
    if stat.S_ISSOCK(status.st_mode):
        return [f"socket:[{inode}]" for inode in (status.st_ino, peer_of(status.st_ino)) if inode]
    if stat.S_ISCHR(status.st_mode) and status.st_rdev == _TERMINAL_MASTER and sys.platform == "linux":
        return _terminal_behind(descriptor)
    return [f"pipe:[{status.st_ino}]"] if stat.S_ISFIFO(status.st_mode) else []


def _terminal_behind(master: int) -> list[str]:
    import fcntl

    from agentsan.instrument.children.launcher import terminal_key

    with suppress(OSError):
        number = int.from_bytes(fcntl.ioctl(master, _TIOCGPTN, bytes(4)), sys.byteorder)
        return [terminal_key(f"/dev/pts/{number}")]
    return []


def _send(keys: list[str]) -> None:
    for key in keys:
        link(How.SEND, key, here())


def _receive(keys: list[str], data: object) -> None:
    if not keys or (reader := current()).reading is None:
        _link_receipt(keys, data)
        return
    running.strand = relay = Strand(Kind.RELAY, reader.reading.news)  # From a sender in this process, if any.
    try:
        _link_receipt(keys, data)
    finally:
        running.strand = reader
    reader.read(relay.mark())


def _link_receipt(keys: list[str], data: object) -> None:
    for key in keys:
        link(How.RECEIVE, key)
        if not data and not key.startswith("tcp:"):
            link(How.RECEIVE, key + END_OF_FILE)


class _End:
    __slots__ = ("keys", "raw")

    def __init__(self, raw: Any, keys: list[str]) -> None:
        self.raw, self.keys = raw, keys


def _writing(args: Args, kwargs: Kwargs) -> None:
    _send(args[0].keys)


def _closing(args: Args, kwargs: Kwargs) -> None:
    if not args[0].raw.closed and args[0].raw.writable():  # The end of the file is a message too.
        _send(args[0].keys)


def _read(args: Args, result: object, note: object) -> None:
    if result is not None:
        _receive(args[0].keys, result)


def _hung_up(keys: list[str], error: BaseException) -> None:
    if isinstance(error, OSError) and error.errno == errno.EIO:  # As a terminal reports the end of its file.
        _receive(keys, b"")


_HOOKS = {
    "write": observed(forward(_io.FileIO.write), _writing),
    **{name: observed(forward(getattr(_io.FileIO, name)), after=_read) for name in ("read", "readinto")},
    "readall": observed(forward(_io.FileIO.readall), after=lambda args, data, note: _receive(args[0].keys, b"")),
    "close": observed(close, _closing),
}


def watch(file: Any) -> None:
    raw = getattr(file, "buffer", file)
    raw = getattr(raw, "raw", raw)
    if type(raw) is _io.FileIO and not raw.closed and (keys := keys_of(raw.fileno())):
        attach(_HOOKS, _End(raw, keys))


def watch_standard_streams() -> Callable[[], None]:
    """Gives what to call as the process ends, which closes them."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        watch(stream)
    for number in range(3):
        for key in keys_of(number):
            if key.startswith("socket:"):
                link(How.SIGNAL, f"pid:{os.getpid()}/{number}", name=key)
    return functools.partial(_send, [key + END_OF_FILE for key in (*keys_of(1), *keys_of(2))])


def observe_popen(popen: type) -> None:
    def made(args: Args, result: object, note: object) -> None:
        if not caller().startswith("asyncio."):  # It uses the descriptors alone.
            for stream in (args[0].stdin, args[0].stdout, args[0].stderr):
                watch(stream)

    def communicating(args: Args, kwargs: Kwargs) -> None:
        if args[0].stdin is not None and not args[0].stdin.closed:
            _send(keys_of(args[0].stdin.fileno()))

    observe(popen, "__init__", after=made)
    observe(popen, "communicate", communicating)


def _opened(file: Any) -> None:
    if not caller().startswith(_FRAMED):
        watch(file)


def _keys_for(args: Args) -> list[str]:
    return keys_of(args[0]) if family.crowded and args and not caller().startswith(_FRAMED) else []


def install() -> None:
    observe(os, "write", lambda args, kwargs: _send(_keys_for(args)))
    for name in {"read", "readinto"} & vars(os).keys():  # The second is from Python 3.14.
        observe(
            os,
            name,
            after=lambda args, data, note: _receive(_keys_for(args), data),
            failed=lambda args, error, note: _hung_up(_keys_for(args), error),
        )
    handles.on_descriptor.append(_opened)
    when_imported("asyncio.unix_events", _observe_pipe_transports)
    when_imported("asyncio.subprocess", _observe_uvloops_children)


def _socket_keys(sock: Any, sending: bool) -> list[str]:
    """A connection on this machine, named from its sending end to its receiving end."""
    with suppress(OSError, AttributeError, TypeError):
        mine, theirs = sock.getsockname(), sock.getpeername()
        if isinstance(mine, tuple):
            ports = (mine[1], theirs[1]) if sending else (theirs[1], mine[1])
            return [f"tcp:{ports[0]}>{ports[1]}"] if mine[0] == theirs[0] else []
        if mine or theirs:
            source, target = (mine, theirs) if sending else (theirs, mine)
            return [f"unix:{os.fsdecode(source)}>{os.fsdecode(target)}"]
        return keys_of(sock.fileno())
    return []


def send_on(sock: Any) -> None:
    _send(_socket_keys(sock, True) if family.crowded else [])


def receive_on(sock: Any) -> None:
    _receive(_socket_keys(sock, False) if family.crowded else [], True)


def _transport_keys(transport: Any, sending: bool) -> list[str]:
    if (sock := transport and transport.get_extra_info("socket")) is not None:
        return _socket_keys(sock, sending)
    with suppress(ValueError, AttributeError, OSError):
        return keys_of(transport.get_extra_info("pipe").fileno())
    return []


def _observe_socket(owner: type, sending: str, receiving: str) -> None:
    def send(args: Args, kwargs: Kwargs) -> None:
        if family.crowded and not is_waking_loop():
            _send(_socket_keys(args[0], True))

    def keys(args: Args, kwargs: Kwargs) -> list[str]:
        if not family.crowded or is_waking_loop():
            return []
        return _socket_keys(args[0], False) or _names.get(args[0]) or []

    for name in sending.split():
        observe(owner, name, send)
    for name in receiving.split():  # Once the peer has closed, its name is gone: so it is taken first.
        observe(owner, name, keys, lambda args, data, on: _receive(on or [], data))


def observe_sockets(socket: Any) -> None:
    def shutting(args: Args, kwargs: Kwargs) -> None:
        if keys := _socket_keys(args[0], False):
            _names.of(args[0])[:] = keys

    _observe_socket(socket.socket, "send sendall sendmsg", "recv recv_into")
    observe(socket.socket, "shutdown", shutting)


def observe_tls(ssl: Any) -> None:
    _observe_socket(ssl.SSLSocket, "send", "read")


def _observe_pipe_transports(events: Any) -> None:
    """A quick child's pipe is closed before it is given to a stream."""

    def made(args: Args, result: object, note: object) -> None:
        _names.of(args[0])[:] = _transport_keys(args[0], False)

    observe(events._UnixReadPipeTransport, "__init__", after=made)


def _observe_uvloops_children(subprocess: Any) -> None:
    """uvloop makes their socket pairs in C. So an end is named by the child's descriptor, which the child reports."""

    def made(args: Args, result: object, note: object) -> None:
        protocol = args[0]
        if type(protocol._transport).__module__.startswith("uvloop"):
            for number, stream in enumerate((protocol.stdin, protocol.stdout, protocol.stderr)):
                if stream is not None:
                    _names.of(stream)[:] = [f"pid:{protocol._transport.get_pid()}/{number}"]

    observe(subprocess.SubprocessStreamProtocol, "connection_made", after=made)


def observe_streams(streams: Any) -> None:
    def send(args: Args, kwargs: Kwargs) -> None:
        if family.crowded:
            _send(_names.get(args[0]) or _transport_keys(args[0]._transport, True))

    def connected(args: Args, result: object, note: object) -> None:
        if type(transport := args[0]._transport).__module__.startswith(("asyncio.", "uvloop.")):  # And so no mock.
            _names.of(args[0])[:] = _names.get(transport) or _transport_keys(transport, False)

    def read(args: Args, data: object, note: object) -> None:
        if family.crowded:
            _receive(_names.get(args[0]) or _transport_keys(args[0]._transport, False), data)

    def cut_short(args: Args, error: BaseException, note: object) -> None:
        if isinstance(error, EOFError):  # `readline` goes on to return what there was.
            read(args, b"", note)

    for name in ("write", "writelines", "write_eof", "close"):
        observe(streams.StreamWriter, name, send)
    for name in ("read", "readuntil", "readexactly"):
        observe(streams.StreamReader, name, after=read, failed=cut_short)
    observe(streams.StreamReader, "at_eof", after=lambda args, ended, note: read(args, b"", note) if ended else None)
    observe(streams.StreamReader, "set_transport", after=connected)
