"""Reads spans from files and folders, saving what it can from damaged ones."""

import codecs
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

from agentsan.analysis.traces import spans
from agentsan.analysis.traces.spans import Span
from agentsan.model.errors import UsageError

_SUFFIXES = (".jsonl", ".json", ".ndjson", ".pb", ".binpb", ".otlp", ".gz")


class UnreadableTrace(UsageError):
    """Says which file could not be read, and why."""


@dataclass
class TraceFile:
    name: str
    spans: list[Span] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)


def read_paths(paths: Iterable[str]) -> list[TraceFile]:
    """`-` is standard input. A file named outright must be a trace; a folder must hold at least one."""
    found = []
    for path in paths:
        if path == "-":
            found.append(parse("standard input", sys.stdin.buffer.read()))
        elif os.path.isdir(path):
            found += _read_folder(Path(path))
        else:
            found.append(read_file(Path(path)))
    return found


def _read_folder(folder: Path) -> list[TraceFile]:
    found, errors = [], []
    for path in sorted(_candidates(folder)):
        try:
            found.append(read_file(path))
        except UnreadableTrace as error:
            errors.append(str(error))
            if ".otlp" in path.name:  # Other JSON in the folder is none of our business.
                found.append(TraceFile(str(path), damage=[str(error)]))
    if not any(file.spans for file in found):
        raise UnreadableTrace(errors[0] if errors else f"{folder}: this folder holds no trace files")
    return found


def _candidates(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("*") if path.name.lower().endswith(_SUFFIXES) and not path.is_dir())


def read_file(path: Path) -> TraceFile:
    try:
        return parse(str(path), path.read_bytes())
    except OSError as error:
        raise UnreadableTrace(f"{path}: {error.strerror or error}") from None


def parse(name: str, data: bytes) -> TraceFile:
    file = TraceFile(name)
    data = _as_utf8(_unzipped(data, file))
    if not data or data.isspace():
        raise UnreadableTrace(f"{name}: the file is empty")
    problem = _parse_json(data, file)
    if not file.spans:
        raise UnreadableTrace(f"{name}: {f'not an OTLP trace ({problem})' if problem else 'the trace has no spans'}")
    return file


def _unzipped(data: bytes, file: TraceFile) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    parts = []
    try:
        while data:
            member = zlib.decompressobj(zlib.MAX_WBITS | 16)
            parts.append(member.decompress(data))
            if not member.eof:
                file.damage.append(f"{file.name}: the gzip data is cut off")
            data = member.unused_data.lstrip(b"\0")
    except zlib.error as error:
        if not parts:
            raise UnreadableTrace(f"{file.name}: damaged gzip data ({error})") from None
        file.damage.append(f"{file.name}: damaged gzip data ({error})")
    return b"".join(parts)


def _as_utf8(data: bytes) -> bytes:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def _parse_json(data: bytes, file: TraceFile) -> str:
    """One document, or one a line. Returns the first problem met."""
    try:
        file.spans = spans.from_json(data)
        return ""
    except ValueError as error:
        whole = str(error)
    problems = []
    for number, line in enumerate(BytesIO(data if b"\n" in data else data.replace(b"\r", b"\n")), 1):
        try:
            file.spans += spans.from_json(line) if not line.isspace() else ()
        except ValueError as error:
            if not line.lstrip().startswith((b'{"resourceLogs"', b'{"resourceMetrics"')):
                problems.append(f"line {number}: {error}")
    if problems:
        more = f", and {len(problems) - 1} more" if len(problems) > 1 else ""
        file.damage.append(f"{file.name} is damaged at {problems[0]}{more}")
    return whole if problems else ""
