"""Tells a signal that was sent to our whole process group from one that was sent to us alone.

The kernel does not say which it was. So an idle process stands in the group with those signals blocked, and whatever
is pending there went to everyone. It is `cat` and not a fork of ours, which `pkill agentsan` would signal too.
A signal that went to the bystander and not to us, as from `pkill cat`, is forgotten after a moment.
"""

import os
import re
import shutil
import signal
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

#: A bystander that has been killed takes no more signals, and so tells nothing.
_PENDING = re.compile(rb"^State:\t[^ZX].*^ShdPnd:\s*(\w+)", re.MULTILINE | re.DOTALL)
#: In seconds. One signal reaches all of a group well within this, even from a sender that goes through them in turn.
_GRACE = 0.25


class Bystander:
    def __init__(self, numbers: Collection[int]) -> None:
        self._numbers = numbers
        self._reading, self._writing = os.pipe()  # It ends with this pipe, and so with us, however we end.
        self._pid = self._start()
        self._unclaimed: set[int] = set()
        self._ageing: set[int] = set()  # Those that the last sweep saw.
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._sweeper = threading.Thread(target=self._sweep, name="agentsan-bystander", daemon=True)
        self._sweeper.start()

    def also_got(self, number: int) -> bool | None:
        """Each signal counts once. None where there is no telling, as on a system without /proc."""
        with self._lock:
            if (pending := self._pending(self._pid)) is None:
                return None
            self._collect(pending)
            got = number in self._unclaimed
            self._unclaimed.discard(number)
            self._ageing.discard(number)
            return got

    def _collect(self, pending: set[int]) -> None:
        if pending:  # Nothing clears another's pending signals, so a fresh bystander takes over.
            spent, self._pid = self._pid, self._start()
            self._unclaimed |= self._pending(spent) or pending
            _stop(spent)

    def _sweep(self) -> None:
        """Drops each signal that is still unclaimed when it is seen for the second time."""
        signal.pthread_sigmask(signal.SIG_BLOCK, self._numbers)  # They have to interrupt the main thread's wait.
        while not self._closing.wait(_GRACE):
            with self._lock:
                pending = self._pending(self._pid) or set()
                if not pending.isdisjoint(self._ageing):
                    self._collect(pending)
                self._unclaimed -= self._ageing
                self._ageing = (self._unclaimed | pending) - self._ageing

    def close(self) -> None:
        self._closing.set()
        self._sweeper.join()
        _stop(self._pid)
        os.close(self._reading)
        os.close(self._writing)

    def _start(self) -> int | None:
        if (cat := shutil.which("cat", path=os.defpath) or shutil.which("cat")) is None:
            return None
        streams = [(os.POSIX_SPAWN_DUP2, self._reading, 0), (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        try:
            return os.posix_spawn(cat, ["cat"], {}, file_actions=streams, setsigmask=self._numbers)
        except OSError:
            return None

    def _pending(self, pid: int | None) -> set[int] | None:
        with suppress(OSError):
            if pid and (mask := _PENDING.search(Path(f"/proc/{pid}/status").read_bytes())):
                return {number for number in self._numbers if int(mask[1], 16) >> (number - 1) & 1}
        return None


def _stop(pid: int | None) -> None:
    if pid is not None:
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
