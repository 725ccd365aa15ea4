"""Reads the lines of `strace -f -y -ttt`."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

EXITED = "exited"

_LINE = re.compile(r"(\d{1,9}) +(\d{1,12})\.(\d{6}) (.*)", re.DOTALL)
_RESUMED = re.compile(r"<\.\.\. \w+ resumed>")
_CALL = re.compile(r"(\w+)\((.*)\) += (-?\w+|\?)(?:<(.*)>| (E[A-Z]+))?", re.DOTALL)
_UNFINISHED = " <unfinished ...>"
#: A quoted string, or the path that `-y` puts after a descriptor.
_PATHS = re.compile(r'"((?:[^"\\]|\\.)*+)"|<((?:[^<>\\]|\\.)*+)>')
_ESCAPE = re.compile(rb"\\([0-7]{1,3}|x[0-9a-f]{2}|.)", re.DOTALL)
_LETTERS = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"f": b"\f", b"v": b"\v"}
#: These matter when they return. The rest matter when they begin, since the tracer then holds the caller still.
_WAITS = frozenset({"wait4", "waitid", "read", "recvmsg", "flock", "fcntl"})


@dataclass(slots=True)
class Call:
    thread: int
    time: int  # Nanoseconds since 1970.
    name: str = ""
    text: str = ""  # The arguments.
    result: int | None = None
    path: str = ""  # What the descriptor that it returned leads to.
    error: str = ""

    @property
    def worked(self) -> bool:
        return self.result is not None and self.result >= 0

    @property
    def strings(self) -> list[str]:
        return [_unescape(found[1]) for found in _PATHS.finditer(self.text) if found[1] is not None]

    @property
    def flags(self) -> str:
        return _PATHS.sub("", self.text)

    def places(self) -> Iterator[tuple[str, str]]:
        """Each path that it was given, after the folder of the descriptor before it, if there is one."""
        folder = ""
        for found in _PATHS.finditer(self.text):
            if found[1] is None:
                folder = _unescape(found[2])
            else:
                yield folder, _unescape(found[1])
                folder = ""
        if folder:
            yield folder, ""


def calls_in(lines: Iterable[bytes]) -> list[Call]:
    """In the order in which they took effect. A line that cannot be understood is passed over."""
    calls: list[Call] = []
    begun: dict[int, Call] = {}
    for line in lines:
        if (parts := _LINE.match(line.decode("latin-1").rstrip("\n"))) is None or b"\0" in line:
            continue
        call, rest = Call(int(parts[1]), int(parts[2] + parts[3]) * 1000), parts[4]
        if rest.startswith("+++ "):
            call.name = "" if "superseded" in rest else EXITED
            calls.append(call)
        elif rest.endswith(_UNFINISHED):
            call.text, begun[call.thread] = rest.removesuffix(_UNFINISHED), call
            calls.append(call)
        elif not (resumed := _RESUMED.match(rest)):
            calls.append(_finish(call, rest))
        elif (first := begun.pop(call.thread, None)) is not None:
            waits = first.text.partition("(")[0] in _WAITS
            _finish(call if waits else first, first.text + rest[resumed.end() :])
            calls += [call] if waits else []
    for call in begun.values():  # It was killed, or is still at it: an attempt counts.
        _finish(call, call.text + ") = ?")
    return [call for call in calls if call.name]


def _finish(call: Call, text: str) -> Call:
    if (parts := _CALL.match(text)) is not None:
        call.name, call.text, call.error = parts[1], parts[2], parts[5] or ""
        call.path = _unescape(parts[4] or "")
        call.result = int(parts[3], 0) if re.fullmatch(r"-?(0|[1-9]\d{0,19})|0x[0-9a-f]{1,16}", parts[3]) else None
    return call


def _unescape(text: str) -> str:
    return os.fsdecode(_ESCAPE.sub(_byte, text.encode("latin-1"))).replace("\0", "") if "\\" in text else text


def _byte(found: re.Match[bytes]) -> bytes:
    code = found[1]
    if code[:1] in b"01234567":
        return bytes([int(code, 8) & 255])
    return bytes([int(code[1:], 16)]) if len(code) == 3 else _LETTERS.get(code, code)
