"""httpx and aiohttp."""

from collections.abc import Iterator
from typing import Any

from agentsan.instrument.http.exchanges import Exchange, begin, sending
from agentsan.instrument.patching import Args, Attached, Kwargs, argument, guarded, observe

_exchanges: Attached[list[Exchange]] = Attached(list)
_ON_STREAM = "_agentsan_exchange"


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
    return _begin(request.method, request.url)


def _httpx_replied(args: Args, response: Any, exchange: Exchange | None) -> None:
    if exchange is None:
        return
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
        observe(client, "_send_single_request", _httpx_sending, _httpx_replied, _failed)
    observe(httpx.Response, "close", after=_closed)
    observe(httpx.Response, "aclose", after=_closed)


def observe_httpcore(httpcore: Any) -> None:
    for name in ("HTTP11Connection", "AsyncHTTP11Connection", "HTTP2Connection", "AsyncHTTP2Connection"):
        if hasattr(connection := getattr(httpcore, name, None), "_send_request_headers"):
            observe(connection, "_send_request_headers", sending)


def _aiohttp_sending(args: Args, kwargs: Kwargs) -> Exchange | None:
    try:
        url = args[0]._build_url(argument(args, kwargs, 2, "str_or_url"))
    except (ValueError, TypeError):
        return None  # The call itself will fail.
    return _begin(argument(args, kwargs, 1, "method"), url)


def _aiohttp_replied(args: Args, response: Any, exchange: Exchange | None) -> None:
    if exchange is None:
        return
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
    observe(aiohttp.ClientSession, "_request", _aiohttp_sending, _aiohttp_replied, _failed)
    if hasattr(aiohttp.ClientRequest, "send"):
        observe(aiohttp.ClientRequest, "send", sending)
    observe(aiohttp.StreamReader, "feed_data", _aiohttp_fed)
    observe(aiohttp.ClientResponse, "release", after=_closed)
    observe(aiohttp.ClientResponse, "close", after=_closed)
