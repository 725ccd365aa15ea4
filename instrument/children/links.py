"""Logs this process's half of whatever crosses to another process. The analyser pairs the halves by key and time."""

from collections.abc import Callable
from typing import Any

from agentsan.instrument.log import log, running
from agentsan.instrument.sites import NOWHERE, Site
from agentsan.instrument.strands import UNORDERED, Mark, Strand, active, current, scope_here
from agentsan.model import attributes
from agentsan.model.events import How, Kind, Tag

_OUTWARD = frozenset({How.SEND, How.POST, How.SIGNAL})
_REACHING = frozenset({How.FORK, How.HEAR, How.TAKE})  # Starting a child, or waiting for another process.


class _Family:
    """What this process knows of the others. It has a session only under `agentsan run`."""

    def __init__(self) -> None:
        self.session: dict[str, Any] = {}
        self.crowded = False  # There is another process, so pipes and sockets may carry order.
        self.preloaded: Mark | None = None  # What the fork server did before it made this process.
        self.name: Callable[[], str] = str

    @property
    def workspace(self) -> str:
        return str(self.session["labels"][attributes.WORKSPACE]) if self.session else ""


family = _Family()


def link(how: How, key: str, site: Site = NOWHERE, name: str = "") -> None:
    strand, outward = current().start(), how in _OUTWARD
    grips = []
    if strand.holds and (outward or how in (How.FORK, How.QUEUE)):
        for hold in strand.holds:
            hold.lent = True
        grips = strand.grips()
    log.reached_out |= how in _REACHING
    scope = scope_here()
    strand.record(Tag.LINK, site, how, key, grips, scope.id if scope else 0, name)
    if outward and log.hurry is not None:  # Whoever hears this may kill us next.
        log.hurry(True)


def new_token() -> str:
    family.crowded = True
    return f"{family.name()}-{log.next_id()}"


def become(kind: Kind, key: str) -> Strand:
    """From here on this thread is the strand that another process asked for under that key."""
    active.set(None)
    running.strand = strand = Strand(kind, UNORDERED)
    strand.scope = None
    link(How.BEGIN, key)
    strand.join(family.preloaded)
    return strand
