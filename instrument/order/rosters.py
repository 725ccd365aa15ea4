"""Sets that hold the work still running, as in asyncio's recipe `task.add_done_callback(tasks.discard)`.

Whoever waits for all that is left in such a set would have waited for those that have gone, had they been slower.
So it comes after them too. `memory/waits.py` finds the code that waits.
"""

from inspect import getattr_static
from types import BuiltinFunctionType
from typing import Any

from agentsan.instrument.order.outcomes import MARK
from agentsan.instrument.patching import Attached
from agentsan.instrument.relays import Relay
from agentsan.instrument.strands import Mark, Strand, current

REMOVING = ("discard", "remove")

_gone = Attached(Relay)
#: A pool's future wakes its waiters before it runs its callbacks, so only an empty set says anything of those.
_called_back = Attached(Relay)


def calling_back(callback: Any, strand: Strand, future: object, on_a_loop: bool) -> None:
    """A done-callback, which may be a set's own method, is about to run. Its strand knows of the work's end."""
    if type(callback) is BuiltinFunctionType and callback.__name__ in REMOVING:
        leaving(callback.__self__, strand, future, on_a_loop)


def leaving(roster: object, callback: Strand, future: object, on_a_loop: bool) -> None:
    if type(roster) is not set:
        return
    (_gone if on_a_loop else _called_back).of(roster).add(callback.mark())
    if not on_a_loop and (ended := getattr_static(future, MARK, None)) is not None:
        _gone.of(roster).add(ended)


def gone_from(roster: object) -> Mark | None:
    return None if (gone := _gone.get(roster)) is None else gone.mark()


def found_empty(roster: object, polling: bool) -> None:
    for table in (_gone, _called_back) if polling else (_gone,):
        if (relay := table.get(roster)) is not None:
            current().join(relay.mark())
