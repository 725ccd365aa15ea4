"""Bodies that httpx and aiohttp stream, such as files and multipart forms. They can be read only as they leave."""

from typing import Any

from agentsan.instrument.http.bodies import Body
from agentsan.instrument.http.exchanges import Exchange
from agentsan.instrument.patching import Args, Kwargs, argument, observe
from agentsan.instrument.scopes import current_scope

_leaving: dict[object, Body] = {}  # By the request's scope.


def expect(exchange: Exchange) -> None:
    if exchange.request.body.streaming:
        _leaving[exchange.scope] = exchange.request.body


def over(exchange: Exchange, theirs: Args = ()) -> None:
    """`theirs` has httpx's request, in which a transport that sends nothing may have left the body."""
    body = _leaving.pop(exchange.scope, None)
    if body is not None and not body.size and theirs and hasattr(theirs[0], "_content"):
        body.feed(theirs[0]._content)
        body.streaming = False


def _sending(data: object, *, last: bool = False) -> None:
    if _leaving and (body := _leaving.get(current_scope())) is not None:
        body.feed(data)
        body.streaming = not last


def _sending_event(args: Args, kwargs: Kwargs) -> None:
    event = argument(args, kwargs, 1, "event")
    _sending(getattr(event, "data", b""), last=type(event).__name__ == "EndOfMessage")


def observe_httpcore(connection: Any) -> None:
    if hasattr(connection, "_send_event"):
        observe(connection, "_send_event", _sending_event)
    elif hasattr(connection, "_send_stream_data") and hasattr(connection, "_send_end_stream"):  # HTTP/2.
        observe(connection, "_send_stream_data", lambda args, kwargs: _sending(argument(args, kwargs, 3, "data")))
        observe(connection, "_send_end_stream", lambda args, kwargs: _sending(b"", last=True))


def observe_aiohttp(writer: Any) -> None:
    observe(writer, "write", lambda args, kwargs: _sending(argument(args, kwargs, 1, "chunk")))
    observe(writer, "write_eof", lambda args, kwargs: _sending(argument(args, kwargs, 1, "chunk", b""), last=True))
