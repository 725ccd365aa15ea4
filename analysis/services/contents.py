"""What a run's statements show of a table's contents. It stands in for the rows of a search that were not recorded."""

from collections import defaultdict

from agentsan.analysis.services.statements import Action, Pins, Row, Use
from agentsan.analysis.services.tables import Table, digests

Values = dict[str, set[str]]  # By column, as digests.


def values_of(pins: Pins, rows: list[Row]) -> Values:
    """Without the columns of which some value is unknown."""
    found = {name: [digests(slots, row) for row in rows] for name, slots in pins.items()}
    return {name: set[str]().union(*some) for name, some in found.items() if all(some)}


class Contents:
    def __init__(self, table: Table) -> None:
        self._table, self._filled, self.version = table, False, 0
        self._values: Values = defaultdict(set)
        self._known = table.searched  # The columns of which every value given is known.

    def note(self, change: Use, rows: list[Row]) -> None:
        self.version += 1
        if change.action in (Action.INSERT, Action.UPSERT):
            self._filled = True
            for pins in self._table.given(change) or [{}]:
                self._store(values_of(pins, rows), frozenset(self._known))
        if change.fields:
            self._store(values_of(change.sets, rows), change.fields)

    def lack(self, sought: Values) -> bool:
        """Whether the run fills the table, and has given no row these values."""
        return self._filled and any(self._values[name].isdisjoint(sought[name]) for name in self._known & sought.keys())

    def _store(self, values: Values, columns: frozenset[str]) -> None:
        self._known -= columns - values.keys()
        for name in self._known & values.keys():
            self._values[name] |= values[name]
