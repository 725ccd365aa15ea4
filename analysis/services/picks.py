"""Whether the row that a branch changes is one that its search picked.

What a search returns is not recorded. So the row is taken to be the search's, unless the statements show otherwise.
"""

from collections import defaultdict
from dataclasses import dataclass

from agentsan.analysis.events import Access
from agentsan.analysis.services.statements import Action, Pins, Row, Use
from agentsan.analysis.services.tables import Table, digests

Values = dict[str, set[str]]  # By column, as digests.


def values_of(pins: Pins, rows: list[Row]) -> Values:
    """Without the columns of which some value is unknown."""
    found = {name: [digests(slots, row) for row in rows] for name, slots in pins.items()}
    return {name: set[str]().union(*some) for name, some in found.items() if all(some)}


@dataclass(frozen=True, slots=True)
class Pick:
    read: Access  # Of "the next row".
    tested: frozenset[str]
    sought: Values
    version: int  # Of the table's contents.

    def is_taken_by(self, use: Use, rows: list[Row]) -> bool:
        """Whether the change takes a row out of the search, without checking that it is still in it.

        A delete sets no field, and never counts: its caller may have looked at the number of rows, which is not seen.
        """
        given = values_of(use.sets, rows)
        kept = {name for name in given if name in self.sought and given[name] <= self.sought[name]}
        return not self.tested.isdisjoint(use.fields - kept)


class Contents:
    """What the run has put into one table so far."""

    def __init__(self, table: Table) -> None:
        self._table, self._filled, self.version = table, False, 0
        self.not_picking: set[str] = set()  # The searches that turn out not to decide which row is changed.
        self._taken: dict[tuple[str, int], str] = {}
        self._values: Values = defaultdict(set)
        self._known = set(table.searched)  # The columns of which every value given is known.
        self._winners: dict[int, set[str]] = defaultdict(set)  # By branch, the keys that no other can have got.

    def note(self, use: Use, rows: list[Row], actor: int) -> None:
        self.version += 1
        if use.action in (Action.INSERT, Action.UPSERT):
            for pins in self._table.given(use) or [{}]:
                self._insert(values_of(pins, rows), actor)
        if use.fields:
            self._store(values_of(use.sets, rows), use.fields)
        if use.action is Action.UPDATE and use.conditional:
            self._winners[actor].update(*values_of(use.pins, rows).values())

    def _insert(self, values: Values, actor: int) -> None:
        self._filled = True
        self._store(values, frozenset(self._known))
        self._winners[actor].update(*(some for name, some in values.items() if self._table.may_be_unique(name)))

    def _store(self, values: Values, columns: frozenset[str]) -> None:
        self._known -= columns - values.keys()
        for name in self._known & values.keys():
            self._values[name] |= values[name]

    def take(self, pick: Pick, row: str) -> None:
        """One search of the same contents finds the same row. Branches that go on to different rows had their own."""
        if self._taken.setdefault((pick.read.resource, pick.version), row) != row:
            self.not_picking.add(pick.read.resource)

    def lack(self, sought: Values) -> bool:
        """Whether the run fills the table, and has given no row these values. Such a search is a check, not a claim."""
        return self._filled and any(self._values[name].isdisjoint(sought[name]) for name in self._known & sought.keys())

    def are_won(self, keys: set[str], actor: int) -> bool:
        """Whether the branch holds a claim here, as in a table of leases, on a row of another table."""
        return not keys.isdisjoint(self._winners.get(actor, ()))
