"""Sets that hold the work still running, as in asyncio's recipe `task.add_done_callback(tasks.discard)`.

Whoever waits for all that is left in such a set would have waited for those that have gone, had they been slower.
So it comes after them too. `memory/waits.py` finds the code that waits.
"""

from types import BuiltinFunctionType
from typing import Any

from agentsan.instrument.patching import Attached
from agentsan.instrument.relays import Relay
from agentsan.instrument.strands import Strand, current

REMOVING = ("discard", "remove")

_gone = Attached(Relay)


def calling_back(callback: Any, finished: Strand) -> None:
    """A done-callback, which may be a set's own method, is about to run. `finished` knows of the work's end."""
    if type(callback) is BuiltinFunctionType and callback.__name__ in REMOVING:
        leaving(callback.__self__, finished)


def leaving(roster: object, finished: Strand) -> None:
    if type(roster) is set:
        _gone.of(roster).add(finished.mark())


def waiting_for(roster: object) -> None:
    if (gone := _gone.get(roster)) is not None:
        current().join(gone.mark())
