"""Tells a signal that was sent to our whole process group from one that was sent to us alone.

The kernel does not say which it was. So an idle process stands in the group with those signals blocked, and whatever
is pending there went to everyone. It is `cat` and not a fork of ours, which `pkill agentsan` would signal too.
"""

import os
import re
import shutil
import signal
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

#: A bystander that has been killed takes no more signals, and so tells nothing.
_PENDING = re.compile(rb"^State:\t[^ZX].*^ShdPnd:\s*(\w+)", re.MULTILINE | re.DOTALL)


class Bystander:
    def __init__(self, numbers: Collection[int]) -> None:
        self._numbers = numbers
        self._reading, self._writing = os.pipe()  # It ends with this pipe, and so with us, however we end.
        self._pid = self._start()
        self._unclaimed: set[int] = set()

    def also_got(self, number: int) -> bool | None:
        """Each signal counts once. None where there is no telling, as on a system without /proc."""
        if (pending := self._pending(self._pid)) is None:
            return None
        if pending:  # Nothing clears another's pending signals, so a fresh bystander takes over.
            spent, self._pid = self._pid, self._start()
            self._unclaimed |= self._pending(spent) or pending
            _stop(spent)
        got = number in self._unclaimed
        self._unclaimed.discard(number)
        return got

    def close(self) -> None:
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
