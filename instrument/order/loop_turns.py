"""Notes the event loops that one strand runs in turn. Their steps cannot overlap, any more than those of one loop.

It goes by the strand and not the thread, since two jobs share a pool's thread only by chance.
"""

import _thread
from typing import Any
from weakref import ref

from agentsan.instrument.moments import note
from agentsan.instrument.patching import Attached
from agentsan.instrument.strands import current
from agentsan.model.moments import Moment

_SEVERAL = -1


class _Turns:
    number = 0
    runner = 0  # The key of the strand that has run the loop.
    noted = False


class _Latest(_thread._local):
    loop: "ref[Any] | None" = None
    turns = _Turns()


_turns, _latest = Attached(_Turns), _Latest()


def entering(loop: Any, number: int) -> None:
    turns, runner, before = _turns.of(loop), current().key, _latest.turns
    if turns.runner not in (0, runner, _SEVERAL) and turns.noted:
        note(Moment.RUNS_LOOP, loop=number)  # A note from a second strand withdraws the first.
    turns.number, turns.runner = number, runner if turns.runner in (0, runner) else _SEVERAL
    if before is not turns and before.runner == turns.runner == runner and (before.noted or _latest_is_open()):
        for one in (before, turns):
            if not one.noted:
                one.noted = True
                note(Moment.RUNS_LOOP, loop=one.number)
    _latest.loop, _latest.turns = ref(loop), turns


def _latest_is_open() -> bool:
    """All that a closed loop has run comes before the next loop anyway."""
    loop = _latest.loop() if _latest.loop is not None else None
    return loop is not None and not loop.is_closed()
