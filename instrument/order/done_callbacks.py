"""The order of an asyncio future's done-callbacks, among themselves and with those who wait for the future.

A future schedules its callbacks together, in the order in which they were added, and a wait is one more of them. But
most waits return at once if the future is done, although its callbacks may be yet to run. So a wait comes after them
only if it always adds its own, or if it begins in the step that made the task, which then cannot be done.
"""

import sys
from dataclasses import dataclass
from types import CellType
from typing import Any

from agentsan.instrument.order.outcomes import STRAND
from agentsan.instrument.patching import address, closure_of
from agentsan.instrument.strands import Strand, current

TURNS = "_agentsan_turns"  # Only on a future to which the user has added a callback: frameworks add too many.
OWED = "_agentsan_owed"  # On the future that stands for a wait for several.

_GATHER, _WAIT = "gather.<locals>._done_callback", "_wait.<locals>._on_completion"
#: asyncio adds these even to a future that is done.
_ALWAYS_ADDED = (
    *(_WAIT, "as_completed.<locals>._on_completion", "_AsCompletedIterator._handle_completion"),
    *("_run_until_complete_cb", *([_GATHER] if sys.version_info < (3, 12) else [])),
)


@dataclass(slots=True)
class _Turn:
    """One of the user's callbacks."""

    added_by: int
    strand: Strand | None = None  # Once it is scheduled.


class _Turns:
    def __init__(self) -> None:
        self.last: _Turn | None = None
        self.from_birth: _Turn | None = None  # The last that was added before any other strand could get at the task.
        #: By a callback's address: its own turn if it is the user's, and the turn that is sure to be before it.
        self.places: dict[int, tuple[_Turn | None, _Turn | None]] = {}

    def before(self, adder: Strand) -> _Turn | None:
        return self.last if self.last is not None and self.last.added_by == adder.key else self.from_birth


@dataclass(slots=True)
class _Owed:
    unfinished: CellType | None  # `wait` may be over before all have ended. `gather` then has no result.
    callbacks: list[Strand]


def adding(future: Any, callback: object, is_users: bool) -> None:
    if (turns := getattr(future, TURNS, None)) is None:
        setattr(future, TURNS, turns := _Turns())
    adder, task = current(), getattr(future, STRAND, None)
    is_new = task is not None and 0 < adder.step < task.key
    turn = _Turn(adder.key) if is_users else None
    is_sure = is_users or is_new or getattr(callback, "__qualname__", "") in _ALWAYS_ADDED
    turns.places[address(callback)] = turn, turns.before(adder) if is_sure else None
    if turn is not None:
        turns.last, turns.from_birth = turn, turn if is_new else turns.from_birth


def scheduling(future: Any, callback: object, strand: Strand) -> Strand | None:
    """Returns the callback that is sure to run before this one."""
    turn, before = getattr(future, TURNS).places.pop(address(callback), (None, None))
    earlier: Strand | None = before and before.strand
    if turn is not None:
        turn.strand = strand
    elif earlier is not None and getattr(callback, "__qualname__", "") in (_GATHER, _WAIT):
        _owe(closure_of(callback), earlier)
    return earlier


def _owe(cells: dict[str, CellType], callback: Strand) -> None:
    """Only the last to end finishes such a wait, and must then speak for the others."""
    if (cell := cells.get("outer", cells.get("waiter"))) is not None and (waiter := cell.cell_contents) is not None:
        if not hasattr(waiter, OWED):
            setattr(waiter, OWED, _Owed(cells.get("counter"), []))
        getattr(waiter, OWED).callbacks.append(callback)


def succeeding(waiter: Any) -> None:
    """A wait for several futures is about to get its result."""
    owed: _Owed = getattr(waiter, OWED)
    delattr(waiter, OWED)
    if owed.unfinished is None or not owed.unfinished.cell_contents:
        for callback in owed.callbacks:
            if not callback.is_blank():
                current().join(callback.mark())


def last_from_birth(task: Any) -> Strand | None:
    """The last of the callbacks that this task is sure to have had when it ended."""
    turns: _Turns | None = getattr(task, TURNS, None)
    return turns.from_birth.strand if turns is not None and turns.from_birth is not None else None
