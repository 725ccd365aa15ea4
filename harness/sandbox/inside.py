"""The sandbox's first process. It has the usual runner record the program, bounds it, and ends all that it started."""

import ctypes
import gc
import os
import pickle
import select
import signal
import subprocess
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agentsan.model.errors import UsageError
from agentsan.runner import record
from agentsan.store import saved

JOB, REPORT, REFUSAL, TIMED_OUT = "job", "report", "refusal", "timed-out"
STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

_GRACE_SECONDS = 3
_TICK_SECONDS = 0.01
_SET_CHILD_SUBREAPER = 36


def main(exchange: Path, control: int) -> None:
    """Each byte on `control` is a signal for the program. Its end means that whoever started us is gone."""
    words, options, timeout = pickle.loads((exchange / JOB).read_bytes())
    if sys.platform == "linux":  # A daemon that cuts itself loose falls to us, and so can still be found.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if (runner := os.fork()) == 0:
        os.close(control)
        os._exit(_record(exchange, words, options))
    try:
        _supervise(runner, control, timeout, exchange)
    finally:
        while _kill_all(sparing=0):
            time.sleep(_TICK_SECONDS)


def _record(exchange: Path, words: list[str], options: record.Options) -> int:
    gc.disable()
    for number in STOPPING:  # The runner passes them on while the program lives. After that, the report is wanted.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda number, frame: None)
    try:
        report = record.run_command(words, options, lambda text: print(f"agentsan: {text}", file=sys.stderr))
        (exchange / REPORT).write_text(saved.encode(report))
    except UsageError as error:
        (exchange / REFUSAL).write_text(str(error), errors="replace")
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _supervise(runner: int, control: int, timeout: float | None, exchange: Path) -> None:
    deadline, last_chance, wanted = time.monotonic() + (timeout or float("inf")), float("inf"), 0
    while runner not in _reaped():
        if select.select([control], [], [], _TICK_SECONDS)[0]:
            if not (received := os.read(control, 1)):
                return
            wanted = received[0]
        overdue = time.monotonic() > deadline
        if (wanted or overdue) and _descendants(runner):  # Else the program is yet to start, or has ended.
            if not wanted:
                (exchange / TIMED_OUT).touch()
            os.kill(runner, wanted or signal.SIGTERM)
            deadline, last_chance, wanted = float("inf"), min(last_chance, time.monotonic() + _GRACE_SECONDS), 0
        if time.monotonic() > last_chance:
            _kill_all(sparing=runner)


def _reaped() -> Iterator[int]:
    with suppress(ChildProcessError):
        while ended := os.waitpid(-1, os.WNOHANG)[0]:
            yield ended


def _kill_all(sparing: int) -> bool:
    """Whether there was anything left that we may kill."""
    killed = False
    for process in _descendants(os.getpid()):
        if process != sparing:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(process, signal.SIGKILL)
                killed = True
    if not sparing:
        list(_reaped())
    return killed


def _descendants(root: int) -> list[int]:
    children = defaultdict(list)
    for process, parent in _processes():
        children[parent].append(process)
    found = list(children[root])
    for process in found:
        found += children.pop(process, ())
    return found


def _processes() -> Iterator[tuple[int, int]]:
    if sys.platform == "linux":
        for name in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(OSError, IndexError):
                yield int(name), int(Path(f"/proc/{name}/stat").read_bytes().rpartition(b")")[2].split()[1])
    else:
        with subprocess.Popen(["ps", "-A", "-o", "pid=", "-o", "ppid="], stdout=subprocess.PIPE) as listing:
            rows = [row.split() for row in listing.communicate()[0].splitlines()]
        yield from ((int(process), int(parent)) for process, parent in rows if int(process) != listing.pid)
