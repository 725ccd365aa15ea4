"""Received spans in the form in which they are kept. Workers import this, so it needs no database."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from agentsan.analysis.traces.files import TraceFile
from agentsan.analysis.traces.spans import Span
from agentsan.store import digests


class _Content(msgspec.Struct, gc=False):
    spans: list[Span]
    damage: list[str] = []


_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.Decoder(_Content).decode


@dataclass(frozen=True, slots=True)
class Parcel:
    """What one request held for one bundle."""

    bundle: str
    digest: str
    size: int
    content: bytes
    keys: frozenset[str]  # What its spans link the bundle to.
    ending: bool  # One of its spans says that a run is over.


def pack(bundle: str, spans: list[Span], damage: list[str], keys: Iterable[str], *, ending: bool) -> Parcel:
    plain = _encode(_Content(spans, damage))
    return Parcel(bundle, digests.of_bytes(plain), len(plain), zlib.compress(plain, 1), frozenset(keys), ending)


def unpack(contents: Mapping[str, Sequence[bytes]]) -> list[TraceFile]:
    """A file for each bundle. Nothing in it depends on the order in which the parcels arrived."""
    files = []
    for bundle in sorted(contents):
        opened = [_decode(zlib.decompress(content)) for content in contents[bundle]]
        spans = sorted((span for one in opened for span in one.spans), key=lambda span: (span.start, span.id))
        files.append(TraceFile(bundle, spans, sorted({text for one in opened for text in one.damage})))
    return files
