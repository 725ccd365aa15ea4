"""Runs the program as the shell would have, and stays alive to report whatever happens to it."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from agentsan.model.errors import UsageError
from agentsan.runner.bystander import Bystander

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_FORWARDED = (*_STOPPING, signal.SIGUSR1, signal.SIGUSR2)
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)


@dataclass(frozen=True)
class Outcome:
    status: int  # As a shell gives it: 128 plus the number, for a signal.
    signal: str | None  # The signal that ended the program, or that it was sent through us.


def execute(
    command: Sequence[str], environment: Mapping[str, str], meanwhile: Callable[[], object] = lambda: None
) -> Outcome:
    # A signal that we were told to ignore, as under nohup, stays ignored for the program too.
    heeded = [number for number in _FORWARDED if signal.getsignal(number) is not signal.SIG_IGN]
    with closing(Bystander(heeded)) as bystander:
        relay = _SignalRelay(bystander)
        previous = {number: signal.signal(number, relay.receive) for number in heeded}
        try:
            child = relay.attach(_start(command, environment))
            try:
                meanwhile()
            finally:
                code = child.wait()
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
    if code < 0:
        return Outcome(128 - code, _name(-code))
    return Outcome(code, relay.stopped_by)


def _start(command: Sequence[str], environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    sys.stderr.flush()
    try:
        # Giving a folder keeps it from using `posix_spawn`, whose children inherit one more ignored signal.
        return subprocess.Popen(command, env=environment, close_fds=False, cwd=os.curdir)
    except OSError as error:
        raise UsageError(f"{command[0]}: cannot be run: {error.strerror}") from None


class _SignalRelay:
    """Passes on the signals that the program has not had already, as a member of our process group."""

    def __init__(self, bystander: Bystander) -> None:
        self._bystander = bystander
        self._child: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []
        self._waiting: list[int] = []
        self._busy = threading.Lock()
        self.stopped_by: str | None = None

    def attach(self, child: "subprocess.Popen[bytes]") -> "subprocess.Popen[bytes]":
        self._child = child
        for number in self._early:
            child.send_signal(number)
        return child

    def receive(self, number: int, frame: object) -> None:
        """One handler can interrupt another. It then leaves its signal to that one, so that they go in turn."""
        self._waiting.append(number)
        while self._waiting and self._busy.acquire(blocking=False):
            try:
                while self._waiting:
                    self._pass_on(self._waiting.pop(0))
            finally:
                self._busy.release()

    def _pass_on(self, number: int) -> None:
        if number in _STOPPING:
            self.stopped_by = _name(number)
        to_group = self._bystander.also_got(number)
        if to_group is None:
            to_group = number in _FROM_KEYBOARD and _in_foreground()
        if self._child is None:
            self._early.append(number)
        elif not (to_group and _is_in_our_group(self._child.pid)):
            self._child.send_signal(number)


def _is_in_our_group(pid: int) -> bool:
    try:
        return os.getpgid(pid) == os.getpgrp()
    except OSError:
        return False


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
