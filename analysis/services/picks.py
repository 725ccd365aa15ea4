"""Searches for "the next row", as for a job to do, and which of the rows found each branch goes on to take."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentsan.analysis.events import Access
from agentsan.analysis.services.statements import Action, Execution, Pins, Row, Use
from agentsan.analysis.services.tables import Place, Table, digests

Values = dict[str, set[str]]  # By column, as digests.


def _values(pins: Pins, rows: list[Row]) -> Values:
    """Without the columns of which some value is unknown."""
    found = {name: [digests(slots, row) for row in rows] for name, slots in pins.items()}
    return {name: set[str]().union(*some) for name, some in found.items() if all(some)}


@dataclass(slots=True)
class Pick:
    """One search with a LIMIT."""

    read: Access  # Of "the next row".
    table: str
    actor: int
    tested: frozenset[str]
    sought: Values
    found: list[str] | None  # The rows that it returned, if the trace has them.
    taken: set[str] = field(default_factory=set)  # The rows that the branch then changed so as to match it no more.
    claims: int = 0  # How many of those it took on the search's word alone.

    def is_left_by(self, use: Use, execution: Execution) -> bool:
        """Whether the change takes its row out of the search. A search with no WHERE is a plain read of the table."""
        if use.action is Action.DELETE:
            return bool(self.tested) and execution.counted is not None
        given = _values(use.sets, execution.rows)
        kept = {name for name in given if name in self.sought and given[name] <= self.sought[name]}
        return not self.tested.isdisjoint(use.fields - kept)

    def is_checked_by(self, use: Use, execution: Execution, places: Sequence[Place]) -> bool:
        """Whether it is a delete of rows that were found, which tells the branch if another got there first."""
        found = bool(places) and all(place.resource in (self.found or ()) for place in places)
        return use.action is Action.DELETE and bool(execution.counted) and found

    @property
    def passed_over(self) -> set[str]:
        """The rows that the branch chose to leave. To take just the first is no choice."""
        found = self.found or []
        return set(found) - self.taken if self.taken - set(found[:1]) else set()


class Picks:
    def __init__(self) -> None:
        self._by_search: dict[str, list[Pick]] = defaultdict(list)
        self._won: dict[int, dict[str, set[str]]] = defaultdict(dict)  # By branch and table, keys that it alone has.

    def add(self, read: Access, table: Table, use: Use, execution: Execution, actor: int) -> Pick:
        sought = _values(use.pins, execution.rows)
        pick = Pick(read, table.resource, actor, use.tested, sought, table.fetched(use, execution))
        self._by_search[read.resource].append(pick)
        return pick

    def note_wins(self, table: Table, use: Use, rows: list[Row], actor: int) -> None:
        """A key is won by inserting it where it is unique, or by a conditional update."""
        won = self._won[actor].setdefault(table.resource, set())
        if use.action in (Action.INSERT, Action.UPSERT):
            for pins in table.given(use):
                won.update(*(some for name, some in _values(pins, rows).items() if table.may_be_unique(name)))
        elif use.conditional:
            won.update(*_values(use.pins, rows).values())

    def is_won_elsewhere(self, table: Table, use: Use, rows: list[Row], actor: int) -> bool:
        """Whether the branch holds a claim on the row in another table, as in one of leases."""
        keys = set[str]().union(*_values(use.pins, rows).values())
        return any(name != table.resource and not keys.isdisjoint(won) for name, won in self._won[actor].items())

    def divided(self) -> set[str]:
        """The searches whose rows the branches share out by some rule of their own: one leaves what another takes."""
        return {search for search, picks in self._by_search.items() if _are_divided(picks)}

    def unrecorded(self) -> set[str]:
        """The tables in which several branches may have claimed the rows of a search, for all that the trace shows."""
        unsure = ([one for one in picks if one.claims and one.found is None] for picks in self._by_search.values())
        return {picks[0].table for picks in unsure if len({one.actor for one in picks}) > 1}


def _are_divided(picks: Sequence[Pick]) -> bool:
    takers: dict[str, set[int]] = defaultdict(set)
    for pick in picks:
        for row in pick.taken:
            takers[row].add(pick.actor)
    return any(takers[row] and pick.actor not in takers[row] for pick in picks for row in pick.passed_over)
