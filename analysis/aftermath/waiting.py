"""What the program waited for: all that the end of some run comes after."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import cached_property

from agentsan.analysis.aftermath.record import Record
from agentsan.analysis.events import Access, Join, Start
from agentsan.model import attributes
from agentsan.model.events import Kind
from agentsan.model.moments import Moment


class Waiting:
    def __init__(self, record: Record) -> None:
        self._record = record

    def by_program(self, strand: int, event: int) -> bool:
        """The shutdown of a loop, or of the interpreter, does not count."""
        return self._by_program.get(strand, 0) >= event

    def at_all(self, strand: int, event: int) -> bool:
        return self._at_all.get(strand, 0) >= event

    def missed(self, accesses: Iterable[Access]) -> list[Access]:
        """Those for which `by_program` does not hold."""
        known = self._by_program.get
        return [access for access in accesses if known(access.strand, 0) < access.id]

    @cached_property
    def _by_program(self) -> dict[int, int]:
        notes = self._record.notes
        bounds = dict.fromkeys((note.id for note in notes[Moment.SHUTDOWN]), False)
        bounds |= dict.fromkeys((note.id for note in notes[Moment.SHUTDOWN_OVER]), True)
        return self._known(bounds)

    @cached_property
    def _at_all(self) -> dict[int, int]:
        return self._known({})

    def _known(self, bounds: dict[int, bool]) -> dict[int, int]:
        """Each strand's last event that an end knows of. Going backwards, that takes one pass and no clock."""
        wanted, known = self._ends(), dict[int, int]()
        closing = self._still_closing() if bounds else set()
        for event in reversed(self._record.events):
            if event.id in wanted and event.strand not in known:
                known[event.strand] = event.id
            if type(event) is Access:
                continue
            if type(event) is Join or type(event) is Start:
                if event.strand in known and event.strand not in closing:
                    wanted.add(event.after)
            elif event.id in bounds:
                (closing.add if bounds[event.id] else closing.discard)(event.strand)
        return known

    def _still_closing(self) -> set[int]:
        notes = self._record.notes
        over = {note.strand: note.id for note in notes[Moment.SHUTDOWN_OVER]}
        return {note.strand for note in notes[Moment.SHUTDOWN] if note.id > over.get(note.strand, 0)}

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
