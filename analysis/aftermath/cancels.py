"""Each cancellation, with what the strand did about it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Final

from agentsan.analysis.aftermath.record import Record
from agentsan.analysis.events import Event, Note, Start
from agentsan.model.events import Kind
from agentsan.model.moments import By, Moment

#: In microseconds, how long clean-up may take: if the cancellation is then obeyed, and if it is not.
PROMPT: Final = 1_000_000
BRIEF: Final = 250_000

_REQUESTS = (Moment.CANCEL, Moment.KILL, Moment.GAVE_UP, Moment.TOO_LATE)
_STAGES = (Moment.DELIVERED, Moment.LINGERS, Moment.SWALLOWED, Moment.CARRIED_ON, Moment.RESUMED, Moment.STOPPED)
#: A child is looked for in this many of its parent's later cancellations, and in the last. A server's has thousands.
_BLOCKS_TRIED = 8


@dataclass(eq=False)
class Cancel:
    note: Note
    strand: int
    kind: Kind
    since: int | None = None  # For a block, the note of its beginning.
    woken: int | None = None  # The canceller's last event before the step in which it cancelled.
    stages: dict[str, Note] = field(default_factory=dict)
    within: "Cancel | None" = None  # The cancellation that led to this one.

    @property
    def root(self) -> "Cancel":
        return self if self.within is None else self.within.root

    @property
    def told(self) -> bool:
        return self.note.what != Moment.GAVE_UP

    @property
    def timed_out(self) -> bool:
        root = self.root
        return By.TIMEOUT in (self.note.values.get("by"), root.note.values.get("by", None if root.told else By.TIMEOUT))

    @property
    def is_partial(self) -> bool:
        return Moment.RESUMED in self.stages

    @property
    def over(self) -> Note | None:
        return self.stages.get(Moment.RESUMED) or self.stages.get(Moment.STOPPED)

    @property
    def obeyed(self) -> bool:
        return Moment.STOPPED in self.stages and bool(self.stages[Moment.STOPPED].values.get("obeyed"))

    @property
    def verb(self) -> str:
        if self.note.what == Moment.KILL and self.within is None:
            return "was signalled"
        return "timed out" if self.timed_out else "was cancelled"

    def covers(self, child: Start) -> bool:
        """Whether the child belongs to the work that was cancelled."""
        if not self.is_partial:
            return True
        since = self.note.id if self.since is None else self.since
        return since < child.id < self.stages[Moment.RESUMED].id


def later(event: Event, than: Event) -> bool:
    """By the clock: a cancellation orders nothing, and may be in another process."""
    return (event.time, event.id) > (than.time, than.id)


class Cancels:
    def __init__(self, record: Record) -> None:
        self._record = record
        self.of: dict[int, list[Cancel]] = {}
        self._clear: set[int] = set()  # Nothing above these is cancelled. A chain of strands may be thousands long.
        requested = list(self._requested())
        #: By strand, the first that came when it had ended. It stopped nothing, and is in no other list.
        self.too_late = {one.strand: one for one in reversed(requested) if one.note.what == Moment.TOO_LATE}
        requested = [one for one in requested if one.note.what != Moment.TOO_LATE]
        last_told = {cancel.strand: cancel.note.id for cancel in requested if cancel.told}
        first = {cancel.strand: cancel for cancel in reversed(requested) if not cancel.told}
        # A wait may be given up many times, and is often followed by a real cancellation, which then says it all.
        self.all = [
            one
            for one in requested
            if one.told or (one is first[one.strand] and one.note.id > last_told.get(one.strand, 0))
        ]
        for cancel in self.all:
            self.of.setdefault(cancel.strand, []).append(cancel)
        self._add_stages()
        for cancel in self.all:
            cancel.within = self._cause(cancel)

    def _requested(self) -> Iterator[Cancel]:
        record = self._record
        collected = {note.subject: note.id for note in record.notes[Moment.COLLECTED]}
        kinds = (*_REQUESTS, Moment.WOKEN, Moment.BLOCK)
        before: dict[int, dict[str, int]] = defaultdict(dict)
        killed = set()
        for note in sorted((note for what in kinds for note in record.notes[what]), key=lambda one: one.id):
            if note.what not in _REQUESTS:
                before[note.strand][note.what] = note.subject
                continue
            said = before.pop(note.strand, {})
            if note.subject and collected.get(note.subject, 0) < note.id and note.subject not in killed:
                if note.what == Moment.KILL:  # The first signal counts; the next only insists.
                    killed.add(note.subject)
                yield Cancel(
                    note, note.subject, record.kind(note.subject), said.get(Moment.BLOCK), said.get(Moment.WOKEN)
                )

    def _add_stages(self) -> None:
        for what in _STAGES:
            for note in self._record.notes[what]:
                earlier = self.of.get(note.strand, [])
                at = bisect_left(earlier, note.id, key=_id)
                told = next((earlier[index] for index in range(at - 1, -1, -1) if earlier[index].told), None)
                if told is not None:
                    told.stages.setdefault(what, note)

    def _cause(self, cancel: Cancel) -> Cancel | None:
        """A task that is cancelled cancels what it is waiting for, or kills it as it cleans up."""
        start = self._record.starts.get(cancel.strand)
        outer = self.latest(start.parent, cancel.note) if start is not None and start.parent < start.id else None
        if outer is None or outer.note.id >= cancel.note.id:
            return None
        return outer if outer.over is None or cancel.note.id < outer.over.id else None

    def latest(self, strand: int, event: Event) -> Cancel | None:
        """The strand's last cancellation before the event."""
        cancels = self.of.get(strand, [])
        at = bisect_right(cancels, (event.time, event.id), key=lambda one: (one.note.time, one.note.id))
        return cancels[at - 1] if at else None

    def over_child(self, child: Start) -> Cancel | None:
        """The first of its parent's cancellations that the child falls under."""
        cancels = self.of.get(child.parent, [])
        at = max(bisect_left(cancels, child.id, key=_id) - 1, 0)
        return next((one for one in (*cancels[at : at + _BLOCKS_TRIED], *cancels[-1:]) if one.covers(child)), None)

    def family(self, cancel: Cancel) -> Iterator[Start]:
        """All that the cancelled work has started."""
        record = self._record
        children = record.children.get(cancel.strand, [])
        if cancel.is_partial:
            first = bisect_right(children, cancel.since or cancel.note.id, key=lambda one: one.id)
            children = children[first : bisect_left(children, cancel.stages[Moment.RESUMED].id, key=lambda one: one.id)]
        waiting = list(children)
        while waiting:
            start = waiting.pop()
            if start.kind not in (Kind.CALLBACK, Kind.RELAY) and not record.serves(start) and start.parent < start.id:
                yield start
                waiting += record.children.get(start.id, ())

    def above(self, strand: int) -> Iterator[Cancel]:
        """The cancellations that all of a strand's work falls under, the nearest first."""
        yield from (one for one in self.of.get(strand, [])[-1:] if not one.is_partial)
        passed = []
        for one in self._record.lineage.upwards(strand):
            start = self._record.starts.get(one)
            if one in self._clear or start is None or self._record.serves(start):
                break
            passed.append(one)
            if (cancel := self.over_child(start)) is not None:
                passed.clear()
                yield cancel
        self._clear.update(passed)

    def unwanted(self, strand: int) -> Iterator[Cancel]:
        """The same, and then those that its work would have fallen under had it been slower."""
        yield from self.above(strand)
        for one in self._record.lineage.family(strand) if self.too_late else ():
            if (start := self._record.starts.get(one)) is None or self._record.serves(start):
                break
            if one in self.too_late:
                yield self.too_late[one]


def _id(cancel: Cancel) -> int:
    return cancel.note.id
