"""Searches for "the next row", as for a job to do, and which of the rows found each branch goes on to take."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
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
    changes: int = 0  # How many the branch has made to the table since.
    named: set[str] = field(default_factory=set)  # The rows whose keys it has given since.
    taken: set[str] = field(default_factory=set)  # Those that it changed so as to match the search no more.
    claims: list[str] = field(default_factory=list)  # Those that it took on the search's word alone.

    def is_left_by(self, use: Use, execution: Execution) -> bool:
        """Whether the change takes its row out of the search. A search with no WHERE is a plain read of the table."""
        if use.action is Action.DELETE:  # Given several rows, workers often set theirs aside in memory until then.
            return len(self.found.rows) == 1 and bool(self.tested) and execution.counted is not None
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

    def passed_over(self) -> set[str]:
        """The rows that the branch left alone on its way to several others, or for one that the search did not give.

        To take one row, or the first few, is what any worker does. So is to look a row up and find it gone.
        """
        if self.taken and self.taken.isdisjoint(self.found.rows) and self.found.is_whole:
            return set(self.found.rows) - self.named
        places = [place for place, row in enumerate(self.found.rows) if row in self.claims]
        return set(self.found.rows[: places[-1]]) - self.named if len(places) > 1 else set()


class Picks:
    def __init__(self) -> None:
        self._by_search: dict[str, list[Pick]] = defaultdict(list)
        self._contents: dict[Table, Contents] = {}
        self._won: dict[int, dict[str, set[str]]] = defaultdict(dict)  # By branch and table, keys that it alone has.

    def add(self, read: Access, table: Table, use: Use, execution: Execution, actor: int) -> Pick | None:
        """None if the search can have found nothing."""
        sought, contents = values_of(use.pins, execution.rows), self._contents_of(table)
        if execution.fetched is None and contents.lack(sought):
            return None
        pick = Pick(read, actor, use.tested, sought, table.fetched(use, execution), contents.version)
        self._by_search[read.resource].append(pick)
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

    def divided(self) -> set[str]:
        """The searches whose rows the branches share out by some rule of their own."""
        return {search for search, picks in self._by_search.items() if _choose_apart(picks) or _leave_rows(picks)}

    def _contents_of(self, table: Table) -> Contents:
        return self._contents.get(table) or self._contents.setdefault(table, Contents(table))


def _choose_apart(picks: Sequence[Pick]) -> bool:
    """Whether searches of the same contents have led to different rows.

    Those that each took their first row chose alike: a change is logged a moment after other searches can see it.
    """
    claiming = (pick for pick in picks if pick.claims)
    choices = {(pick.version, "" if pick.found.rows[:1] == pick.claims[:1] else pick.claims[0]) for pick in claiming}
    return len(choices) > len({version for version, _ in choices})


def _leave_rows(picks: Sequence[Pick]) -> bool:
    """Whether one branch refuses a row that another takes. One that comes back for a row had only put it off."""
    takers: dict[str, set[int]] = defaultdict(set)
    for pick in picks:
        for row in pick.taken:
            takers[row].add(pick.actor)
    refused = [(actor, takers[row]) for actor, rows in _refusals(picks) for row in rows if takers[row]]
    return bool(refused) and not any(actor in others for actor, others in refused)


def _refusals(picks: Sequence[Pick]) -> Iterator[tuple[int, set[str]]]:
    """A branch that claims one row at a time shows its rule only at the end, when none of those left will do."""
    claimants = {pick.actor for pick in picks if pick.claims}
    yield from ((pick.actor, pick.passed_over()) for pick in picks)
    for actor, last in {pick.actor: pick for pick in picks}.items():
        if actor in claimants and not last.named:
            yield actor, set(last.found.rows)
