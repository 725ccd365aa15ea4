"""Searches for "the next row", as for a job to do, and which of the rows found each branch goes on to take."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentsan.analysis.events import Access
from agentsan.analysis.services.contents import Contents, Values, values_of
from agentsan.analysis.services.statements import Action, Execution, Row, Use
from agentsan.analysis.services.tables import Found, Place, Table


@dataclass(slots=True)
class Pick:
    """One search with a LIMIT."""

    read: Access  # Of "the next row".
    actor: int
    tested: frozenset[str]
    sought: Values
    found: Found
    version: int  # Of the table's contents.
    table_read: Access | None = None  # What a search with no WHERE reads as well.
    deletes: bool = False  # It claims a row by deleting it.
    changes: int = 0  # How many the branch has made to the table since.
    named: set[str] = field(default_factory=set)  # The rows whose keys it has given since.
    taken: set[str] = field(default_factory=set)  # Those that it changed so as to match the search no more.
    claims: dict[str, Access] = field(default_factory=dict)  # Those taken on the search's word alone, and by what.

    def is_left_by(self, use: Use, execution: Execution) -> bool:
        """Whether the change takes its row out of the search."""
        if use.action is Action.DELETE:  # Given several rows, workers often set theirs aside in memory until then.
            return len(self.found.rows) == 1 and execution.counted is not None
        given = values_of(use.sets, execution.rows)
        kept = {name for name in given if name in self.sought and given[name] <= self.sought[name]}
        return not self.tested.isdisjoint(use.fields - kept)

    def is_checked_by(self, use: Use, execution: Execution, places: Sequence[Place]) -> bool:
        """Whether it is a delete of rows that were found, which tells the branch if another got there first."""
        found = bool(places) and all(place.resource in self.found.rows for place in places)
        return use.action is Action.DELETE and bool(execution.counted) and found

    def gave(self, row: str, change: Use) -> bool:
        """Where the trace lacks some of the search's rows, the first that the branch updates is taken for one."""
        guessed = not self.found.is_whole and not self.changes and change.action is not Action.DELETE
        return guessed or row in self.found.rows


class Picks:
    def __init__(self) -> None:
        self.by_search: dict[str, list[Pick]] = defaultdict(list)
        self.searches: Counter[object] = Counter()  # By branch, table and line, with those that found nothing.
        self._contents: dict[Table, Contents] = {}
        self._won: dict[int, dict[str, set[str]]] = defaultdict(dict)  # By branch and table, keys that it alone has.

    def add(self, read: Access, table: Table, use: Use, execution: Execution, actor: int) -> Pick | None:
        """None if the search can have found nothing."""
        sought, contents = values_of(use.pins, execution.rows), self._contents_of(table)
        if execution.fetched is None and contents.lack(sought):
            return None
        pick = Pick(read, actor, use.tested, sought, table.fetched(use, execution), contents.version)
        self.by_search[read.resource].append(pick)
        return pick

    def note_change(self, table: Table, use: Use, rows: list[Row], actor: int) -> None:
        """A key is won by inserting it where it is unique, or by a conditional update."""
        self._contents_of(table).note(use, rows)
        won = self._won[actor].setdefault(table.resource, set())
        if use.action in (Action.INSERT, Action.UPSERT):
            for pins in table.given(use):
                won.update(*(some for name, some in values_of(pins, rows).items() if table.may_be_unique(name)))
        elif use.conditional:
            won.update(*values_of(use.pins, rows).values())

    def is_won_elsewhere(self, table: Table, use: Use, rows: list[Row], actor: int) -> bool:
        """Whether the branch holds a claim on the row in another table, as in one of leases."""
        keys = set[str]().union(*values_of(use.pins, rows).values())
        return any(name != table.resource and not keys.isdisjoint(won) for name, won in self._won[actor].items())

    def is_poll(self, pick: Pick) -> bool:
        """Whether it reads the whole table, and does so more than once. Such a read conflicts with nothing."""
        read = pick.table_read
        return read is not None and self.searches[pick.actor, read.resource, read.site] > 1

    def _contents_of(self, table: Table) -> Contents:
        return self._contents.get(table) or self._contents.setdefault(table, Contents(table))
