"""Forces an order: holds one access back until another is over, and says whether that worked."""

import _thread
import atexit
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FrameType

from agentsan.instrument.log import log, muted, running
from agentsan.instrument.patching import Args, observe
from agentsan.instrument.sites import Role, Site, role_of
from agentsan.instrument.steering.points import Gate
from agentsan.instrument.steering.script import BEGUN, BROKEN, DONE, HELD, KEPT, Board, Script
from agentsan.instrument.steering.survey import call_around
from agentsan.instrument.steering.taps import POLL_SECONDS, Guide, Wait
from agentsan.instrument.strands import Strand
from agentsan.model.resources import FILE
from agentsan.model.unpatched import os

_sleep = time.sleep


class Pauses(Guide):
    def __init__(self, board: Board, script: Script) -> None:
        self._board, self._pauses, self._patience = board, script.pauses, int(script.patience * 1e6)
        self._linger = int(script.linger * 1e6)
        self._under_way: set[int] = set()
        self._commands: dict[int, int] = {}  # The strand that started the command which a pause waits for.
        atexit.register(self._finish_before, len(self._pauses))
        observe(os, "_exit", lambda args, kwargs: self._finish_before(len(self._pauses)))
        os.register_at_fork(after_in_child=self._under_way.clear)

    def wait_at(self, point: str, mid_step: bool) -> Wait | None:
        for index, pause in enumerate(self._pauses):
            if point in (pause.gate, pause.access) and not self._is_decided(index):
                # The pauses form a chain, so whoever has come this far is past what the earlier ones wait for.
                if index and self._pauses[index - 1].after == pause.gate:
                    self._board.flag(BEGUN.format(index - 1))
                    self._under_way.add(index - 1)
                self._finish_before(index)
                self._board.flag(HELD.format(index))
                can_wait = point == pause.gate or pause.may_block or not mid_step
                return self._wait(index, self._patience if can_wait else 0)
        return None

    def _is_decided(self, index: int) -> bool:
        return self._board.has(KEPT.format(index)) or self._board.has(BROKEN.format(index))

    def _wait(self, index: int, patience: int) -> Wait:
        deadline, release = log.now() + patience, None

        def over() -> bool:
            nonlocal release
            if self._board.has(DONE.format(index)):
                release = release or log.now() + min(self._linger, patience)
                if log.now() >= release:
                    self._board.flag(KEPT.format(index))
            elif log.now() >= deadline:
                self._board.flag(BROKEN.format(index))
            return self._is_decided(index)

        return over

    def entered(self, strand: Strand, gate: Gate) -> None:
        self._watch(gate.point, lambda: _Operation("").is_over)

    def accessed(self, strand: Strand, gate: Gate, fields: Args) -> None:
        self._watch(gate.point, lambda: _Operation(fields[2]).is_over)

    def started(self, strand: Strand, gate: Gate, site: Site, name: str) -> None:
        for index in self._watch(gate.point, lambda: lambda: False):
            self._commands[index] = strand.key

    def reaped(self, strand: Strand) -> None:
        for index in [index for index, starter in self._commands.items() if starter == strand.key]:
            self._board.flag(DONE.format(index))

    def _watch(self, point: str, ending: Callable[[], Wait]) -> list[int]:
        indexes = [index for index, pause in enumerate(self._pauses) if point == pause.after]
        for index in indexes:
            self._under_way.add(index)
            self._board.flag(BEGUN.format(index))
            with muted():
                _thread.start_new_thread(self._finish_when_over, (index, ending()))
        return indexes

    def _finish_when_over(self, index: int, is_over: Wait) -> None:
        running.muted = True
        deadline = log.now() + self._patience // 2  # A file may stay open for good, and a command run for good.
        while not is_over() and log.now() < deadline and not self._board.has(DONE.format(index)):
            _sleep(POLL_SECONDS)
        self._board.flag(DONE.format(index))

    def _finish_before(self, limit: int) -> None:
        for index in [one for one in tuple(self._under_way) if one < limit]:
            self._board.flag(DONE.format(index))


class _Operation:
    """An access is logged before it is made. It is over once its line has been left, and its file closed."""

    def __init__(self, resource: str) -> None:
        self._thread, self._call = _thread.get_ident(), call_around()
        self._path = resource.removeprefix(FILE) if resource.startswith(FILE) else ""
        self._place = self._place_of(_anchor())  # Holding the frame itself would keep the program's files open.

    def is_over(self) -> bool:
        if self._place in map(self._place_of, _upwards(sys._current_frames().get(self._thread))):
            return False
        return not (self._call is not None and not self._call.end) and not (self._path and _is_open(self._path))

    @staticmethod
    def _place_of(frame: FrameType) -> tuple[object, ...]:
        return id(frame), frame.f_code, role_of(frame.f_globals) is Role.USER and frame.f_lineno


def _anchor() -> FrameType:
    """The user's innermost frame in this strand; if there is none, the strand's outermost."""
    anchor = sys._getframe()
    for frame in _upwards(anchor):
        role = role_of(frame.f_globals)
        if role is Role.BOUNDARY:
            break
        if role is Role.USER:
            return frame
        if role not in (Role.OURS, Role.CARRIER):
            anchor = frame
    return anchor


def _upwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_open(path: str) -> bool:
    for name in os.listdir("/proc/self/fd") if os.path.isdir("/proc/self/fd") else ():
        with suppress(OSError):
            if os.readlink(f"/proc/self/fd/{name}") == path:
                return True
    return False
