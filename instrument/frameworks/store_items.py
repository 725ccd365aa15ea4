"""The items of a library's key-value store, which count as watched memory."""

import os
from typing import Any, NamedTuple

from agentsan.instrument.log import log
from agentsan.instrument.memory import callers, keys, values
from agentsan.instrument.memory.flow import Sources
from agentsan.instrument.patching import Attached
from agentsan.instrument.recent import Recent
from agentsan.instrument.resources.accesses import record
from agentsan.instrument.sites import Site
from agentsan.instrument.sql.values import digest, digest_of_key
from agentsan.instrument.strands import Holds, current
from agentsan.model.events import Mode, Trait
from agentsan.model.memory import INSTANCE, STORE, Part


class Access(NamedTuple):
    site: Site
    since: tuple[int, Holds]

    def log(self, mode: Mode, item: str, part: str) -> None:
        record(mode, item, self.site, Trait.WATCHED, part, self.since)


class _Reading(NamedTuple):
    reached: Sources  # The expressions of watched code that have what was read.
    base: Access | None  # The read, unless the analyser will pair it with a write by itself.


_readings: Recent[_Reading] = Recent(10_000)  # By strand and item.
_serials = Attached(log.next_id)


def ending_now(site: Site, step: int) -> Access:
    """For a call that began in this step of its loop. One that has waited since is part of no one step."""
    strand = current()
    return Access(site, (step if step == strand.step else 0, strand.holds))


def home_in_memory(store: object) -> str:
    return f"{os.getpid()} {_serials.of(store)}"


def read(item: str, access: Access, reached: Sources, verb: str, found: object) -> None:
    """A search, or a miss in watched code, counts only once a write is seen to come from it."""
    known, base = _readings.get(key := (current().key, item)) or _Reading({}, access)
    if verb == "get":
        is_fetched = found is not None or not reached
        access.log(Mode.READ, item, Part.FETCHED if is_fetched else Part.MISS)
        base = None if is_fetched else access
    _readings.put(key, _Reading(reached | known, base))


def write(item: str, access: Access, method: str, value: object, *, is_cache: bool = False, own: str = "") -> None:
    """Whoever has looked, and stores something that does not come from what it saw, is filling a cache.

    `own` is the digest of a value that the branch may read back.
    """
    reading = _readings.get((current().key, item))
    is_derived = reading and callers.passes_any_of(reading.reached, method)
    if is_cache and (not reading or not is_derived or callers.passes_or_replaces(reading.reached, method)):
        is_derived = False
    if value is None or is_derived is False:
        access.log(Mode.WRITE, item, f"{Part.SET} {own}" if own else Part.FILL)
    elif is_derived and reading and reading.base:
        reading.base.log(Mode.READ, item, Part.BASE)
        access.log(Mode.WRITE, item, Part.UPDATE)
    else:
        access.log(Mode.WRITE, item, f"{Part.HANDED_IN} {digest(str(values.likeness(value)))}")


def resource(home: str, path: tuple[Any, ...]) -> str:
    """The number tells apart the items that are shown alike, and is the same in every process."""
    labels, name = [digest_of_key(label) or values.likeness(label) for label in path], STORE
    for part in filter(None, "/".join(label if type(label) is str else "~" for label in path).split("/")):
        name += f"{keys.shown(part, name) or '~'}/"
    return f"{name.rstrip('/')}{INSTANCE}{int(digest(repr((home, labels))), 16)}"
