"""One process's record within a merged one."""

from typing import Any

from agentsan.analysis.events import (
    Access,
    Acquire,
    Delay,
    End,
    Enter,
    Exit,
    FileLock,
    Held,
    Join,
    Link,
    LoopClosed,
    Note,
    Release,
    Spend,
    Start,
)
from agentsan.analysis.processes.numbering import Ids, Numbers
from agentsan.analysis.traces.batches import Process
from agentsan.model import attributes
from agentsan.model.moments import Moment
from agentsan.model.resources import is_lock_of_one_process

#: For each sort of event, its fields that hold an id, besides its own and its strand's.
_REFERENCES: dict[type, tuple[str, ...]] = {
    Enter: ("parent",),
    Note: ("subject", "scope"),
    **dict.fromkeys((Release, FileLock), ("hold",)),
    **dict.fromkeys((Access, Exit, Spend, Delay, Link), ("scope",)),
}
_HOLDING, _ON_A_LOOP = frozenset({Access, Acquire, Link}), frozenset({Access, Delay, LoopClosed})


class Member:
    def __init__(self, process: Process, index: int, numbers: Numbers, epoch: int) -> None:
        self.process, self.index = process, index
        self.pid = process.name.partition("-")[0]
        self.is_python = self.pid.isdecimal()
        self.shift = (process.epoch - epoch) // 1000
        first = process.labels.get(attributes.FIRST_ID)
        self.first = first if isinstance(first, int) else 0
        self.ids = Ids(numbers, index, self.first)
        self.strands: list[int] = []
        #: Steps and loops are only ever told apart, so it is enough to move each process's well away from the others'.
        self.far = index << 40

    def renumber(self, event: Any) -> None:
        """The commonest sorts are spelt out."""
        named, kind, local = self.ids.named, type(event), event.id
        event.id = self.ids.of(local)
        if kind is Start or kind is End:  # Later events will name these.
            self.ids.known[local] = event.id
        event.strand = named(event.strand)
        if kind is Start:
            event.after, event.parent, event.scope = named(event.after), named(event.parent), named(event.scope)
        elif kind is Join:
            event.after, event.sent = named(event.after), event.sent and event.sent + self.shift
        elif kind is not End:
            self._renumber_other(event, kind)

    def _renumber_other(self, event: Any, kind: type) -> None:
        for name in _REFERENCES.get(kind, ()):
            setattr(event, name, self.ids.named(getattr(event, name)))
        if kind in _HOLDING and event.grips:
            event.grips = tuple(map(self._grip, event.grips))
        if kind in _ON_A_LOOP:
            event.loop = event.loop and event.loop + self.far
        if kind is Access:
            event.step = event.step and event.step + self.far
        elif kind is Acquire:
            event.lock = _own(event.lock, self.index)
        elif kind is Note and event.what == Moment.RUNS_LOOP and type(event.values.get("loop")) is int:
            event.values["loop"] += self.far

    def _grip(self, held: Held) -> Held:
        lock, hold, bits = held
        return _own(lock, self.ids.owner(hold).member), self.ids.of(hold), bits


def _own(lock: str, member: int) -> str:
    return f"{lock}.{member}" if is_lock_of_one_process(lock) else lock
