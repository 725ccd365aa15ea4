"""Reads spans from files and folders, saving what it can from damaged ones."""

import codecs
import os
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import IO

import msgspec

from agentsan.analysis.traces import lines, spans, transcripts, transcripts_records
from agentsan.analysis.traces.spans import Span
from agentsan.analysis.traces.transcripts_records import Transcript
from agentsan.config import sizes
from agentsan.model import otlp
from agentsan.model.errors import UsageError, installing

_SUFFIXES = (".jsonl", ".json", ".ndjson", ".pb", ".binpb", ".otlp", ".gz")
_NOT_PADDING = re.compile(rb"[^\0]")
_OUR_START = otlp.line([], otlp.OURS).partition(b"}}")[0]
_NO_MESSAGES = "the transcript has no messages, one a line"
_LARGEST = 4096 * sizes.MIB
#: Traces shrink some ten to fifty times. Deflate can reach a thousand, on one byte repeated.
_MOST_GROWTH, _ALWAYS_UNZIPPED = 300, 64 * sizes.MIB


class UnreadableTrace(UsageError):
    """Says which file could not be read, and why."""


@dataclass
class TraceFile:
    name: str
    spans: list[Span] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    from_transcript: bool = False
    includes: set[str] = field(default_factory=set)  # The real paths of the subagents' files that were read with it.
    part: Transcript | None = None  # If it is a subagent's, whose fellows may be given too.


def read_paths(paths: Iterable[str]) -> list[TraceFile]:
    """`-` is standard input. A file named outright must be a trace; a folder must hold at least one."""
    found = []
    for path in paths:
        if path == "-":
            found.append(parse("standard input", bytes_of("standard input", sys.stdin.buffer)))
        elif os.path.isdir(path):
            found += _read_folder(Path(path))
        else:
            found.append(read_file(Path(path)))
    return by_session(found)


def by_session(files: list[TraceFile]) -> list[TraceFile]:
    """One file for each coding agent's session, however its parts were named. Other traces stay as they are."""
    if files and all(file.from_transcript and not file.spans for file in files):
        raise UnreadableTrace(f"{files[0].name}: {_NO_MESSAGES}")
    included = {path for file in files for path in file.includes}
    files = [file for file in files if not included or os.path.realpath(file.name) not in included]
    parts: dict[str, list[TraceFile]] = defaultdict(list)
    for file in files:
        if file.part is not None:
            parts[file.part.session or file.name].append(file)
    whole = [file for file in files if file.part is None and (file.spans or not file.from_transcript)]
    return whole + [_joined(some) if some[1:] else some[0] for some in parts.values()]


def _joined(parts: list[TraceFile]) -> TraceFile:
    transcript = Transcript()
    for part in filter(None, (file.part for file in parts)):
        transcript.records += part.records
        transcript.sidecars |= part.sidecars
        transcript.damage += part.damage
    return TraceFile(parts[0].name, transcripts.spans_of(transcript), transcript.damage, True, part=transcript)


def _read_folder(folder: Path) -> list[TraceFile]:
    found, errors = [], []
    for path in sorted(_candidates(folder)):
        try:
            found.append(read_file(path))
        except UnreadableTrace as error:
            errors.append(str(error))
            if _was_a_trace(path):  # Other JSON in the folder is none of our business.
                found.append(TraceFile(str(path), damage=[str(error)]))
    if not any(file.spans for file in found):
        raise UnreadableTrace(errors[0] if errors else f"{folder}: this folder holds no trace files")
    return found


def _was_a_trace(path: Path) -> bool:
    if ".otlp" in path.name or path.suffix in (".pb", ".binpb", ".gz"):
        return True
    try:
        with path.open("rb") as file:
            return b'"scopeSpans"' in (start := file.read(65536)) or (b'"resourceSpans"' in start and b"]" not in start)
    except OSError:
        return True


def _candidates(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("*") if path.name.lower().endswith(_SUFFIXES) and _is_plain(path))


def _is_plain(path: Path) -> bool:
    """A pipe that lies in a folder would never end. A broken link is tried, so that it is reported."""
    return path.is_file() or not path.exists()


def read_file(path: Path) -> TraceFile:
    try:
        with path.open("rb", buffering=sizes.MIB) as stream:
            if not (0 < os.fstat(stream.fileno()).st_size <= _LARGEST and path.is_file()):
                return parse(str(path), bytes_of(str(path), stream), path)
            # Our own files can be large, and a line at a time is quicker than holding one whole.
            is_ours = stream.read(len(_OUR_START)) == _OUR_START
            stream.seek(0)
            if is_ours and (file := _of_lines(TraceFile(str(path)), stream)).spans:
                return file
            stream.seek(0)
            return parse(str(path), stream.read(), path)
    except OSError as error:
        raise UnreadableTrace(f"{path}: {error.strerror or error}") from None


def bytes_of(name: str, stream: IO[bytes]) -> bytes:
    try:
        return sizes.at_most(stream, _LARGEST)
    except UsageError as error:
        raise UnreadableTrace(f"{name}: {error}; split it between lines") from None


def parse(name: str, data: bytes, path: Path | None = None) -> TraceFile:
    """With its path, a transcript brings in those of its subagents."""
    file = TraceFile(name)
    data = _as_utf8(_unzipped(data, file))
    if not data or data.isspace():
        raise UnreadableTrace(f"{name}: the file is empty")
    if transcripts_records.is_transcript(data):
        return _parse_transcript(data, file, path)
    problem = _parse_json(data, file) if data[0] not in b"\0\n" else _parse_binary(data, file)
    if not file.spans:
        raise UnreadableTrace(f"{name}: {f'not an OTLP trace ({problem})' if problem else 'the trace has no spans'}")
    return file


