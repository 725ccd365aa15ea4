"""What an event loop runs: the steps of tasks, and plain callbacks, each of which is a short strand."""

import _thread
from typing import Any

from agentsan.instrument import delays
from agentsan.instrument.log import log, running
from agentsan.instrument.order import rosters
from agentsan.instrument.order.outcomes import MARK, SEEN_BY, UNHEARD
from agentsan.instrument.patching import hide_frame
from agentsan.instrument.strands import Mark, Strand


class _Looping(_thread._local):
    #: The loop that this thread runs, and what the thread did before it started that loop.
    #: The number is 0 too for a loop that was running before recording began.
    now: tuple[int, Mark | None] = (0, None)


#: A function; its strand; the task that it is a step of; the callback whose turn is before its own.
Parts = tuple[Any, Strand, Any, Strand | None]

looping = _Looping()
_LONG_STEP_NS = delays.LONG_STEP * 1000


class Callback:
    """Stands in for a scheduled function, and runs it as a strand."""

    __slots__ = ("_parts",)  # One, since `__getattr__` makes each read of an attribute slow.

    _parts: Parts

    def __call__(self, *args: Any) -> Any:
        function, strand, task, follows = self._parts
        previous, running.strand = running.strand, strand
        began, excused = log.clock(), log.overhead + running.importing
        try:
            if log.on:
                try:
                    begin_step(strand)
                    if follows is not None and follows.loop == strand.loop and not follows.is_blank():
                        strand.join(follows.mark())
                except Exception as fault:
                    log.fault(fault)
            return function(*args)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            running.strand = previous
            if log.on:
                try:
                    if strand.blocked_at or log.clock() - began > _LONG_STEP_NS:
                        delays.blocked(strand, (began - log.zero) // 1000, excused)
                    if task is not None and task._state != "PENDING":
                        if strand.marks == strand.marks_before:
                            setattr(task, SEEN_BY, UNHEARD)
                        end_task(strand, task)
                except Exception as fault:
                    log.fault(fault)
            del self, args, function, task, follows

    # The loop names a callback in its logs; let it find the real one's name and source.
    def __getattr__(self, name: str) -> Any:
        return self._parts[0] if name == "__wrapped__" else getattr(self._parts[0], name)

    def __repr__(self) -> str:
        return repr(self._parts[0])

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._parts[0])


def begin_step(strand: Strand) -> None:
    loop, entered = looping.now
    strand.loop, strand.step, strand.blocked_at = loop or -_thread.get_ident(), log.next_id(), None
    strand.marks_before = strand.marks
    if strand.entered is not entered:
        strand.entered = entered
        strand.join(entered)
    if strand.watcher is not None:
        strand.watcher.stepping()


def end_task(strand: Strand, task: Any) -> None:
    if strand.watcher is not None:
        strand.watcher.ended(task)
    strand.end()
    setattr(task, MARK, end := strand.mark())
    if rosters.census.wanted:
        rosters.task_ended(task, end)
