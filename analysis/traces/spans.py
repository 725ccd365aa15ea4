"""A span, reduced to what analysis needs, and its decoding from OTLP."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec

from agentsan.analysis.traces.typed_values import LARGEST
from agentsan.model import attributes

#: Strands Agents gives a tool's arguments in this event. They are kept as an attribute of that name.
CALL_EVENT = "gen_ai.tool.message"


class Span(msgspec.Struct, gc=False):
    trace_id: str
    id: str
    parent_id: str
    name: str
    start: int
    end: int
    values: dict[str, Any]
    failed: bool = False
    served: bool = False  # It is the server's side of a request.


class _Value(msgspec.Struct, rename="camel", gc=False):
    string_value: str | None = None
    int_value: int | float | str | None = None
    double_value: float | str | None = None
    bool_value: bool | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None


class _Array(msgspec.Struct, gc=False):
    values: list[_Value] | None = None


class _Pair(msgspec.Struct, gc=False):
    key: str = ""
    value: _Value | None = None


class _Pairs(msgspec.Struct, gc=False):
    values: list[_Pair] | None = None


class _Status(msgspec.Struct, gc=False):
    code: int | float | str | None = None


class Head(msgspec.Struct, rename="camel", gc=False):
    """Enough of a span to tell whether the rest is wanted."""

    trace_id: str | None = None
    span_id: str | None = None
    name: str | None = None


class _Span(Head, rename="camel"):
    parent_span_id: str | None = None
    kind: int | float | str | None = None
    start_time_unix_nano: int | float | str | None = None
    end_time_unix_nano: int | float | str | None = None
    attributes: list[_Pair] | None = None
    status: _Status | None = None
    events: Any = None  # Few are read, and a fault in the others is no reason to lose the span.


class _Event(msgspec.Struct, gc=False):
    name: str = ""
    attributes: list[_Pair] | None = None


_Part = TypeVar("_Part", Head, _Span)


class _Scope(msgspec.Struct, Generic[_Part], gc=False):
    spans: list[_Part] | None = None


class _Resource(msgspec.Struct, Generic[_Part], rename="camel", gc=False):
    scope_spans: list[_Scope[_Part]] | None = None
    instrumentation_library_spans: list[_Scope[_Part]] | None = None


class _Request(msgspec.Struct, Generic[_Part], rename="camel", gc=False):
    resource_spans: list[_Resource[_Part]]


_WHOLE, _HEADS = msgspec.json.Decoder(_Request[_Span]), msgspec.json.Decoder(_Request[Head])


def from_json(document: bytes) -> list[Span]:
    """The spans of one export request. Raises ValueError, of which msgspec's errors are a kind."""
    return list(map(_span, _parts(document, _WHOLE)))


def heads_from_json(document: bytes) -> list[Head]:
    return _parts(document, _HEADS)


def _parts(document: bytes, decoder: msgspec.json.Decoder[_Request[_Part]]) -> list[_Part]:
    try:
        request = _request(document, decoder)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None
    return [
        span
        for resource in request.resource_spans
        for scope in resource.scope_spans or resource.instrumentation_library_spans or ()
        for span in scope.spans or ()
    ]


def _request(document: bytes, decoder: msgspec.json.Decoder[_Request[_Part]]) -> _Request[_Part]:
    try:
        return decoder.decode(document)
    except msgspec.DecodeError as error:
        if "trailing characters" in str(error) or not re.search(rb'Value"\s*:\s*(NaN|-?Infinity)', document):
            raise
    loose = json.loads(document, parse_constant=str)  # Python's own json writes these.
    return msgspec.convert(loose, decoder.type)  # type: ignore[no-any-return]


def _span(span: _Span) -> Span:
    values = _dictionary(span.attributes)
    if span.events and attributes.TOOL_NAME in values:
        with suppress(ValueError, msgspec.ValidationError):
            events = msgspec.convert(span.events, list[_Event])
            _add_arguments(values, (_dictionary(one.attributes) for one in events if one.name == CALL_EVENT))
    return Span(
        (span.trace_id or "").lower(),
        (span.span_id or "").lower(),
        (span.parent_span_id or "").lower(),
        span.name or "",
        _time(span.start_time_unix_nano),
        _time(span.end_time_unix_nano),
        values,
        span.status is not None and span.status.code in (2, "STATUS_CODE_ERROR"),
        span.kind in (2, "SPAN_KIND_SERVER"),
    )


def _add_arguments(values: dict[str, Any], events: Iterable[dict[str, Any]]) -> None:
    for event in events:
        values.setdefault(CALL_EVENT, event.get("content"))


def _time(number: int | float | str | None) -> int:
    if not -LARGEST < (time := _whole(number)) < LARGEST:
        raise ValueError(f"the time {number!r:.40} has more than 64 bits")
    return time


def _whole(number: int | float | str | None) -> int:
    try:
        return int(number or 0)
    except (ValueError, OverflowError):
        raise ValueError(f"{number!r:.40} is not a whole number") from None


def _dictionary(pairs: list[_Pair] | None) -> dict[str, Any]:
    return {pair.key: value.string_value or _plain(value) for pair in pairs or () if (value := pair.value) is not None}


def _plain(value: _Value) -> Any:
    if value.string_value is not None:
        return value.string_value
    if value.int_value is not None:
        return _whole(value.int_value)
    if value.double_value is not None:
        return float(value.double_value)
    if value.array_value is not None:
        return [_plain(one) for one in value.array_value.values or ()]
    return value.bool_value if value.kvlist_value is None else _dictionary(value.kvlist_value.values)


def from_protobuf(message: bytes) -> list[Span]:
    """Raises ValueError, or ImportError without opentelemetry-proto."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        request = ExportTraceServiceRequest.FromString(message)
    except DecodeError:
        raise ValueError("not valid protobuf") from None
    return [
        Span(
            span.trace_id.hex(),
            span.span_id.hex(),
            span.parent_span_id.hex(),
            span.name,
            span.start_time_unix_nano,
            span.end_time_unix_nano,
            _values_of(span),
            span.status.code == 2,
            span.kind == 2,
        )
        for resource in request.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def _values_of(span: Any) -> dict[str, Any]:
    values = _from_pairs(span.attributes)
    if attributes.TOOL_NAME in values:
        _add_arguments(values, (_from_pairs(one.attributes) for one in span.events if one.name == CALL_EVENT))
    return values


def _from_pairs(pairs: Any) -> dict[str, Any]:
    return {pair.key: _from_any(pair.value) for pair in pairs}


def _from_any(value: Any) -> Any:
    match which := value.WhichOneof("value"):
        case "array_value":
            return [_from_any(one) for one in value.array_value.values]
        case "kvlist_value":
            return _from_pairs(value.kvlist_value.values)
    return which and getattr(value, which)
