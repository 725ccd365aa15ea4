"""One process's record within a merged one. Each process counts its ids from 1, so all are renumbered."""

from bisect import bisect_right
from collections.abc import Iterator

from agentsan.analysis.events import Access, Acquire, AnyEvent, Held, Link
from agentsan.analysis.traces.batches import Process
from agentsan.model import attributes
from agentsan.model.resources import is_file

#: For each sort of event, its fields that hold an id, besides its own and its strand's.
_REFERENCES = {
    "Start": ("after", "parent", "scope"),
    "Join": ("after",),
    "Access": ("step", "scope"),
    "Release": ("hold",),
    "FileLock": ("hold",),
    "Enter": ("parent",),
    "Note": ("subject", "scope"),
    **dict.fromkeys(("Exit", "Spend", "Delay", "Link"), ("scope",)),
}


class Numbers:
    """The merged record's ids. They grow with time, as the rules expect of ids."""

    def __init__(self) -> None:
        self.last = 0
        self._loops: dict[tuple[int, int], int] = {}

    def take(self, count: int = 1) -> int:
        self.last += count
        return self.last

    def loop(self, member: int, loop: int) -> int:
        return loop and self._loops.setdefault((member, loop), len(self._loops) + 1)


class Member:
    def __init__(self, process: Process, index: int, numbers: Numbers, epoch: int) -> None:
        self.process, self.index, self._numbers = process, index, numbers
        self.pid = process.name.partition("-")[0]
        self.is_python = self.pid.isdecimal()
        self.shift = (process.epoch - epoch) // 1000
        self.parent: Member | None = None  # For a forked child, whose ids below `first` are its parent's.
        first = process.labels.get(attributes.FIRST_ID)
        self.first = first if isinstance(first, int) else 0
        self.strands: list[int] = []
        self._top = self.first
        self._starts: list[int] = []  # Runs of ids that are renumbered alike, and what is added to each run.
        self._offsets: list[int] = []

    def timed(self) -> Iterator[tuple[int, int, AnyEvent]]:
        for event in self.process.stretches[0]:
            yield event.time + self.shift, self.index, event

    def owner(self, local: int) -> "Member":
        member = self
        while local <= member.first and member.parent is not None:
            member = member.parent
        return member

    def id(self, local: int) -> int:
        if local <= self.first:
            owner = self.owner(local)
            return owner.id(local) if local > owner.first else 0
        if local > self._top:
            offset = self._numbers.take(local - self._top) - local
            if not self._offsets or self._offsets[-1] != offset:
                self._starts.append(self._top + 1)
                self._offsets.append(offset)
            self._top = local
        return local + self._offsets[-1 if local >= self._starts[-1] else bisect_right(self._starts, local) - 1]

    def renumber(self, event: AnyEvent) -> None:
        for name in _REFERENCES.get(type(event).__name__, ()):
            setattr(event, name, self.id(getattr(event, name)))
        event.id, event.strand, event.time = self.id(event.id), self.id(event.strand), event.time + self.shift
        if hasattr(event, "loop"):
            event.loop = self._numbers.loop(self.index, event.loop)
        if hasattr(event, "sent") and event.sent:
            event.sent += self.shift
        if isinstance(event, Access | Acquire | Link) and event.grips:
            event.grips = tuple(map(self._grip, event.grips))
        if isinstance(event, Acquire):
            event.lock = self._own(event.lock)

    def _grip(self, held: Held) -> Held:
        lock, hold, bits = held
        return self.owner(hold)._own(lock), self.id(hold), bits

    def _own(self, lock: str) -> str:
        """A lock with a serial number exists in one process. A forked child's copy of it is another lock."""
        return f"{lock}.{self.index}" if "#" in lock and not is_file(lock) else lock
