"""The report that is kept beside a source's traces, so that the next reader need not analyse them again."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from agentsan.model.findings import RunReport
from agentsan.store import publishing

#: Not `.json`, which `analyze` would try to read as a trace.
_FILE = "report.saved"

_Kind = TypeVar("_Kind")


@dataclass(frozen=True, slots=True)
class Analysed:
    signature: str  # Of the trace files that were read.
    final: bool  # Whoever wrote them had finished.
    runs: tuple[RunReport, ...] = ()
    predicted_from_history: frozenset[str] = frozenset()  # Ids of runs.


def save(folder: Path, analysed: Analysed) -> None:
    """It only saves time, so it may fail."""
    with suppress(OSError):
        publishing.replace(folder / _FILE, encode(analysed).encode())


def load(folder: Path, signature: str) -> Analysed | None:
    try:
        analysed = decode((folder / _FILE).read_bytes(), Analysed)
    except (OSError, ValueError):
        return None
    return analysed if analysed.signature == signature else None


def encode(value: object) -> str:
    """The standard library's JSON, since msgspec's loses infinities and refuses file names that are not UTF-8."""
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))


def decode(text: str | bytes, kind: type[_Kind]) -> _Kind:
    """Raises ValueError."""
    try:
        return msgspec.convert(json.loads(text), kind)
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(str(error)) from None
