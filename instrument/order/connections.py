"""Connections whose two ends are in this process: a request precedes its handler, and the reply its reader.

Order is taken where the reading strand itself receives the data: from a blocking socket, from an asyncio or anyio
stream, or by a library's protocol on a loop. A server's own thread takes none, so sharing it orders no two clients.
"""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from agentsan.instrument import delays
from agentsan.instrument.log import new_guard, pass_on
from agentsan.instrument.order.jobs import as_strand
from agentsan.instrument.patching import Args, Attached, Before, Kwargs, observe
from agentsan.instrument.relays import Relay
from agentsan.instrument.sites import program_frame
from agentsan.instrument.strands import UNORDERED, Mark, Strand, current
from agentsan.model.events import Kind
from agentsan.model.unpatched import os

Ends = tuple[object, object] | None

_MOST_CONNECTIONS = 4096
_guard = new_guard()
#: The last sender on each connection, by its (sending, receiving) ends.
_sent: OrderedDict[object, Mark] = OrderedDict()
_pairs: OrderedDict[int, int] = OrderedDict()
_handled = Attached(Relay)


def ends_of(sock: Any) -> Ends:
    if sock is None:
        return None
    try:
        mine, theirs = sock.getsockname(), sock.getpeername()
        if isinstance(mine, tuple):
            return (mine[:2], theirs[:2]) if mine[0] == theirs[0] else None
        inode = os.fstat(sock.fileno()).st_ino
    except (OSError, AttributeError) as error:
        pass_on(error)
        return None
    return (inode, _pairs[inode]) if inode in _pairs else (mine, theirs)


def is_waking_loop() -> bool:
    """asyncio sends itself a byte to end a `select`. That is no message."""
    return program_frame().f_code.co_name in ("_write_to_self", "_read_from_self")


def peer_of(inode: int) -> int | None:
    return _pairs.get(inode)


def _remember(table: OrderedDict[Any, Any], key: object, value: object) -> None:
    with _guard:
        table[key] = value
        table.move_to_end(key)
        if len(table) > _MOST_CONNECTIONS:
            table.popitem(last=False)


def _paired(args: Args, pair: Any, note: object) -> None:
    one, other = (os.fstat(sock.fileno()).st_ino for sock in pair)
    _remember(_pairs, one, other)
    _remember(_pairs, other, one)


def send_from(ends: Ends) -> None:
    if ends is not None:
        _remember(_sent, ends, current().mark())


def receive_at(ends: Ends) -> None:
    if ends is None:
        return
    if (strand := current()).reading is None:
        strand.join(_sent.get(ends[::-1]))
    else:
        strand.read(_sent.get(ends[::-1], UNORDERED))


def _observe(
    owner: type,
    sending: tuple[str, ...],
    receiving: tuple[str, ...],
    socket_of: Callable[[Any], Any],
    before_receiving: Before | None = None,
) -> None:
    def send(args: Args, kwargs: Kwargs) -> None:
        if not is_waking_loop():
            send_from(ends_of(socket_of(args[0])))

    def receive(args: Args, kwargs: Kwargs) -> Ends:
        return ends_of(socket_of(args[0]))  # Once the peer has closed, its name is gone.

    def received(args: Args, data: object, ends: Ends) -> None:
        if data:
            receive_at(ends)

    for name in sending:
        observe(owner, name, send)
    for name in receiving:
        observe(owner, name, before_receiving or receive, received)


def _reading_socket(args: Args, kwargs: Kwargs) -> Ends:
    if args[0].gettimeout() != 0:
        delays.blocking(args, kwargs)
    elif current().reading is None:
        return None
    return ends_of(args[0])


def observe_sockets(socket: Any) -> None:
    _observe(socket.socket, ("send", "sendall", "sendmsg"), ("recv", "recv_into"), lambda sock: sock, _reading_socket)
    observe(socket, "socketpair", after=_paired)


def observe_selector_loops(module: Any) -> None:
    """A loop's sockets for waking itself are used after each job in a thread, so they are spared the hooks."""
    socket, built_in = module.socket.socket, module.socket._socket.socket
    if getattr(socket, "__bases__", ()) != (built_in,):  # Another library has put its own in its place.
        return
    plain = {name: getattr(built_in, name) for name in ("send", "recv")}
    twin = type(socket.__name__, (socket,), {**plain, "__slots__": (), "__module__": socket.__module__})

    def made(args: Args, result: object, note: object) -> None:
        for end in (args[0]._ssock, args[0]._csock):
            if type(end) is socket:
                end.__class__ = twin

    observe(module.BaseSelectorEventLoop, "_make_self_pipe", after=made)


def observe_tls(ssl: Any) -> None:
    _observe(ssl.SSLSocket, ("send",), ("read",), lambda sock: sock, _reading_socket)


def _of_transport(stream: Any) -> Any:
    return stream._transport and stream._transport.get_extra_info("socket")


def observe_streams(streams: Any) -> None:
    _observe(streams.StreamWriter, ("write", "writelines"), (), _of_transport)
    _observe(streams.StreamReader, (), ("read", "readuntil", "readexactly"), _of_transport)


def observe_anyio(backend: Any) -> None:
    _observe(backend.SocketStream, ("send",), ("receive",), _of_transport)


def handled(server: object, request: Strand) -> None:
    _handled.of(server).add(request.mark())


def _as_request(method: Any, server_of: Callable[[Any], Any]) -> Any:
    def leave(strand: Strand, args: Args) -> None:
        if strand.id:
            handled(server_of(args[0]), strand)

    return as_strand(method, lambda args, kwargs: Strand(Kind.JOB, current().fork()), leave)


def server_closed(args: Args, result: object, note: object) -> None:
    current().join(_handled.of(args[0]).mark())


def observe_servers(socketserver: Any) -> None:
    server = socketserver.BaseServer
    server.finish_request = _as_request(server.finish_request, lambda server: server)
    observe(server, "shutdown", after=server_closed)
    observe(server, "handle_request", after=server_closed)
    observe(socketserver.ThreadingMixIn, "server_close", after=server_closed)


def observe_http_servers(http_server: Any) -> None:
    handler = http_server.BaseHTTPRequestHandler
    handler.handle_one_request = _as_request(
        handler.handle_one_request, lambda one: getattr(one, "server", None) or one
    )
