"""Reads and writes through a file that stays open while its strand waits, locks or hands it on."""

import _io
import _thread
import builtins
import io
import os
import sys
from collections.abc import Callable
from typing import Any

from agentsan.instrument.call_lines import observed_from_callers_line
from agentsan.instrument.log import log, running
from agentsan.instrument.patching import Args, Kwargs, argument, observe, observed, put_in_place
from agentsan.instrument.resources import file_locks, untouched
from agentsan.instrument.resources.accesses import record
from agentsan.instrument.resources.paths import resolve
from agentsan.instrument.resources.raw_files import attach, close, forward
from agentsan.instrument.sites import Site, here, unless_housekeeping
from agentsan.instrument.strands import current
from agentsan.model.events import Mode
from agentsan.model.resources import FILE

Opened = tuple[str, Site, int, tuple[Mode, ...]]


class _Opening(_thread._local):
    """What the audit event does not say about the `open` call in progress, and what it found out."""

    watched = False  # The file will get our hooks.
    delegated = False  # An `opener` decides which file it is.
    dir_fd: int | None = None
    opened: Opened | None = None


opening = _Opening()
#: Each is shown every file that is opened on a descriptor, which may be a pipe's.
on_descriptor: list[Callable[[Any], None]] = []


class _Handle:
    __slots__ = ("raw", "resource", "seen", "site", "writes")

    def __init__(self, raw: Any, opened: Opened) -> None:
        self.raw = raw
        self.resource, self.site, flags, modes = opened
        # Writes that only ever move forward through one open file cannot overwrite each other.
        rewrites = flags & os.O_ACCMODE == os.O_RDWR and not flags & os.O_APPEND
        self.writes = Mode.WRITE if rewrites else Mode.APPEND
        self.seen = (Mode.READ if modes[-1] is Mode.READ else self.writes, _moment()) if modes else None

    def use(self, mode: Mode) -> None:
        if not running.muted and self.seen != (mode, _moment()):
            site = here()
            record(mode, self.resource, site if site[0] else self.site)
            self.seen = mode, _moment()


def _moment() -> tuple[object, ...]:
    strand = current()
    return strand.last, strand.marks, strand.step, strand.holds


def _reading(args: Args, kwargs: Kwargs) -> None:
    args[0].use(Mode.READ)


def _writing(args: Args, kwargs: Kwargs) -> None:
    args[0].use(args[0].writes)


def _closing(args: Args, kwargs: Kwargs) -> None:
    if not (raw := args[0].raw).closed:
        file_locks.closing(raw.fileno())
        if raw.closefd:
            untouched.closing(raw.fileno())


_HOOKS = {
    "write": observed(forward(_io.FileIO.write), _writing),
    "readinto": observed(forward(_io.FileIO.readinto), _reading),
    "readall": observed(forward(_io.FileIO.readall), _reading),
    "truncate": observed(forward(_io.FileIO.truncate), lambda args, kwargs: args[0].use(Mode.WRITE)),
    "close": observed(close, _closing),
}


def _calling_open(args: Args, kwargs: Kwargs) -> None:
    opening.opened = None
    opening.watched = argument(args, kwargs, 2, "buffering") != 0
    opening.delegated = argument(args, kwargs, 7, "opener") is not None


def _called_open(args: Args, file: Any, note: object) -> None:
    opened, watched = opening.opened, opening.watched
    opening.opened, opening.watched, opening.delegated = None, False, False
    if isinstance(file, BaseException):
        return
    by_descriptor = bool(args) and isinstance(args[0], int)
    if watched:
        raw = getattr(file, "buffer", file).raw
        if opened is not None:
            _watch(raw.fileno(), opened)
        if (opened := opened or (_adopted(raw) if by_descriptor else None)) is not None:
            attach(_HOOKS, _Handle(raw, opened))
    for listener in on_descriptor if by_descriptor else ():
        listener(file)


def _adopted(raw: Any) -> Opened | None:
    """A descriptor that was opened earlier, perhaps by another strand."""
    if not log.keeping or raw.fileno() <= 2 or (site := unless_housekeeping()) is None:
        return None
    target = resolve(raw.fileno())
    if target is None or target.path.endswith(" (deleted)"):
        return None
    return FILE + target.path, site, os.O_RDWR if "+" in raw.mode else os.O_WRONLY, ()


def _calling_os_open(args: Args, kwargs: Kwargs) -> Opened | None:
    dir_fd = kwargs.get("dir_fd")
    opening.dir_fd = dir_fd if isinstance(dir_fd, int) else None
    return opening.opened


def _called_os_open(args: Args, descriptor: int, earlier: Opened | None) -> None:
    if (opened := opening.opened) is not None and opened is not earlier and not opening.delegated:
        _watch(descriptor, opened)


def _watch(descriptor: int, opened: Opened) -> None:
    _, _, flags, modes = opened
    if flags & os.O_RDWR and modes[-1] is not Mode.READ:
        untouched.watch(descriptor, flags, current().last)


def _may_warn(args: Args, kwargs: Kwargs) -> bool:
    """`open` warns of line buffering in binary mode and, if Python is asked to, of a missing encoding.

    An opener may warn too, and name its caller.
    """
    buffering = argument(args, kwargs, 2, "buffering", -1)
    return bool(sys.flags.warn_default_encoding) or opening.delegated or type(buffering) is not int or buffering == 1


def install() -> None:
    wrapper = observed_from_callers_line(builtins.open, _calling_open, _called_open, _called_open, _may_warn)
    put_in_place(builtins, "open", wrapper)
    io.open = _io.open = builtins.open
    observe(os, "open", _calling_os_open, _called_os_open)
    untouched.install()
