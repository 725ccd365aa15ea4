"""Finds the files that were opened for reading and writing, and closed again with nothing written.

No probe sees what C code, `mmap` or a child does with a descriptor, so such an opening is logged as a write. A note
takes that back if the file system shows no change when the descriptor is closed, and no copy of it can be left.
"""

import os
import sys
from stat import S_ISREG
from time import clock_gettime_ns, sleep  # Bound now, so that the program's mocks are not called on our account.
from types import BuiltinFunctionType
from typing import Any

from agentsan.instrument.log import log, pass_on
from agentsan.instrument.patching import Args, Function, Kwargs, argument, observe
from agentsan.instrument.resources import attempts
from agentsan.model import unpatched
from agentsan.model.moments import Moment

State = tuple[int, int, int, int]

_SECOND = 1_000_000_000
_FILE_CLOCK = 5  # CLOCK_REALTIME_COARSE, by which Linux stamps files.
_LONGEST_TICK = _SECOND // 50
_DUPLICATING = (0, 1030)  # F_DUPFD and F_DUPFD_CLOEXEC.

#: By descriptor, the access that its opening was logged as, the file's state then, and the opening's flags.
_watched: dict[int, tuple[int, State, int]] = {}
#: Each is one pause of a millisecond. They run out, so that a program that writes all the time is not slowed.
#: There are none if `sleep` is a stand-in, such as gevent's, which would let other work run in the middle of an `open`.
_pauses = iter(range(250 if isinstance(sleep, BuiltinFunctionType) else 0))


def watch(descriptor: int, flags: int, access: int) -> None:
    """`access` is the write that the opening was logged as."""
    if flags & (os.O_TRUNC | os.O_EXCL) or (state := _state(descriptor)) is None:
        return
    _, size, _, changed = state
    # In the first two cases a write changes the size, and a truncation is logged in its own right.
    if not size or flags & os.O_APPEND or _outwait(changed):
        _watched[descriptor] = access, state, flags


def closing(descriptor: int) -> None:
    if (found := _watched.pop(descriptor, None)) is not None and log.keeping:
        access, state, flags = found
        if _state(descriptor) == state:
            attempts.note(Moment.UNTOUCHED, access, {"creating": bool(flags & os.O_CREAT)})


def forget_all(*cause: object) -> None:
    """Another process may get a copy of any descriptor."""
    _watched.clear()


def _state(descriptor: int) -> State | None:
    """None unless it is an ordinary file: what goes through a named pipe leaves no size."""
    try:
        status = unpatched.os.fstat(descriptor)
    except OSError as error:
        pass_on(error)
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) if S_ISREG(status.st_mode) else None


def _outwait(changed: int) -> bool:
    """Whether the next write is sure to be stamped later than the last. Within one tick of the clock, it is not."""
    if sys.platform != "linux" or not changed % (_SECOND // 100):  # Some file systems round their stamps.
        return changed < log.wall() - 3 * _SECOND
    while (ahead := changed - clock_gettime_ns(_FILE_CLOCK)) >= 0:
        if ahead > _LONGEST_TICK or next(_pauses, None) is None:
            return False
        sleep(0.001)
    return True


def _closing(args: Args, kwargs: Kwargs) -> None:
    if _watched and args and type(args[0]) is int:
        closing(args[0])


def _copying(args: Args, kwargs: Kwargs) -> None:
    if _watched and type(descriptor := argument(args, kwargs, 0, "fd")) is int:
        _watched.pop(descriptor, None)


def _controlling(descriptor: int, command: int, *rest: Any) -> None:
    if command in _DUPLICATING:
        _watched.pop(descriptor, None)


def _mapping(descriptor: int, *how: Any) -> None:
    _watched.pop(descriptor, None)


AUDITED: dict[str, Function] = {"fcntl.fcntl": _controlling, "mmap.__new__": _mapping, "socket.sendmsg": forget_all}


def install() -> None:
    observe(os, "close", _closing)
    observe(os, "dup", _copying)
    observe(os, "dup2", _copying)
    os.register_at_fork(before=forget_all)
