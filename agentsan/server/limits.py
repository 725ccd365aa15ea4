"""What the receiver accepts. The checks here are quick, and come before the work that they guard."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from agentsan.analysis.traces.spans import Span
from agentsan.model import attributes

MIB = 2**20
MOST_GZIP_MEMBERS = 100
MOST_SPANS = 100_000  # In a request.
MOST_JSON_OBJECTS = 3_000_000  # In a request.
MOST_ATTRIBUTES = 10_000  # On a span.
DEEPEST = 32  # Arrays and maps inside an attribute.
LONGEST_SPAN_ID, LONGEST_RUN_ID = 64, 256

#: The field that leads down a level: in a request, in a resource's spans, in a scope's spans, and in a span.
_PATH = (1, 2, 2, 9)
_VARINT, _LENGTH, _FIXED = 0, 2, {1: 8, 5: 4}
_MOST_FIELDS = 10 * MOST_SPANS
_WHOLE = range(-(2**63), 2**64)
_PLAIN = frozenset((str, float, bool, bytes, type(None)))


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def too_large(what: str) -> Refusal:
    return Refusal(413, f"the request has more than {what}; send smaller batches")


def check_size(size: int, most: int) -> None:
    if size > most:
        raise too_large(f"{most:,} bytes")


def check_count(spans: int) -> None:
    if spans > MOST_SPANS:
        raise too_large(f"{MOST_SPANS:,} spans")


def gunzip(data: bytes, most: int) -> bytes:
    """Never inflates more than one byte beyond the limit."""
    parts: list[bytes] = []
    while data:
        if len(parts) == MOST_GZIP_MEMBERS:
            raise too_large(f"{MOST_GZIP_MEMBERS} gzip members")
        member, room = zlib.decompressobj(zlib.MAX_WBITS | 16), most - sum(map(len, parts))
        try:
            parts.append(member.decompress(data, room + 1))
        except zlib.error as error:
            raise Refusal(400, f"the body is not valid gzip ({error})") from None
        if len(parts[-1]) > room:
            raise too_large(f"{most:,} bytes after decompression")
        if not member.eof:
            raise Refusal(400, "the gzip data is cut off")
        data = member.unused_data
    return b"".join(parts)


def check_json(data: bytes) -> None:
    if data.count(b"{") > MOST_JSON_OBJECTS:
        raise too_large(f"{MOST_JSON_OBJECTS:,} JSON objects")


def check_protobuf(data: bytes) -> None:
    """Two bytes can stand for a span that takes hundreds once it is parsed, so they are counted first."""
    spans = 0
    try:
        for fields, is_span in enumerate(_walk(data, 0, len(data), 0)):
            spans += is_span
            check_count(spans)
            if fields > _MOST_FIELDS:
                raise too_large(f"{_MOST_FIELDS:,} resources, scopes, attributes and events")
    except (LookupError, ValueError):
        raise Refusal(400, "the body is not an OTLP export request (not valid protobuf)") from None


def _walk(data: bytes, at: int, end: int, level: int) -> Iterator[bool]:
    """For each field, whether it is a span. A span too short to have too many attributes is not entered."""
    while at < end:
        tag, at = _varint(data, at)
        size, at = (_FIXED[tag & 7], at) if tag & 7 not in (_VARINT, _LENGTH) else _varint(data, at)
        leads_down = tag == _PATH[level] << 3 | _LENGTH
        yield leads_down and level == 2
        if leads_down and (level < 2 or (level == 2 and size > 2 * MOST_ATTRIBUTES)):
            yield from _walk(data, at, at + size, level + 1)
        at += size if tag & 7 != _VARINT else 0


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        number, at = number | (data[at] & 0x7F) << shift, at + 1
        if data[at - 1] < 0x80:
            return number, at
    raise ValueError


def fault_of(span: Span) -> str | None:
    """Why this span alone is refused."""
    if not span.trace_id.strip("0") or not span.id.strip("0"):
        return "lacks a trace id or a span id"
    if max(len(span.trace_id), len(span.id), len(span.parent_id)) > LONGEST_SPAN_ID:
        return f"has an id of more than {LONGEST_SPAN_ID} characters"
    if span.id == span.parent_id:
        return "is its own parent"
    if not (0 <= span.start < 2**64 and 0 <= span.end < 2**64):
        return "has a time that is negative or beyond 64 bits"
    if len(span.values) > MOST_ATTRIBUTES:
        return f"has more than {MOST_ATTRIBUTES:,} attributes"
    if len(str(span.values.get(attributes.RUN_ID, ""))) > LONGEST_RUN_ID:
        return f"has a run id of more than {LONGEST_RUN_ID} characters"
    return _fault_among(span.values.values(), 0)


def _fault_among(values: Iterable[Any], depth: int) -> str | None:
    for value in values:
        if type(value) in _PLAIN:
            continue
        if type(value) is int:
            if value not in _WHOLE:
                return "has an integer beyond 64 bits"
        elif depth == DEEPEST:
            return f"has an attribute nested more than {DEEPEST} deep"
        elif fault := _fault_among(value.values() if type(value) is dict else value, depth + 1):
            return fault
    return None