def _parse_transcript(data: bytes, file: TraceFile, path: Path | None) -> TraceFile:
    transcript = Transcript(damage=file.damage)
    agent = transcripts_records.agent_of_file(path) if path else ""
    transcript.add(file.name, data, agent)
    if path and agent:
        file.part, transcript.sidecars[agent] = transcript, transcripts_records.sidecar_of(path)
    for other in transcripts_records.subagent_files(path, transcript.session) if path and not agent else ():
        file.includes.add(os.path.realpath(other))
        agent = transcripts_records.agent_of_file(other)
        transcript.sidecars[agent] = transcripts_records.sidecar_of(other)
        try:
            transcript.add(str(other), _as_utf8(_unzipped(other.read_bytes(), file)), agent)
        except OSError as error:
            file.damage.append(f"{other}: {error.strerror}")
    file.spans, file.from_transcript = transcripts.spans_of(transcript), True
    if not file.spans and (file.damage or b'"message"' in data or not path):  # A mere summary is passed over.
        raise UnreadableTrace(f"{file.name}: {_NO_MESSAGES}")
    return file


def _unzipped(data: bytes, file: TraceFile) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    parts, at = [], 0
    room = most = min(max(_MOST_GROWTH * len(data), _ALWAYS_UNZIPPED), _LARGEST)
    try:
        while at < len(data):
            member = zlib.decompressobj(zlib.MAX_WBITS | 16)
            while at < len(data) and not member.eof:  # A little at a time, to keep what precedes any damage.
                size = 4096 if len(data) - at > 8192 else 8
                parts.append(member.decompress(data[at : at + size]))
                at, room = min(at + size, len(data)), room - len(parts[-1])
                if room < 0:
                    limit = f"{most // sizes.MIB:,} MiB, the limit for its size"
                    raise UnreadableTrace(f"{file.name}: it unzips to more than {limit}; if you trust it, unzip it")
            if not member.eof:
                file.damage.append(f"{file.name}: the gzip data is cut off")
            following = _NOT_PADDING.search(data, at - len(member.unused_data))
            at = following.start() if following else len(data)
    except zlib.error as error:
        if not any(parts):
            raise UnreadableTrace(f"{file.name}: damaged gzip data ({error})") from None
        file.damage.append(f"{file.name}: damaged gzip data ({error})")
    return b"".join(parts)


def _as_utf8(data: bytes) -> bytes:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def _parse_binary(data: bytes, file: TraceFile) -> str:
    """Protobuf starts with the byte of a line feed, as JSON after a blank line does."""
    if b'"resourceSpans"' in data[:4096] and data.lstrip(b"\0 \t\r\n").startswith((b"{", b"[")):
        return _parse_json(data, file)
    problem = ""
    for message in _messages(data):
        try:
            file.spans += spans.from_protobuf(message)
        except ValueError as error:
            problem = str(error)
        except ImportError:
            raise UnreadableTrace(f"{file.name}: reading protobuf needs a library: {installing('otlp')}") from None
    if not file.spans and b'"resourceSpans"' in data:
        return _parse_json(data, file)
    if problem:
        file.damage.append(f"{file.name} is damaged: part of it is {problem}")
    return problem


def _messages(data: bytes) -> Iterator[bytes]:
    """Pieces that each parse alone: the Collector's length-prefixed requests, or each resource of one request."""
    at = 0
    while at < len(data):
        if data[0] == 0 and not any(data[at : at + 4]):  # Padding, of which a crash can leave gigabytes.
            following = _NOT_PADDING.search(data, at)
            at += ((following.start() if following else len(data) + 3) - at) // 4 * 4
            continue
        if data[0] == 0:
            start, end = at + 4, at + 4 + int.from_bytes(data[at : at + 4])
        else:
            start, length, shift, at = at, 0, 0, at + 1
            while at < len(data) and shift < 64:
                length, shift, at = length | (data[at] & 0x7F) << shift, shift + 7, at + 1
                if data[at - 1] < 0x80:
                    break
            end = at + length
        yield data[start:end] if end <= len(data) else b"\xff"
        at = end


def _parse_json(data: bytes, file: TraceFile) -> str:
    """One document, or one a line. Returns the first problem met."""
    try:
        file.spans = [span for document in _documents(data) for span in spans.from_json(document)]
        return ""
    except ValueError as error:
        whole = str(error)
    damaged = len(file.damage)
    _of_lines(file, BytesIO(data if b"\n" in data else data.replace(b"\r", b"\n")))
    return whole if len(file.damage) > damaged else ""


def _of_lines(file: TraceFile, stream: Iterable[bytes]) -> TraceFile:
    file.spans, problems = lines.spans_in(stream)
    if problems:
        more = f", and {len(problems) - 1} more" if len(problems) > 1 else ""
        file.damage.append(f"{file.name} is damaged at {problems[0]}{more}")
    return file


def _documents(data: bytes) -> list[bytes]:
    """The whole file as one request, as an array of them, or as indented ones laid end to end."""
    if data[:64].lstrip().startswith(b"["):
        try:
            return [bytes(raw) for raw in msgspec.json.decode(data, type=list[msgspec.Raw])]
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(str(error)) from None
    return re.split(rb"(?<=\n\})\s*(?=\{)", data) if data[:64].lstrip()[1:2].isspace() else [data]
