"""What the program waited for: all that the end of some run comes after."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from agentsan.analysis.aftermath.record import Record
from agentsan.analysis.events import Access, Join, Note, Start
from agentsan.model import attributes
from agentsan.model.events import Kind
from agentsan.model.moments import Moment

_RUNNERS = ("asyncio.run", "anyio.run", "Runner.run", ".run_until_complete")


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
        known = self._known(bounds)
        exiting = self._main_tasks(known) if known.missed else set()
        return self._known(bounds, self._last_events(exiting)) if exiting else known

    def _main_tasks(self, known: _Known) -> set[int]:
        """Those that a loop was run for, and that never returned to it, as after `sys.exit`. They were waited for."""
        return {
            start.id
            for start in self._record.starts.values()
            if start.kind is Kind.TASK and start.name and start.site.via.endswith(_RUNNERS)
            if start.id not in known.latest and known.latest.get(start.parent, 0) >= start.after
            if self._record.kind(start.parent) not in (Kind.TASK, Kind.CALLBACK)
        }

    @cached_property
    def _at_all(self) -> _Known:
        return self._known({})

    def _known(self, bounds: dict[int, int], also: Iterable[int] = ()) -> _Known:
        """Going backwards, this takes one pass and no clock."""
        wanted, latest, missed = self._ends().union(also), dict[int, int](), set[Access]()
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
            found |= self._last_events({strand for strand, start in record.starts.items() if start.kind is main})
        return found | self._looked_after()

    def _last_events(self, strands: set[int]) -> set[int]:
        found, left = set(), set(strands)
        for event in reversed(self._record.events):
            if not left:
                break
            if event.strand in left:
                found.add(event.id)
                left.remove(event.strand)
        return found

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
