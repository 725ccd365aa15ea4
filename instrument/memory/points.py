"""Points: the constants that rewritten code calls, one for each expression that touches memory.

Rewritten code calls `see` or `at` only if `live and running.strand not in resting`, and otherwise uses `same`.
"""

import functools
import os
from collections import defaultdict
from enum import Enum, auto
from typing import Any

from agentsan.instrument.log import log, running
from agentsan.instrument.memory.flow import Statement
from agentsan.instrument.sites import Site
from agentsan.instrument.strands import Strand, current
from agentsan.model.events import Kind

#: How often one strand is followed through one point. A loop shows what it does long before that.
MOST_PASSES = 1000
_MOST_STRANDS = 2000

_same = functools.partial({}.get, None)  # Returns its argument, without the cost of a Python call.
changed_names: set[str] = set()
_waiting: dict[str, list["Point"]] = defaultdict(list)
_rested: dict[str, set["Point"]] = {}


class Purpose(Enum):
    """What the code does with the place."""

    USE = auto()
    TEST = auto()  # Reads it within a condition.
    POLL = auto()  # Asks only for its state.
    LOOP = auto()  # Reads it in a loop's condition.
    PROBE = auto()  # Asks whether it has some key.
    ADD = auto()  # Calls a method that adds to it.
    CLEAR = auto()
    STORE = auto()
    LITERAL = auto()  # Stores a constant.
    RESET = auto()  # Stores an empty container.
    MEMO = auto()  # Stores what the key alone decides.
    AUGMENT = auto()


CHANGING = frozenset({Purpose.CLEAR, Purpose.STORE, Purpose.LITERAL, Purpose.RESET, Purpose.MEMO, Purpose.AUGMENT})


def awaken(name: str) -> None:
    changed_names.add(name)
    for point in _waiting.pop(name, ()):
        point.live = True


class Point:
    __slots__ = (
        *("_passes", "counts", "fills", "label", "line", "live", "name", "purpose", "resting", "running", "same"),
        *("asks", "picks", "statement", "token"),
    )

    def __init__(self, name: str, purpose: Purpose, statement: Statement, line: tuple[str, int, str]) -> None:
        self.name, self.purpose, self.statement, self.line = name, purpose, statement, line
        self.token = self.label = name  # What `flow` calls it, and what a report does.
        self.live, self.running, self.same = True, running, _same
        self.resting: set[Strand] | tuple[()] = ()
        self.counts = False  # It steps a counter, whose end the function then looks for.
        self.fills = False  # Some strand has looked before it wrote here, so all are taken to.
        self.asks = False  # It is part of a condition or a comparison, and so not merely copied or shown.
        self.picks = False  # It is an item whose key is no constant.
        self._passes: dict[int, int] = {}

    def wait_for_a_writer(self) -> None:
        """Reading a name costs next to nothing until some watched code is known to assign it."""
        if self.purpose in CHANGING:
            awaken(self.name)
        elif self.name not in changed_names:
            self.live = False
            _waiting[self.name].append(self)

    def count(self) -> None:
        strand = running.strand or current()
        self._passes[strand.key] = passes = self._passes.get(strand.key, 0) + 1
        if passes >= MOST_PASSES:
            self._rest(strand)
        elif len(self._passes) > _MOST_STRANDS:
            self._passes = {}

    def _rest(self, strand: Strand) -> None:
        self.resting = {*(one for one in tuple(self.resting) if not one.rested), strand}
        _rested.setdefault(self.name, set()).add(self)
        if self.purpose in CHANGING and strand.kind is not Kind.MAIN:
            place = f"{os.path.basename(self.line[0])}:{self.line[1]}"
            log.blind_spot(f"memory at {place}, after a strand's first {MOST_PASSES:,} passes")

    def half_seen(self, strand: Strand) -> bool:
        """Whether the strand may have touched this name unseen, so that its accesses cannot be paired."""
        return self.name in _rested and any(strand in point.resting for point in tuple(_rested[self.name]))

    def site(self, here: Site) -> Site:
        """In an installed package, the user's line is the one that has led there."""
        return (*here[:4], *self.line) if here[4] else (*self.line, "", "", 0, "")

    def __reduce__(self) -> tuple[Any, ...]:
        """A function that is pickled by value arrives unwatched, and needs no agentsan there."""
        return functools.partial, (int,), (int, (), {}, {"live": False, "same": _same})
