"""Logs the accesses to one object that was passed to `shared`."""

import _thread
from collections.abc import Sequence
from typing import Any

from agentsan.instrument.log import log, running
from agentsan.instrument.memory import keys
from agentsan.instrument.memory.values import MISSING
from agentsan.instrument.resources.accesses import record
from agentsan.instrument.sites import called_from_here, unless_housekeeping
from agentsan.instrument.strands import Hold, Strand, current, scope_here
from agentsan.model.events import Mode, Trait
from agentsan.model.memory import INSTANCE

#: Repeats beyond these tell nothing new, until the strand yields, locks, or meets another.
_MOST_REPEATS = 4
_MOST_REMEMBERED = 10_000


class _Lately(_thread._local):
    circumstances: object = None
    counts: dict[object, int]


_lately = _Lately()


class Sharing:
    __slots__ = ("_instance", "name")

    def __init__(self, name: str) -> None:
        self.name, self._instance = name, f"{INSTANCE}{log.next_id()}"

    def touch(self, modes: Sequence[Mode], key: object = MISSING) -> None:
        """One operation, on one key or on the whole."""
        if log.keeping and log.on and not running.muted:
            running.muted = True  # Naming a key may run the program's `__hash__`.
            try:
                self._touch(modes, key)
            except Exception as fault:
                log.fault(fault)
            finally:
                running.muted = False

    def _touch(self, modes: Sequence[Mode], key: Any) -> None:
        if (site := unless_housekeeping(callers=False)) is None or (resource := self._resource(key)) is None:
            return
        strand = current().start()
        if _repeats(strand, (self, resource, modes, site)):
            return
        site = called_from_here(site)
        traits = Trait.WIDE if key is MISSING and modes[0] is not Mode.APPEND else 0
        # The interpreter does such an operation whole, as if under a lock that all of its kind take.
        whole = Hold(f"{self.name}{self._instance}", strand) if len(modes) > 1 or modes[0] is Mode.APPEND else None
        if whole:
            strand.take(whole)
        try:
            for mode in modes:
                record(mode, resource, site, traits, self._instance)
        finally:
            if whole:
                strand.release(whole)

    def _resource(self, key: Any) -> str | None:
        if key is MISSING:
            return self.name
        try:
            return f"{self.name}/{keys.shown(key, self.name) or keys.digest(key)}"
        except Exception:  # It cannot be hashed, as the operation itself is about to say.
            return None


def _repeats(strand: Strand, access: object) -> bool:
    scope = scope_here()
    circumstances = strand.key, strand.step, strand.holds, strand.marks, strand.joined, scope and scope.id
    if circumstances != _lately.circumstances or len(_lately.counts) > _MOST_REMEMBERED:
        _lately.circumstances, _lately.counts = circumstances, {}
    _lately.counts[access] = count = _lately.counts.get(access, 0) + 1
    return count > _MOST_REPEATS
