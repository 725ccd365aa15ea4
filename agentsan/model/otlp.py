"""Writes spans as OTLP/JSON, one export request a line."""

import json
from collections.abc import Iterable, Mapping, Sequence

from agentsan.model import attributes

Json = dict[str, object]

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def span(
    name: str, *, trace_id: int, span_id: int, parent_id: int = 0, start: int, end: int, values: Mapping[str, object]
) -> Json:
    return {
        "traceId": f"{trace_id:032x}",
        "spanId": f"{span_id:016x}",
        "parentSpanId": f"{parent_id:016x}" if parent_id else "",
        "name": name,
        "kind": 1,
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(end),
        "attributes": pairs(values),
        **({"status": {"code": 2}} if attributes.ERROR_TYPE in values else {}),
    }


def line(spans: Iterable[Json], resource: Mapping[str, object]) -> bytes:
    scope = {"scope": {"name": attributes.SCOPE}, "spans": list(spans)}
    request = {"resourceSpans": [{"resource": {"attributes": pairs(resource)}, "scopeSpans": [scope]}]}
    return compact(request).encode() + b"\n"


def compact(value: object) -> str:
    """JSON that is valid UTF-8. A byte that was not, in a file's name, is spelt out as `\\udcXX`."""
    text = _encode(value)
    try:
        text.encode()
    except UnicodeEncodeError:
        return "".join(f"\\\\u{ord(c):04x}" if "\ud800" <= c <= "\udfff" else c for c in text)
    return text


def pairs(values: Mapping[str, object]) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in values.items() if value is not None]


def _value(value: object) -> Json:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": value}
    if isinstance(value, Sequence):
        return {"arrayValue": {"values": [_value(one) for one in value]}}
    return {"stringValue": str(value)}
