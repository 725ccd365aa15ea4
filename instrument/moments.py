"""Logs the moments that rules care about, such as a cancellation or a selection."""

import sys
from types import FrameType

from agentsan.instrument.sites import NOWHERE, Role, Site, role_of
from agentsan.instrument.strands import Strand, current, scope_here
from agentsan.model.events import Tag
from agentsan.model.moments import Moment

_OURS, _USER = Role.OURS, Role.USER  # Looking up a member is slow in Python 3.11.


def note(what: str, subject: int = 0, site: Site = NOWHERE, strand: Strand | None = None, **values: object) -> int:
    """Gives the note's id."""
    strand, scope = strand or current(), scope_here()
    strand.record(Tag.NOTE, site, what, subject, scope.id if scope is not None else 0, values)
    return strand.last


def consuming() -> None:
    """The current strand has taken an item from a queue."""
    if not (strand := current()).consumes and called_by_user(("asyncio.queues", "queue")):
        strand.consumes = True
        note(Moment.CONSUMER)


def called_by_user(through: tuple[str, ...] = ()) -> bool:
    """Whether the user's code made the observed call, itself or by way of these packages."""
    frame = sys._getframe(2)
    while (role := role_of(frame.f_globals)) is _OURS or str(frame.f_globals.get("__name__")).startswith(through):
        if frame.f_back is None:
            break
        frame = frame.f_back
    return role is _USER


def caller_of(site: Site, *, same_file: bool) -> list[str] | None:
    """The user's line behind a call's own site, which is often in a helper that every call goes through."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and (role := role_of(frame.f_globals)) is not Role.BOUNDARY:
        if role is Role.USER and (same_file or frame.f_code.co_filename != site[0]):
            return [frame.f_code.co_filename, str(frame.f_lineno), frame.f_code.co_qualname]
        frame = frame.f_back
    return None
