"""`http.client`, and so urllib, urllib3 and requests."""

from typing import Any

from agentsan.instrument.http.exchanges import Exchange, begin
from agentsan.instrument.patching import Args, Attached, Kwargs, argument, observe

#: The exchange under way on a connection, and later on its response.
_exchanges: Attached[list[Exchange]] = Attached(list)


def _url(connection: Any, target: str) -> str:
    if "://" in target.partition("?")[0]:  # It goes through a proxy.
        return target
    host, port = connection._tunnel_host or connection.host, connection._tunnel_port or connection.port
    scheme, host = "https" if connection.default_port == 443 else "http", f"[{host}]" if ":" in host else host
    return f"{scheme}://{host}:{port}{target}"


def _requesting(args: Args, kwargs: Kwargs) -> None:
    method, target = argument(args, kwargs, 1, "method"), argument(args, kwargs, 2, "url")
    _abandon(args, None, None)
    if isinstance(method, str) and isinstance(target, str) and (exchange := begin(method, _url(args[0], target))):
        _exchanges.of(args[0]).append(exchange)


def _header(args: Args, kwargs: Kwargs) -> None:
    for exchange in _exchanges.get(args[0]) or ():
        if len(args) > 2:
            exchange.request.header(args[1], args[2])


def _headers_ended(args: Args, kwargs: Kwargs) -> None:
    for exchange in _exchanges.get(args[0]) or ():
        exchange.request.announce(argument(args, kwargs, 1, "message_body"))


def _sent(args: Args, result: object, note: object) -> None:
    """The first thing sent is the headers, unless a proxy is first asked for a tunnel. The rest is the body."""
    for exchange in _exchanges.get(args[0]) or ():
        data = args[1] if len(args) > 1 else None
        if exchange.request.left:
            exchange.request.body.feed(data)
        else:
            exchange.request.left = not (isinstance(data, bytes) and data.startswith(b"CONNECT "))


def _take(owner: object) -> Exchange | None:
    waiting = _exchanges.get(owner)
    return waiting.pop() if waiting else None


def _abandon(args: Args, error: BaseException | None, exchange: Exchange | None) -> None:
    if (exchange := exchange or _take(args[0])) is not None:
        exchange.finish(error)


def _replied(args: Args, response: Any, exchange: Exchange | None) -> None:
    if exchange is not None and exchange.replied(response.status, response.getheader("Content-Encoding", "")):
        _exchanges.of(response).append(exchange)


def _reading(args: Args, kwargs: Kwargs) -> Exchange | None:
    if not (waiting := _exchanges.get(args[0])):
        return None
    waiting[0].depth += 1  # One way of reading may call another.
    return waiting[0]


def _read(args: Args, result: Any, exchange: Exchange | None) -> None:
    if exchange is not None:
        exchange.depth -= 1
        if not exchange.depth:
            if not isinstance(result, BaseException):
                exchange.feed(bytes(memoryview(args[1])[:result]) if isinstance(result, int) else result)
            if args[0].isclosed():
                _abandon(args, None, None)


def observe_http_client(client: Any) -> None:
    connection, response = client.HTTPConnection, client.HTTPResponse
    observe(connection, "putrequest", _requesting, failed=_abandon)
    observe(connection, "putheader", _header)
    observe(connection, "endheaders", _headers_ended, failed=_abandon)
    observe(connection, "send", after=_sent)
    observe(connection, "getresponse", lambda args, kwargs: _take(args[0]), _replied, _abandon)
    for name in ("read", "read1", "readinto", "readline"):
        observe(response, name, _reading, _read, _read)
    observe(response, "close", after=lambda args, result, note: _abandon(args, None, None))


def observe_urllib3(module: Any) -> None:
    """It undoes chunked encoding itself, past `http.client`'s reading methods."""

    def chunk(args: Args, data: bytes, note: object) -> None:
        for exchange in _exchanges.get(args[0]._fp) or ():
            exchange.feed(data)

    observe(module.HTTPResponse, "_handle_chunk", after=chunk)
