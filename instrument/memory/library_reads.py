"""Settings that watched code makes on a library's object, and that the library reads back as it makes a call.

A probe reports the read at the moment that the library makes it. So a setting that is used within the same loop step,
or under the same lock, is clean.
"""

import _thread
from collections.abc import Iterable
from dataclasses import dataclass, field

from agentsan.instrument.log import log
from agentsan.instrument.memory.cells import Cell
from agentsan.instrument.patching import Attached
from agentsan.instrument.recent import Recent
from agentsan.instrument.resources.accesses import record
from agentsan.instrument.sites import unless_housekeeping
from agentsan.instrument.strands import current
from agentsan.model.events import Kind, Mode, Trait
from agentsan.model.memory import Part

OF_AN_AGENT = ("instructions", "prompt", "model", "model_settings")
OF_A_MODEL = ("model", "model_name", "model_id", "temperature", "top_p", "max_tokens", "seed", "tool_choice")
#: A renewed credential does for every branch, so these count only when a branch sets its own.
CREDENTIALS = ("api_key", "auth_token", "organization", "project", "auth")
NAMES = frozenset((*OF_AN_AGENT, *OF_A_MODEL, *CREDENTIALS, "tools"))

#: The classes in which the HTTP clients that have been imported keep their default headers.
header_kinds: list[type] = []


@dataclass(slots=True)
class _Settings:
    cells: dict[str, Cell] = field(default_factory=dict)
    thread: int = field(default_factory=_thread.get_ident)  # 0 once a second thread has set anything.


_settings = Attached(_Settings)
_borrowers: Recent[bool] = Recent(2000)


def borrowing() -> None:
    """The current strand has taken an object out of a collection. If that is a pool, what it sets is its own."""
    _borrowers.add(current().key, True)


def expect(owner: object, name: str, cell: Cell | None) -> None:
    """From now on the library's reads of this setting count, as reads of that cell; with None, they do not."""
    settings = _settings.of(owner)
    if settings.thread != _thread.get_ident():
        settings.thread = 0
    if cell is None or _borrowers.get(current().key):
        settings.cells.pop(name, None)
    else:
        settings.cells[name] = cell


def removing(headers: object) -> None:
    """A branch that takes its header away again expects nothing of it. Which header is not seen."""
    if any(type(headers) is kind for kind in header_kinds) and (settings := _settings.get(headers)) is not None:
        settings.cells.clear()


def read(owner: object, names: Iterable[str]) -> None:
    if (settings := _settings.get(owner)) is None or not log.keeping:
        return
    if settings.thread and current().kind is Kind.JOB:  # Each of a pool's threads may have such an object of its own.
        return
    cells = [cell for name in names if (cell := settings.cells.get(name))]
    if cells and (site := unless_housekeeping()) is not None:
        for cell in cells:
            record(Mode.READ, cell.resource, site, Trait.WATCHED, Part.USE, under=cell.use())


def read_headers(defaults: object, given: object) -> None:
    """`given` are the request's own headers, which win. Any other sort than these may be an iterator."""
    if (settings := _settings.get(defaults)) is not None and (given is None or type(given) in (dict, *header_kinds)):
        own = {str.lower(name) for name in given or () if isinstance(name, str)}  # type: ignore[attr-defined]
        read(defaults, [name for name in tuple(settings.cells) if name not in own])
