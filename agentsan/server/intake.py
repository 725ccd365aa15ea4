"""Turns the body of an export request into parcels."""

import codecs
from collections import defaultdict
from dataclasses import dataclass, field

import msgspec

from agentsan.analysis.traces import spans
from agentsan.analysis.traces.spans import Span
from agentsan.server import limits, linking
from agentsan.server.limits import Refusal
from agentsan.store import parcels
from agentsan.store.parcels import Parcel

JSON, PROTOBUF = "application/json", "application/x-protobuf"


@dataclass(slots=True)
class Intake:
    parcels: list[Parcel] = field(default_factory=list)
    accepted: int = 0
    rejected: int = 0
    reason: str = ""  # For the first span that was rejected.


class _Top(msgspec.Struct):
    camel: list[msgspec.Raw] | None = msgspec.field(default=None, name="resourceSpans")
    snake: list[msgspec.Raw] | None = msgspec.field(default=None, name="resource_spans")


def read(body: bytes, content_type: str) -> Intake:
    """Raises Refusal. A rejected span leaves a note with its run, which then cannot be called clean."""
    intake, kept, damage = Intake(), defaultdict[str, list[Span]](list), defaultdict[str, set[str]](set)
    for span in _decoded(body, content_type):
        bundle = linking.bundle_of(span)
        if fault := limits.fault_of(span):
            intake.rejected += 1
            intake.reason = intake.reason or f"the span {span.name!r:.80} {fault}"
            if span.trace_id.strip("0"):
                damage[bundle].add(f"the receiver rejected a span that {fault}")
        else:
            intake.accepted += 1
            kept[bundle].append(span)
    intake.parcels = [_parcel(bundle, kept[bundle], damage[bundle]) for bundle in kept.keys() | damage.keys()]
    return intake


def _parcel(bundle: str, members: list[Span], damage: set[str]) -> Parcel:
    keys = (key for span in members for key in linking.keys_of(span))
    try:
        return parcels.pack(bundle, members, sorted(damage), keys, ending=any(map(linking.is_ending, members)))
    except UnicodeError:
        raise Refusal(400, "the request holds text that is not Unicode") from None


def _decoded(body: bytes, content_type: str) -> list[Span]:
    try:
        found = _from_json(body.removeprefix(codecs.BOM_UTF8)) if content_type == JSON else _from_protobuf(body)
    except (ValueError, OverflowError, RecursionError) as error:
        raise Refusal(400, f"the body is not an OTLP export request ({error!s:.300})") from None
    limits.check_count(len(found))
    return found


def _from_protobuf(body: bytes) -> list[Span]:
    limits.check_protobuf(body)
    return spans.from_protobuf(body)


def _from_json(body: bytes) -> list[Span]:
    limits.check_json(body)
    try:
        return spans.from_json(body) if body else []
    except ValueError as error:
        if not _is_empty(body):
            raise error from None
        return []


def _is_empty(body: bytes) -> bool:
    """A sender may leave out an empty list."""
    try:
        top = msgspec.json.decode(body, type=_Top)
    except msgspec.DecodeError:
        return False
    if top.snake and not top.camel:  # To ignore it as an unknown field would lose every span without a word.
        raise ValueError("its keys must be in lowerCamelCase, as in `resourceSpans`")
    return not top.camel
