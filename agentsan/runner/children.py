"""The command's part in recording child processes: it provides for the tracer, and turns its logs into traces.

Those logs hold command lines, secrets and all. So they lie in a private temporary folder, never in the store.
"""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from agentsan.instrument.children import commands, launching
from agentsan.instrument.children.tracer_trial import FOLDER, has_passed
from agentsan.runner import tracer_trial
from agentsan.store.processes import is_running

#: Seconds. A child that reads from the program ends when the program does; any other gets no more than a moment.
_GRACE_IF_FED, _GRACE = 5.0, 0.1


@contextmanager
def provided(*, trace: bool) -> Iterator[dict[str, Any]]:
    """The entries of a session that concern children."""
    with ExitStack() as stack:
        try:
            private = tempfile.mkdtemp(prefix="agentsan-")
            stack.callback(shutil.rmtree, private, ignore_errors=True)
        except OSError:
            private = ""
        strace = shutil.which("strace") if trace and private and sys.platform == "linux" else None
        if strace is not None:
            stack.enter_context(tracer_trial.on_request(strace, private))
        yield {
            "private": private or os.devnull,
            "strace": strace,
            "traced": False,
            "python": os.path.realpath(sys.executable),
            "clock": time.time_ns() - time.monotonic_ns(),
        }


def try_tracer_now(session: Mapping[str, Any]) -> None:
    """For a command that is about to record itself, and would take the trial for a child of the run's."""
    has_passed(session["private"])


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
    if len(pythons) <= 1 and not (private.is_dir() and set(os.listdir(private)) - {FOLDER}):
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
