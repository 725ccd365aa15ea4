"""What the program waited for: all that the end of some run comes after."""

from bisect import bisect_left
from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

from agentsan.analysis.aftermath.record import Record
from agentsan.analysis.events import Access, Join, Note, Start
from agentsan.model import attributes
from agentsan.model.events import Kind
from agentsan.model.moments import Moment


class _Known(NamedTuple):
    latest: dict[int, int]  # Each strand's last event that an end knows of.
    missed: set[Access]


class Waiting:
    def __init__(self, record: Record) -> None:
        self._record = record

    def by_program(self, strand: int, event: int) -> bool:
        """The shutdown of a loop, or of the interpreter, does not count."""
        return self._by_program.latest.get(strand, 0) >= event

    def at_all(self, strand: int, event: int) -> bool:
        return self._at_all.latest.get(strand, 0) >= event

    @property
    def missed(self) -> set[Access]:
        """The accesses that the program did not wait for."""
        return self._by_program.missed

    @cached_property
    def _by_program(self) -> _Known:
        notes = self._record.notes
        bounds = dict.fromkeys((note.id for note in notes[Moment.SHUTDOWN]), -1)
        bounds |= dict.fromkeys((note.id for note in notes[Moment.SHUTDOWN_OVER]), 1)
        return self._known(bounds)

    @cached_property
    def _at_all(self) -> _Known:
        return self._known({})

    def _known(self, bounds: dict[int, int]) -> _Known:
        """Going backwards, this takes one pass and no clock."""
        wanted, latest, missed = self._ends(), dict[int, int](), set[Access]()
        closing = self._still_closing() if bounds else {}
        event: Any
        for event in reversed(self._record.events):
            if (kind := type(event)) is Access and event.strand in latest:
                continue
            if (strand := event.strand) not in latest:
                if event.id in wanted:
                    latest[strand] = event.id
                elif kind is Access:
                    missed.add(event)
            if kind is Join or kind is Start:
                if strand in latest and not closing.get(strand):
                    wanted.add(event.after)
            elif kind is Note and event.id in bounds:
                closing[strand] = max(closing.get(strand, 0) + bounds[event.id], 0)
        return _Known(latest, missed)

    def _still_closing(self) -> dict[int, int]:
        """By strand, how many shutdowns it is in at its end. A spawned child begins the interpreter's twice."""
        notes = self._record.notes
        over = {note.strand: note.id for note in notes[Moment.SHUTDOWN_OVER]}
        return dict(Counter(note.strand for note in notes[Moment.SHUTDOWN] if note.id > over.get(note.strand, 0)))

    def _ends(self) -> set[int]:
        record = self._record
        found = {run.exit.id for run in record.scopes.runs if run.exit is not None}
        if attributes.RUN_NAME in record.scopes.whole.values:
            main = Kind.MAIN
            mains = {strand for strand, start in record.starts.items() if start.kind is main}
            for event in reversed(record.events):
                if event.strand in mains:
                    found.add(event.id)
                    mains.remove(event.strand)
                    if not mains:
                        break
        return found | self._looked_after()

    def _looked_after(self) -> set[int]:
        """Whoever keeps a list of the tasks that are still running relies on the others having ended."""
        record = self._record
        tracked = {note.subject for note in record.notes[Moment.TRACKED]}
        if not tracked and not record.notes[Moment.CENSUS]:
            return set()
        kinds = (Moment.CENSUS, Moment.SHUTDOWN, Moment.SHUTDOWN_OVER)
        moments = sorted((note.id, what) for what in kinds for note in record.notes[what])
        found = set()
        for strand, end in record.ends.items():
            at = bisect_left(moments, (end.id, ""))
            following = moments[at][1] if at < len(moments) else ""
            listed = following == Moment.CENSUS or (strand in tracked and following != Moment.SHUTDOWN_OVER)
            if listed and record.kind(strand) is Kind.TASK:
                found.add(end.id)
        return found
