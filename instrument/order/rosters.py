"""Rosters hold the work still running, as in asyncio's recipe `task.add_done_callback(tasks.discard)`.

Whoever waits for all that is left in one would have waited for those that have gone, had they been slower.
So it comes after them too. `memory/waits.py` finds the code that waits.
"""

import sys
from collections import deque
from functools import partial
from inspect import getattr_static
from itertools import repeat
from operator import is_
from types import BuiltinFunctionType, FrameType
from typing import Any
from weakref import ref

from agentsan.instrument.memory.values import CONTAINERS, bases_of, is_one_of, is_referable, members_of
from agentsan.instrument.moments import note
from agentsan.instrument.order.departures import Departures
from agentsan.instrument.order.outcomes import MARK, STRAND
from agentsan.instrument.patching import Args, Attached, address
from agentsan.instrument.recent import Recent
from agentsan.instrument.strands import Mark, Strand, current
from agentsan.model.events import Kind
from agentsan.model.moments import Moment

REMOVING = ("discard", "remove", "pop")

_MOST_SEARCHED = 1000
_ENTERED = "_agentsan_entered"


class _Gone:
    def __init__(self) -> None:
        self.ended = Departures()
        #: A pool's future wakes its waiters before it runs its callbacks, so only an empty roster speaks for those.
        self.called_back = Departures()


_referable = Attached(_Gone)
#: By address. A list or a dict cannot be weakly referenced, so watched code has to say when it makes a new one.
_others: Recent[_Gone] = Recent(2000)
#: By step of a loop, what was left in it, and when that one had entered. A retry may take its place.
_just_left: Recent[tuple[Departures, int]] = Recent(4)
_by_loop = Attached(Departures)
_by_census: Attached[list[Departures]] = Attached(list)


class _Census:
    wanted = False  # Some watched function waits for `asyncio.all_tasks()`.


census = _Census()
#: The lines that have a task leave a set at which nothing ever looks. It only keeps the task alive.
forgetting: set[tuple[str, int]] = set()


def is_forgotten(frame: FrameType) -> bool:
    """Whether the done-callback that this frame adds tells nobody of the task's end."""
    return bool(forgetting) and (frame.f_code.co_filename, frame.f_lineno) in forgetting


def _find(roster: object) -> _Gone | None:
    return _referable.get(roster) if is_referable(roster) else _others.get(address(roster))


def _of(roster: object) -> _Gone:
    if is_referable(roster):
        return _referable.of(roster)
    return _find(roster) or _others.add(address(roster), _Gone())


def forget(new: object) -> None:
    _others.drop(address(new))


def emptying(roster: object) -> None:
    """Had those that have gone been slower, they would be thrown out now, and no later wait would be for them."""
    if (gone := _find(roster)) is not None:
        gone.ended, gone.called_back = Departures(), Departures()


def entering(future: Any) -> None:
    """The program gives an asyncio future a done-callback, as it does when it puts one in a roster."""
    if hasattr(future, _ENTERED):
        return
    strand = current()
    setattr(future, _ENTERED, strand.last if hasattr(future, STRAND) else note(Moment.TRACKED))
    if strand.step and (left := _just_left.get(strand.step)) is not None:  # Nobody can look between the two.
        left[0].add(left[1], strand.mark())


def _entry(future: object) -> int:
    """The event at which an asyncio future entered its roster, as near as is known."""
    strand = getattr(future, STRAND, None)
    return getattr(future, _ENTERED, 0) or (0 if strand is None else strand.born)


def calling_back(callback: Any, strand: Strand, future: object, on_a_loop: bool) -> None:
    """A done-callback, which may be a roster's own method, is about to run. Its strand knows of the work's end."""
    method = callback.func if type(callback) is partial else callback
    if type(method) is not BuiltinFunctionType:
        strand.calls_back = ref(future) if is_referable(future) else None
    elif method.__name__ in REMOVING and is_one_of(method.__self__, CONTAINERS):
        _leave(method.__self__, strand, future, on_a_loop)


def removing(roster: object) -> None:
    """Only the work itself, or its done-callback, can say that it has done."""
    strand = current()
    if strand.calls_back is not None:
        _leave(roster, strand, strand.calls_back(), bool(strand.loop))
    elif strand.kind is Kind.TASK and (loop := sys.modules["asyncio"]._get_running_loop()) is not None:
        _leave(roster, strand, sys.modules["asyncio"].current_task(loop), True)


def _leave(roster: object, strand: Strand, future: object, on_a_loop: bool) -> None:
    if future is None or not _holds(roster, future):
        return
    if type(roster) is deque and roster.maxlen is not None:  # It may push out work that is still running.
        return
    gone, entered = _of(roster), _entry(future) if on_a_loop else strand.born
    (gone.ended if on_a_loop else gone.called_back).add(entered, strand.mark())
    if on_a_loop and strand.step:
        _just_left.add(strand.step, (gone.ended, entered))
    if not on_a_loop and (ended := getattr_static(future, MARK, None)) is not None:
        gone.ended.add(entered, ended)


def _holds(roster: Any, future: object) -> bool:
    """A large roster is taken at its last member's word, since a search for each would be quadratic."""
    if type(roster) is set:
        return future in roster
    for members in (dict.keys(roster), dict.values(roster)) if isinstance(roster, dict) else (roster,):
        try:
            if _is_future(next(reversed(members), None)):
                return len(members) > _MOST_SEARCHED or any(map(is_, members, repeat(future)))
        except RuntimeError:  # Another thread has changed it meanwhile.
            return True
    return False


def _is_future(member: object) -> bool:
    return any("add_done_callback" in members_of(base) for base in bases_of(type(member)))


def task_ended(task: Any, end: Mark) -> None:
    _by_loop.of(task._loop).add(_entry(task), end)


def listed(args: Args, tasks: object, given: object) -> None:
    """What `all_tasks` gives is a copy of a roster, which every task of the loop has left as it ended."""
    if census.wanted:
        _by_census.of(tasks).append(_by_loop.of(given or sys.modules["asyncio"].get_running_loop()))


def ended_before(tasks: object, until_empty: bool) -> Mark | None:
    return ended[0].mark(until_empty) if (ended := _by_census.get(tasks)) else None


def gone_from(roster: object, until_empty: bool) -> Mark | None:
    return None if (gone := _find(roster)) is None else gone.ended.mark(until_empty)


def found_empty(roster: object, until_empty: bool) -> None:
    if (gone := _find(roster)) is not None:
        for departures in (gone.ended, gone.called_back) if until_empty else (gone.ended,):
            current().join(departures.mark(until_empty))


def found_empty_for_good(roster: object) -> None:
    """Nothing can enter it any more, so work that had come too late for this wait would not have been done at all."""
    for mark in gone.ended.marks() if (gone := _find(roster)) is not None else ():
        current().join(mark)
