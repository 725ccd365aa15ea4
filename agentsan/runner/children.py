"""The command's part in recording child processes: it provides for the tracer, and turns its logs into traces.

Those logs hold command lines, secrets and all. So they lie in a private temporary folder, never in the store.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from agentsan.instrument.children import commands, launching

#: Seconds. A child that reads from the program ends when the program does; any other gets no more than a moment.
_GRACE_IF_FED, _GRACE = 5.0, 0.1


@contextmanager
def provided(*, trace: bool) -> Iterator[dict[str, Any]]:
    """The entries of a session that concern children."""
    try:
        private = tempfile.mkdtemp(prefix="agentsan-")
    except OSError:
        private = ""
    try:
        yield {
            "private": private or os.devnull,
            "strace": _working_strace() if trace and private else None,
            "traced": False,
            "python": os.path.realpath(sys.executable),
            "clock": time.time_ns() - time.monotonic_ns(),
        }
    finally:
        shutil.rmtree(private, ignore_errors=True)


def _working_strace() -> str | None:
    """It may be missing, too old for our options, or forbidden, as it is in some containers and under a debugger."""
    strace, program = shutil.which("strace"), shutil.which("true", path=os.defpath)
    if strace is None or program is None:
        return None
    words = [word for word in launching.tracer_words(strace, "/dev/stderr") if word != "-DDD"]
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run([*words, program], stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
        if done.returncode == 0 and b"execve(" in done.stderr:
            return strace
    return None


def first_launch(words: Sequence[str], session: Mapping[str, Any]) -> tuple[Sequence[str], Mapping[str, str]]:
    """A program that is not Python is traced, and any Python that it starts is recorded too."""
    command = commands.describe(commands.candidates(words[0], os.environ), list(words), os.getcwd(), os.environ)
    is_python = command and (command.is_python or command.is_named_python or commands.is_deaf_python(command.words))
    if command is None or is_python or not launching.can_trace(session, command):
        return words, launching.with_recorder(os.environ, session)
    inner = {**session, "traced": True, "origin": "", "family": launching.TOP}
    extra = () if command.is_plain_shell else launching.CONVERSATION
    launch = launching.traced(session, command, launching.TOP, extra=extra)
    return launch.words, launching.with_recorder(os.environ, inner)


def collect(session: Mapping[str, Any], folder: Path, began: int) -> Iterator[Path]:
    """Yields the traces that it adds: of each tracer's log, of commands that had none, and of those still running."""
    private = Path(session["private"])
    pythons = {int(pid) for path in folder.glob("*-*") if (pid := path.name.partition("-")[0]).isdecimal()}
    if len(pythons) <= 1 and not (private.is_dir() and os.listdir(private)):
        return
    from agentsan.instrument.strace import records

    ended = time.monotonic()
    found = records.Records(session, pythons, began)
    lingering = [pid for pid, fed in found.unfinished().items() if _outlives(pid, ended, fed)]
    found.refresh()
    for name, lines in found.traces(lingering):
        with suppress(OSError):
            (folder / name).write_bytes(lines)
            yield folder / name


def _outlives(pid: int, ended: float, fed: bool) -> bool:
    while is_running(pid):
        if time.monotonic() - ended > (_GRACE_IF_FED if fed else _GRACE):
            return True
        time.sleep(0.005)
    return False


def is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] not in b"ZX"
    except FileNotFoundError:
        return not os.path.isdir("/proc/self")
    except OSError:
        return False
