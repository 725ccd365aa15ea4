"""Starts a sandbox, gives it its input, passes signals on to it, and waits until nothing of it is left."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from agentsan.harness.sandbox import inside

#: With -P, a file in the workspace cannot stand in for one of our modules.
_BOOT = (
    "import sys, pathlib; sys.path.append(sys.argv[1]); from agentsan.harness.sandbox import inside; "
    "inside.main(pathlib.Path(sys.argv[2]), int(sys.argv[3]))"
)
_HOME = Path(__file__).parents[3]


class Input:
    """Gives each rerun what the first run read. A terminal is the first run's alone."""

    def __init__(self, *, repeated: bool) -> None:
        self._chunks: list[bytes] = []
        self._started = False
        self._kept = repeated and sys.stdin is not None and not os.isatty(0)

    def take(self) -> tuple[int | None, Iterable[bytes]]:
        first, self._started = not self._started, True
        if not self._kept:
            return None if first else subprocess.DEVNULL, ()
        return subprocess.PIPE, self._reading() if first else self._chunks[:]

    def _reading(self) -> Iterator[bytes]:
        while chunk := os.read(0, 65536):
            self._chunks.append(chunk)
            yield chunk


def launch(
    walls: Sequence[str], exchange: Path, place: Path, variables: Mapping[str, str], given: Input, output: Path | None
) -> int | None:
    """Gives the signal that we were sent meanwhile, if any. With `output`, the program prints to that file."""
    received: list[int] = []
    reading, writing = os.pipe()

    def relay(number: int, frame: object) -> None:
        received.append(number)
        with suppress(OSError):
            os.write(writing, bytes([number]))

    heeded = [number for number in inside.STOPPING if signal.getsignal(number) is not signal.SIG_IGN]
    previous = {number: signal.signal(number, relay) for number in heeded}
    try:
        command = [*walls, sys.executable, "-P", "-c", _BOOT, str(_HOME), str(exchange), str(reading)]
        _wait(_start(command, place, variables, given, output, reading))
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        os.close(reading)
        os.close(writing)
    return received[0] if received else None


def _start(
    command: list[str], place: Path, variables: Mapping[str, str], given: Input, output: Path | None, control: int
) -> "subprocess.Popen[bytes]":
    source, chunks = given.take()
    with open(output or os.devnull, "wb") as printed:
        # In a session of its own, it cannot type into our terminal, and Ctrl-C does not kill it before it reports.
        child = subprocess.Popen(
            command,
            bufsize=0,
            cwd=place,
            env=variables,
            stdin=source,
            stdout=printed if output else None,
            stderr=subprocess.DEVNULL if output else None,
            pass_fds=[control],
            start_new_session=True,
        )
    if child.stdin is not None:
        threading.Thread(target=_feed, args=(child.stdin, chunks), daemon=True).start()
    return child


def _feed(pipe: IO[bytes], chunks: Iterable[bytes]) -> None:
    with suppress(OSError), pipe:
        for chunk in chunks:
            while chunk:
                chunk = chunk[pipe.write(chunk) :]


def _wait(child: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "linux":  # Until it is reaped, its id cannot pass to somebody else's group.
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    else:
        child.wait()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
