"""httpx and aiohttp."""

from collections.abc import Iterator
from typing import Any

from agentsan.instrument.http import pools, uploads
from agentsan.instrument.http.exchanges import Exchange, begin, sending
from agentsan.instrument.log import log
from agentsan.instrument.patching import Args, Attached, Kwargs, argument, guarded, observe
from agentsan.instrument.scopes import current_scope
from agentsan.model import attributes

_exchanges: Attached[list[Exchange]] = Attached(list)
_ON_STREAM = "_agentsan_exchange"
#: By scope, the aiohttp calls that are waiting for a reply.
_awaited: dict[object, Exchange] = {}
_cores: list[object] = []
_NEVER_LEFT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol")


def _begin(method: str, url: object) -> Exchange | None:
    if (exchange := begin(method, str(url))) is not None:
        exchange.scope.resume()  # One client may send through another, and the call must count once.
    return exchange


def _failed(args: Args, error: BaseException, exchange: Exchange | None) -> None:
    if exchange is not None:
        exchange.scope.suspend()
        exchange.finish(error)


def _closed(args: Args, result: object, note: object) -> None:
    for exchange in _exchanges.get(args[0]) or ():
        exchange.finish()


class _Tap:
    """Stands in for an httpx response's decoder, through which every way of reading the body passes."""

    def __init__(self, decoder: Any, exchange: Exchange) -> None:
        self._decoder, self._exchange = decoder, exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(self._decoder, name)

    def decode(self, data: bytes) -> bytes | Iterator[bytes]:
        decoded = self._decoder.decode(data)
        return self._passing(decoded) if isinstance(decoded, bytes) else map(self._passing, decoded)

    def _passing(self, data: bytes) -> bytes:
        guarded(self._exchange.feed, data)
        return data


def _httpx_sending(args: Args, kwargs: Kwargs) -> Exchange | None:
    request = argument(args, kwargs, 1, "request")
    if (exchange := _begin(request.method, request.url)) is not None:
        for name, value in request.headers.raw:
            exchange.request.header(name, value)
        body = getattr(request, "_content", None)
        exchange.request.body.feed(body)
        exchange.request.announce(body)
        uploads.expect(exchange)
    return exchange


def _httpx_failed(args: Args, error: BaseException, exchange: Exchange | None) -> None:
    """httpcore tells us when a request leaves. With a transport of any other sort, only the error can."""
    if exchange is not None:
        uploads.over(exchange, args[1:])
        own = type(args[0]._transport).__name__ in ("HTTPTransport", "AsyncHTTPTransport") and _cores
        unsent = own or type(error).__name__ in _NEVER_LEFT
        exchange.request.left = attributes.QUEUED_SECONDS in exchange.scope.values or not unsent
    _failed(args, error, exchange)


def _httpx_replied(args: Args, response: Any, exchange: Exchange | None) -> None:
    if exchange is None:
        return
    uploads.over(exchange, args[1:])
    exchange.scope.suspend()
    if not exchange.replied(response.status_code):
        return
    if hasattr(response, "_content"):
        exchange.feed(response._content)
        exchange.finish()
    else:
        response._decoder = _Tap(response._get_content_decoder(), exchange)
        _exchanges.of(response).append(exchange)


def observe_httpx(httpx: Any) -> None:
    for client in (httpx.Client, httpx.AsyncClient):
        observe(client, "_send_single_request", _httpx_sending, _httpx_replied, _httpx_failed)
    observe(httpx.Response, "close", after=_closed)
    observe(httpx.Response, "aclose", after=_closed)


def observe_httpcore(httpcore: Any) -> None:
    pools.observe_httpcore(httpcore)
    for name in ("HTTP11Connection", "AsyncHTTP11Connection", "HTTP2Connection", "AsyncHTTP2Connection"):
        if hasattr(connection := getattr(httpcore, name, None), "_send_request_headers"):
            observe(connection, "_send_request_headers", sending)
            uploads.observe_httpcore(connection)
            _cores.append(connection)


def _aiohttp_sending(args: Args, kwargs: Kwargs) -> Exchange | None:
    try:
        url = args[0]._build_url(argument(args, kwargs, 2, "str_or_url"))
    except (ValueError, TypeError):
        return None  # The call itself will fail.
    if (exchange := _begin(argument(args, kwargs, 1, "method"), url)) is not None:
        _awaited[exchange.scope] = exchange
    return exchange


def _aiohttp_leaving(args: Args, kwargs: Kwargs) -> None:
    """Only now are the query, the headers and the body put together. A redirect comes here a second time."""
    sending(args, kwargs)
    if (exchange := _awaited.pop(current_scope(), None)) is not None:
        request, theirs = exchange.request, args[0]
        for name, value in theirs.headers.items():
            request.header(name, value)
        body = getattr(theirs.body, "_value", theirs.body)
        request.url, request.left = str(theirs.url), True
        request.body.feed(body)
        request.announce(body)
        uploads.expect(exchange)


def _aiohttp_failed(args: Args, error: BaseException, exchange: Exchange | None) -> None:
    if exchange is not None:
        _awaited.pop(exchange.scope, None)
        uploads.over(exchange)
    _failed(args, error, exchange)


def _aiohttp_replied(args: Args, response: Any, exchange: Exchange | None) -> None:
    if exchange is None:
        return
    _awaited.pop(exchange.scope, None)
    uploads.over(exchange)
    exchange.scope.suspend()
    if not exchange.replied(response.status):
        return
    body = response.content
    exchange.feed(response._body or b"".join(getattr(body, "_buffer", ())))
    if body.is_eof():
        exchange.finish()
        return
    # The stream can be neither weakly referenced nor given an attribute, but its protocol can.
    setattr(body._protocol, _ON_STREAM, (id(body), exchange))
    _exchanges.of(response).append(exchange)
    body.on_eof(lambda: guarded(exchange.finish))


def _aiohttp_fed(args: Args, kwargs: Kwargs) -> None:
    stream, exchange = getattr(args[0]._protocol, _ON_STREAM, (0, None))
    if exchange is not None and stream == id(args[0]):
        exchange.feed(argument(args, kwargs, 1, "data"))


def observe_aiohttp(aiohttp: Any) -> None:
    observe(aiohttp.ClientSession, "_request", _aiohttp_sending, _aiohttp_replied, _aiohttp_failed)
    if hasattr(aiohttp.ClientRequest, "send"):
        observe(aiohttp.ClientRequest, "send", _aiohttp_leaving)
    else:
        log.blind_spot("what requests through this version of aiohttp touch")
    pools.observe_aiohttp(aiohttp)
    uploads.observe_aiohttp(aiohttp.http_writer.StreamWriter)
    observe(aiohttp.StreamReader, "feed_data", _aiohttp_fed)
    observe(aiohttp.ClientResponse, "release", after=_closed)
    observe(aiohttp.ClientResponse, "close", after=_closed)
