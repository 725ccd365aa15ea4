"""Tries strace when a child first needs it. `instrument.children.tracer_trial` is the side that asks."""

import fcntl
import os
import select
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from agentsan.instrument.children import launching
from agentsan.instrument.children.tracer_trial import DOOR, FOLDER, VERDICT, WORKS


@contextmanager
def on_request(strace: str, private: str) -> Iterator[None]:
    """If this cannot be set up there is no verdict, and children's command lines are read instead."""
    with ExitStack() as stack:
        with suppress(OSError, RuntimeError):
            _listen(strace, private, stack)
        yield


def _listen(strace: str, private: str, stack: ExitStack) -> None:
    os.mkdir(os.path.join(private, FOLDER))
    os.mkfifo(os.path.join(private, DOOR))
    door = os.open(os.path.join(private, DOOR), os.O_RDONLY | os.O_NONBLOCK)
    stack.callback(os.close, door)
    over, ending = os.pipe()
    stack.callback(os.close, over)
    stack.callback(os.close, ending)
    verdict = stack.enter_context(open(os.path.join(private, VERDICT), "wb", buffering=0))
    thread = threading.Thread(target=_answer, args=(strace, door, over, verdict), daemon=True)
    _start_deaf(thread)
    stack.callback(thread.join)
    stack.callback(os.write, ending, b".")
    fcntl.flock(verdict, fcntl.LOCK_EX)


def _start_deaf(thread: threading.Thread) -> None:
    """A signal that this thread took would not wake the main one, which passes signals on to the program."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        thread.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _answer(strace: str, door: int, over: int, verdict: BinaryIO) -> None:
    waiting = select.poll()
    waiting.register(door, select.POLLIN)
    waiting.register(over, select.POLLIN)
    with suppress(OSError), verdict:
        if over not in dict(waiting.poll()) and _works(strace):
            verdict.write(WORKS)


def _works(strace: str) -> bool:
    """It may be too old for our options, or forbidden, as it is in some containers and under a debugger."""
    if (program := shutil.which("true", path=os.defpath)) is None:
        return False
    words = [word for word in launching.tracer_words(strace, "/dev/stderr") if word != "-DDD"]
    try:
        done = subprocess.run([*words, program], stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0 and b"execve(" in done.stderr
