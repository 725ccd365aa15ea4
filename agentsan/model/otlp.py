"""Writes spans as OTLP/JSON, one export request a line."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from agentsan.model import attributes

_LONGEST_REPEATED = 256
_IDS = (attributes.BRANCH_ID, attributes.ARGUMENTS)

#: What the recorder's own lines say of their source.
OURS = {"service.name": "agentsan"}
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class Json(str):
    """A value that is itself compact JSON. It has no control character, so it is quick to escape."""


class Span(NamedTuple):
    """A finished span. The SDK's class costs more to build than all else that a decorated call does."""

    name: str
    trace_id: int
    span_id: int
    parent_id: int
    start: int
    end: int
    values: Mapping[str, Any]


def span(
    name: str, *, trace_id: int, span_id: int, parent_id: int = 0, start: int, end: int, values: Mapping[str, object]
) -> Span:
    return Span(name, trace_id, span_id, parent_id, start, end, dict(values))


def line(spans: Iterable[Span], resource: Mapping[str, object]) -> bytes:
    """Put together as text, at a third of the cost: most attributes repeat, and are encoded once."""
    scope = f'{{"scope":{{"name":"{attributes.SCOPE}"}},"spans":[{",".join(map(_span, spans))}]}}'
    request = f'{{"resourceSpans":[{{"resource":{{"attributes":[{_pairs(resource)}]}},"scopeSpans":[{scope}]}}]}}\n'
    return request.encode()


def compact(value: object) -> str:
    """JSON that is valid UTF-8. A byte that was not, in a file's name, is spelt out as `\\udcXX`."""
    text = _encode(value)
    try:
        text.encode()
    except UnicodeEncodeError:
        return "".join(f"\\\\u{ord(c):04x}" if "\ud800" <= c <= "\udfff" else c for c in text)
    return text


def _span(span: Span) -> str:
    name, trace, own, parent, start, end, values = span
    status = ',"status":{"code":2}' if attributes.ERROR_TYPE in values else ""
    return (
        f'{{"traceId":"{trace:032x}","spanId":"{own:016x}","parentSpanId":"{f"{parent:016x}" if parent else ""}",'
        f'"name":{_repeated_name(name)},"kind":1,"startTimeUnixNano":"{start}","endTimeUnixNano":"{end}",'
        f'"attributes":[{_pairs(values)}]{status}}}'
    )


def _pairs(values: Mapping[str, object]) -> str:
    pairs = []
    for key, value in values.items():
        if type(value) is Json:
            escaped = value.replace("\\", "\\\\").replace('"', '\\"')
            pairs.append(f'{{"key":"{key}","value":{{"stringValue":"{escaped}"}}}}')
        elif type(value) is not str or len(value) >= _LONGEST_REPEATED:
            if value is not None:
                pairs.append(pair(key, value))
        elif key in _IDS and value.isalnum():  # New each time, and in no need of escaping.
            pairs.append(f'{{"key":"{key}","value":{{"stringValue":"{value}"}}}}')
        else:
            pairs.append(_repeated_pair(key, value))
    return ",".join(pairs)


def pair(key: str, value: object) -> str:
    return compact({"key": key, "value": _value(value)})


_repeated_pair = functools.lru_cache(maxsize=1024)(pair)
_repeated_name = functools.lru_cache(maxsize=1024)(compact)


def _value(value: object) -> dict[str, object]:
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
