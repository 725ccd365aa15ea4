"""`contextlib.redirect_stdout` and `redirect_stderr`, by which a tool captures what its code prints.

The stream belongs to the whole process. Leaving the block puts back what was there on entry, which is an update.
"""

import contextlib
import sys

from agentsan.instrument.memory import cells, places
from agentsan.instrument.patching import Args, Attached, Kwargs, observe
from agentsan.instrument.resources.accesses import record
from agentsan.instrument.sites import Site, unless_housekeeping
from agentsan.instrument.strands import Holds, current
from agentsan.model.events import Mode, Trait
from agentsan.model.memory import Part

#: For each redirect, which may be entered again before it is left: the site, step and locks of each entry.
_entries: Attached[list[tuple[Site | None, int, Holds]]] = Attached(list)


def _entering(args: Args, kwargs: Kwargs) -> None:
    strand = current()
    _entries.of(args[0]).append((unless_housekeeping(), strand.step, strand.holds))


def _leaving(args: Args, kwargs: Kwargs) -> None:
    entries, strand = _entries.get(args[0]), current()
    site, step, holds = entries.pop() if entries else (None, 0, ())
    # One that is over within a step of its loop leaves the stream as other tasks had it.
    if site is not None and not (strand.loop and step == strand.step):
        resource = cells.of(places.of_global(vars(sys), args[0]._stream)).resource
        record(Mode.READ, resource, site, Trait.WATCHED, Part.BASE, since=(step, holds))
        record(Mode.WRITE, resource, site, Trait.WATCHED, Part.UPDATE)


def install() -> None:
    redirect = vars(contextlib)["_RedirectStream"]
    observe(redirect, "__enter__", _entering)
    observe(redirect, "__exit__", _leaving)
