"""The events of traced strands, made after the fact, in the recorder's own form."""

import itertools

from agentsan.instrument.log import Event
from agentsan.instrument.sites import NOWHERE, Site
from agentsan.instrument.strands import Held
from agentsan.model.events import Grip, How, Kind, Mode, Tag


class Journal:
    def __init__(self, epoch: int) -> None:
        self.epoch, self.time = epoch, 0
        self.events: list[Event] = []
        self.next_id = itertools.count(1).__next__
        self._told: set[str] = set()

    def at(self, nanoseconds: int) -> None:
        self.time = max(self.time, (nanoseconds - self.epoch) // 1000)

    def blind_spot(self, text: str, *, lossy: bool = False) -> None:
        if text not in self._told:
            self._told.add(text)
            self.events.append((Tag.BLIND_SPOT, self.next_id(), 0, self.time, text, lossy))


class Flow:
    """One strand. Several processes may share it."""

    def __init__(
        self, journal: Journal, parent: "Flow | None" = None, after: int = 0, site: Site = NOWHERE, name: str = ""
    ) -> None:
        self._journal = journal
        self.id = self.last = journal.next_id()
        self.holds: dict[str, tuple[int, int]] = {}  # By lock: the hold and its bits.
        self._lent = {lock: (hold, bits | Grip.LENT) for lock, (hold, bits) in parent.holds.items()} if parent else {}
        self._latest: object = None
        fields = site, Kind.PROCESS, after or (parent.last if parent else 0), parent.id if parent else 0, name, 0
        journal.events.append((Tag.START, self.id, self.id, journal.time, *fields))

    def record(self, tag: str, *fields: object) -> None:
        self.last, self._latest = self._journal.next_id(), None
        self._journal.events.append((tag, self.last, self.id, self._journal.time, *fields))

    def join(self, other: "Flow") -> None:
        if other is not self and self._latest != other.last:
            self.record(Tag.JOIN, other.last, self._journal.time)
            self._latest = other.last

    def link(self, how: How, key: str, site: Site = NOWHERE, name: str = "") -> None:
        self.record(Tag.LINK, site, how, key, self._grips(Grip.LENT) if how is How.FORK else [], 0, name)

    def access(self, mode: Mode, resource: str, site: Site, traits: int = 0, pattern: str = "") -> None:
        self.record(Tag.ACCESS, site, mode, resource, traits, 0, 0, self._grips(0), pattern, 0)

    def take(self, lock: str, *, shared: bool = False) -> int:
        self.release(lock)
        self.holds[lock] = (hold := self._journal.next_id()), shared * Grip.SHARED
        return hold

    def release(self, lock: str) -> None:
        if (held := self.holds.pop(lock, None)) is not None:
            self.record(Tag.RELEASE, held[0])

    def _grips(self, extra: int) -> list[Held]:
        return [(lock, hold, bits | extra) for lock, (hold, bits) in (self._lent | self.holds).items()]
