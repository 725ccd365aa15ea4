"""What an event loop runs: the steps of tasks, and plain callbacks, each of which is a short strand."""

import _thread
from typing import Any

from agentsan.instrument import delays
from agentsan.instrument.log import log, running
from agentsan.instrument.patching import hide_frame
from agentsan.instrument.strands import Mark, Strand


class _Looping(_thread._local):
    loop = 0  # 0 too for a loop that was running before recording began.
    entered: Mark | None = None  # What the thread did before it started the loop.


looping = _Looping()


class Callback:
    """Stands in for a scheduled function, and runs it as `strand`."""

    __slots__ = ("_follows", "_function", "_strand", "_task")

    def __init__(self, function: Any, strand: Strand, task: Any = None, follows: Strand | None = None) -> None:
        self._function, self._strand, self._task, self._follows = function, strand, task, follows

    def __call__(self, *args: Any) -> Any:
        previous, strand = running.strand, self._strand
        running.strand = strand
        began = log.now(), log.overhead + running.importing
        try:
            if log.on:
                try:
                    self._enter(strand)
                except Exception as fault:
                    log.fault(fault)
            return self._function(*args)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            running.strand = previous
            if log.on:
                try:
                    if strand.blocked_at or log.now() - began[0] > delays.LONG_STEP:
                        delays.blocked(strand, *began)
                    if self._task is not None:
                        finish_step(strand, self._task)
                except Exception as fault:
                    log.fault(fault)
            del self, args

    def _enter(self, strand: Strand) -> None:
        begin_step(strand)
        if self._follows is not None:
            if self._follows.id and self._follows.loop == strand.loop:
                strand.join(self._follows.mark())
            self._follows = None

    # The loop names a callback in its logs; let it find the real one's name and source.
    def __getattr__(self, name: str) -> Any:
        return self._function if name == "__wrapped__" else getattr(self._function, name)

    def __repr__(self) -> str:
        return repr(self._function)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._function)


def begin_step(strand: Strand) -> None:
    strand.loop, strand.step, strand.blocked_at = looping.loop or -_thread.get_ident(), log.next_id(), None
    if strand.entered is not looping.entered:
        strand.entered = looping.entered
        strand.join(looping.entered)
    if strand.watcher is not None:
        strand.watcher.stepping()


def finish_step(strand: Strand, task: Any) -> None:
    if task._state != "PENDING":
        if strand.watcher is not None:
            strand.watcher.ended(task)
        strand.end()
