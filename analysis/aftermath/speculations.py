"""Each speculation in a record: its candidates, what they touched, and its commit."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from agentsan.analysis.aftermath.overlaps import Overlaps
from agentsan.analysis.aftermath.record import Record
from agentsan.analysis.arenas import by_id
from agentsan.analysis.events import Access, Note
from agentsan.model.events import Trait
from agentsan.model.moments import Moment


@dataclass(eq=False)
class Speculation:
    note: Note
    notes: dict[str, list[Note]] = field(default_factory=lambda: defaultdict(list))
    accesses: dict[str, list[Access]] = field(default_factory=lambda: defaultdict(list))  # By candidate.

    @property
    def name(self) -> str:
        return str(self.note.values.get("name", ""))

    @property
    def selection(self) -> Note | None:
        return next(reversed(self.notes[Moment.SELECT]), None)

    @property
    def winner(self) -> str | None:
        return None if self.selection is None else str(self.selection.values.get("name"))


class Speculations:
    def __init__(self, record: Record) -> None:
        self._record = record
        by_note = {note.id: Speculation(note) for note in record.notes[Moment.SPECULATION]}
        self.all = list(by_note.values())
        self._candidates: dict[int, Speculation] = {}
        self._places: dict[int, dict[Speculation, str]] = {}
        for what in (Moment.CANDIDATE, Moment.SELECT, Moment.REVALIDATING, Moment.REVALIDATED, Moment.SPECULATION_OVER):
            for note in record.notes[what]:
                if (speculation := by_note.get(note.subject)) is not None:
                    speculation.notes[what].append(note)
                    if what == Moment.CANDIDATE:
                        self._candidates[note.scope] = speculation
        for access in self.accesses:
            for speculation, name in self.places(access.scope).items():
                speculation.accesses[name].append(access)

    @cached_property
    def accesses(self) -> list[Access]:
        """A listing reads no contents, and clearing away the losers' folders takes one."""
        groups = self._record.touches.values() if self.all else ()
        return sorted((one for group in groups for one in group if not one.traits & Trait.LISTING), key=by_id)

    @cached_property
    def overlaps(self) -> Overlaps:
        touches = defaultdict(list)
        for access in self.accesses:
            touches[access.resource].append(access)
        return Overlaps(touches)

    def places(self, scope: int) -> dict[Speculation, str]:
        """The candidate that a scope is in, for each speculation."""
        if scope not in self._places:
            above = reversed(list(self._record.scopes[scope].upwards())) if self._candidates else ()
            self._places[scope] = {self._candidates[one.id]: one.name for one in above if one.id in self._candidates}
        return self._places[scope]

    def are_rivals(self, one: int, other: int) -> bool:
        """Whether two scopes are in different candidates of one speculation."""
        theirs = self.places(other)
        return any(theirs.get(speculation, name) != name for speculation, name in self.places(one).items())

    def is_winners(self, speculation: Speculation, access: Access) -> bool:
        """Whether the winner made it, or the run after it had selected."""
        if (selection := speculation.selection) is None:
            return False
        if (name := self.places(access.scope).get(speculation)) is not None:
            return name == speculation.winner
        scopes = self._record.scopes
        in_its_run = scopes[selection.scope].run in scopes[access.scope].upwards()
        return in_its_run and self._record.history.order.before(selection, access)

    def after_selection(self, speculation: Speculation) -> Iterator[Access]:
        """What is done on the winner's behalf between the selection and the end of the block."""
        if (selection := speculation.selection) is not None:
            over = next(iter(speculation.notes[Moment.SPECULATION_OVER]), None)
            first = bisect_left(self.accesses, selection.id, key=by_id)
            last = bisect_left(self.accesses, over.id, key=by_id) if over else len(self.accesses)
            order = self._record.history.order
            for access in self.accesses[first:last]:
                if order.before(selection, access) and self.is_winners(speculation, access):
                    yield access
