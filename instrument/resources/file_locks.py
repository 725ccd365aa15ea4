"""Locks made of files: `flock`, `lockf`, and a lock file or folder that only one creator can win."""

import os
from _thread import get_ident
from types import FrameType, SimpleNamespace
from typing import Any

from agentsan.instrument.children.links import family
from agentsan.instrument.log import log
from agentsan.instrument.order.locks import acquired
from agentsan.instrument.patching import Args, Kwargs, observe
from agentsan.instrument.resources.paths import Target, resolve
from agentsan.instrument.sites import program_frame
from agentsan.instrument.strands import Hold, current
from agentsan.model.events import Tag
from agentsan.model.resources import FILE, is_file, looks_like_lock

_SHARED, _NO_WAIT, _UNLOCK = 1, 4, 8
_MOST_LOCKS = 4096
_THREADS = "races between threads that take one `lockf`, which keeps only processes apart"

#: The lock that each file descriptor holds.
held: dict[int, Hold] = {}
_claimed: dict[str, Hold] = {}
#: By process and lock, the first thread to call `lockf` with no other lock held.
_first_threads: dict[tuple[int, str], int] = {}


def claim(target: Target) -> bool:
    """Whether this exclusive creation is the taking of a lock."""
    if not looks_like_lock(target.path):
        return False
    if not target.mode:
        _claimed[target.path] = acquired(FILE + target.path, None)
    return True


def give_up(target: Target) -> bool:
    """Whether this deletion is the release of a lock."""
    if (hold := _claimed.pop(target.path, None)) is not None:
        current().release(hold)
    return hold is not None


def closing(descriptor: int) -> None:
    if (hold := held.pop(descriptor, None)) is not None:
        current().release(hold)


def _locking(args: Args, kwargs: Kwargs) -> tuple[int, str, int] | None:
    try:
        descriptor, operation = args[0] if isinstance(args[0], int) else args[0].fileno(), int(args[1])
    except (IndexError, AttributeError, ValueError, TypeError):
        return None  # The call itself will fail.
    if operation & _UNLOCK:
        closing(descriptor)
    elif (target := resolve(descriptor)) is not None:
        if (hold := _claimed.get(target.path)) and hold.owner == current().key:
            # To have made the file keeps out those who would make it, and nobody who locks it this way.
            hold.lock = f"{FILE}{target.path} (made)"
            if _is_filelocks(program_frame()):
                give_up(target)  # It was made only to be locked, and stays when that is over.
        # Even an attempt that fails shows that the file is a lock.
        current().record(Tag.FILE_LOCK, FILE + target.path, 0, False)
        return descriptor, FILE + target.path, log.now()
    return None


def _locked(args: Args, result: object, note: tuple[int, str, int] | None) -> None:
    if note is not None:
        descriptor, lock, asked = note
        closing(descriptor)
        since = _polling_since() if args[1] & _NO_WAIT else asked
        hold = held[descriptor] = acquired(lock, since, shared=bool(args[1] & _SHARED))
        current().record(Tag.FILE_LOCK, lock, hold.id, hold.shared)


def _record_locked(args: Args, result: object, note: tuple[int, str, int] | None) -> None:
    """A record lock is the whole process's: it keeps processes apart, and none of one process's strands."""
    if note is not None and family.crowded:
        if len(_first_threads) > _MOST_LOCKS:
            _first_threads.clear()
        if not current().holds and _first_threads.setdefault((os.getpid(), note[1]), get_ident()) != get_ident():
            log.blind_spot(_THREADS)
        _locked(args, result, note)


def _polling_since() -> int | None:
    """When filelock began to try again and again, if it would never have given up."""
    if not all(is_file(hold.lock) for hold in current().holds if hold.open):  # One may be its own, around each try.
        return None
    frame: FrameType | None = program_frame()
    while frame is not None and _is_filelocks(frame):
        names = frame.f_locals
        wait = names.get("wait") or SimpleNamespace(**names)  # Before version 4, these are variables.
        if all(getattr(wait, name, None) is not None for name in ("start_time", "blocking", "timeout")):
            is_endless = wait.blocking and wait.timeout < 0 and getattr(wait, "cancel_check", None) is None
            return _on_our_clock(wait.start_time) if is_endless else None
        frame = frame.f_back
    return None


def _on_our_clock(reading: object) -> int:
    """`perf_counter` is the monotonic clock, unless a test has mocked it. We do not call it, for that reason."""
    since, now = (int(reading * 1e9) - log.zero) // 1000 if type(reading) is float else -1, log.now()
    return since if 0 <= since <= now else now


def _is_filelocks(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("filelock.")


def _closing_descriptor(args: Args, kwargs: Kwargs) -> None:
    if held and args and isinstance(args[0], int):
        closing(args[0])


def observe_fcntl(fcntl: Any) -> None:
    observe(fcntl, "flock", _locking, _locked)
    observe(fcntl, "lockf", _locking, _record_locked)
    observe(os, "close", _closing_descriptor)
