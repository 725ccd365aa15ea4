"""Cancellations: who asked for one, and what the task did about it."""

import _thread
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple
from weakref import ref

from agentsan.instrument.log import log, running
from agentsan.instrument.moments import called_by_user, note
from agentsan.instrument.patching import Args, Kwargs, guarded
from agentsan.instrument.sites import Site, here
from agentsan.instrument.strands import Strand, current
from agentsan.model.events import Kind, Tag
from agentsan.model.moments import By, Moment

_ACTS = frozenset({Tag.ACCESS, Tag.ENTER, Tag.EXIT})
_LONGEST_CONTEXT = 20


class Block(NamedTuple):
    """A part of a task that can be cancelled on its own, such as `async with asyncio.timeout(1)`."""

    site: Site
    since: int  # The note of its beginning.


def block_here() -> Block:
    return Block(here(), note(Moment.BLOCK_BEGINS))


class _Shutdown(_thread._local):
    depth = 0


_shutdown = _Shutdown()


def shutting_down(args: Args, kwargs: Kwargs) -> bool:
    """A loop that shuts down cancels and awaits what is left. The program asked for neither."""
    _shutdown.depth += 1
    note(Moment.SHUTDOWN)
    return True


def shut_down(args: Args, outcome: object, began: bool | None) -> None:
    if began:
        _shutdown.depth -= 1
        note(Moment.SHUTDOWN_OVER)


def is_shutting_down() -> bool:
    return bool(_shutdown.depth)


def cause_of(caller: FrameType) -> By:
    """By the function that called `cancel`."""
    if caller.f_code.co_name in ("_cancel_and_wait", "_on_timeout"):
        return By.TIMEOUT
    return By.GROUP if caller.f_globals.get("__name__") == "asyncio.taskgroups" else By.REQUEST


def cancel(target: Strand, by: By, site: Site | None = None, **values: object) -> None:
    _request(Moment.CANCEL, target, site, {"by": by, **values})


def cancel_ended(target: Strand, seen_by: int) -> None:
    """It stops nothing, but says that the work was not wanted. A library only tidies up that way."""
    if seen_by != current().key and called_by_user():
        _request(Moment.TOO_LATE, target, None, {})


def _request(what: str, target: Strand, site: Site | None, values: dict[str, object]) -> None:
    if _shutdown.depth:
        return
    canceller = current()
    if canceller.kind is Kind.TASK:
        note(Moment.WOKEN, canceller.woken_after)
    note(what, target.key, site or here(), canceller, **values)


def give_up(target: Strand, by: By = By.TIMEOUT) -> None:
    """The current strand stops waiting for `target`, which is not told and goes on."""
    if not _shutdown.depth:
        note(Moment.GAVE_UP, target.key, here(), by=by)


def cancel_task(
    task: Any,
    strand: Strand,
    by: By,
    block: Block | None = None,
    site: Site | None = None,
    obeyed: Callable[[], bool] | None = None,
) -> None:
    """Further requests while one is pending add nothing: anyio makes one for each `await`.

    `obeyed` is for a task whose wrapper catches the cancellation, so that it always seems to end as usual.
    """
    if _shutdown.depth or (strand.watcher is not None and strand.watcher.asked_again()):
        return
    if block is not None:
        note(Moment.BLOCK, block.since)
    cancel(strand, by, site or (block and block.site))
    strand.watcher = _Unwinding(task, strand, obeyed)


class _Unwinding:
    """Follows a task from its cancellation until it ends, or leaves the block that was cancelled."""

    def __init__(self, task: Any, strand: Strand, obeyed: Callable[[], bool] | None) -> None:
        self._task, self._strand, self._obeyed = ref(task), strand, obeyed
        self._pending_before: int = task.cancelling()
        self._steps = 0
        self._swallowed = self._carried_on = self._insisted = False

    def asked_again(self) -> bool:
        self._insisted |= self._swallowed
        return not self._resumed()

    def stepping(self) -> None:
        if not self._resumed():
            self._steps += 1
            if self._steps <= 2:
                note(Moment.DELIVERED if self._steps == 1 else Moment.LINGERS, strand=self._strand)

    def recording(self, tag: str) -> None:
        if tag in _ACTS:
            self.acting()
        elif tag == Tag.JOIN:
            self._resumed()

    def acting(self) -> None:
        if running.strand is self._strand:
            guarded(self._act)

    def ended(self, task: Any) -> None:
        if not self._resumed():
            self._strand.watcher = None
            obeyed = self._obeyed() if self._obeyed else task._state == "CANCELLED"
            note(Moment.STOPPED, strand=self._strand, obeyed=obeyed and not self._insisted)

    def _act(self) -> None:
        if self._resumed() or self._carried_on or not self._steps or _is_unwinding():
            return
        # Once its coroutine has returned or yielded, what the task schedules is asyncio's doing.
        if (task := self._task()) is None or not getattr(task.get_coro(), "cr_running", True):
            return
        if not self._swallowed:
            self._swallowed = True
            note(Moment.SWALLOWED, strand=self._strand)
        if self._steps > 1:
            self._carried_on = True
            note(Moment.CARRIED_ON, strand=self._strand)

    def _resumed(self) -> bool:
        task = self._task()
        if task is not None and (self._obeyed or task.cancelling() > self._pending_before):
            return False
        self._strand.watcher = None
        if log.on:
            note(Moment.RESUMED, strand=self._strand)
        return True


def _is_unwinding() -> bool:
    """Whether this runs in an `except`, a `finally` or an `__exit__` that a cancellation has led to."""
    error, cancelled = sys.exception(), sys.modules["asyncio"].CancelledError
    for _ in range(_LONGEST_CONTEXT):
        if error is None:
            return False
        if isinstance(error, cancelled | GeneratorExit | BaseExceptionGroup):
            return True
        error = error.__context__
    return False
