"""What the names of rows leave open, in a trace that shows no schema and often no values."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from agentsan.analysis.events import Access
from agentsan.analysis.services.statements import Action, Execution, Use
from agentsan.analysis.services.tables import Place, Table
from agentsan.model.services import digest

#: Ways to name rows, besides by some columns. Whether `_ANY` meets a known way is known.
_UNKNOWN, _ANY, _BY_KEY = ("?",), ("*",), ()
_SLOT = re.compile(r"\b\d{1,6}\b")


class RowNames:
    def __init__(self) -> None:
        #: By table, way and whether it is a change, the actors.
        self._ways: dict[str, dict[tuple[tuple[str, ...], bool], set[int]]] = defaultdict(lambda: defaultdict(set))
        self._by_first_column: dict[str, set[str]] = defaultdict(set)

    def add(self, table: Table, use: Use, places: Sequence[Place], actor: int) -> None:
        ways = {_ANY} if use.action is Action.INSERT else {_way(table, one) for one in places} or {_UNKNOWN}
        for way in ways:
            self._ways[table.resource][way, use.action is not Action.READ].add(actor)
        for place in places if "id" not in table.key[1:] else ():
            first = place.resource[len(table.resource) + 1 :].partition("/")[0]
            if len(table.key) > 1 and first and not place.columns:
                self._by_first_column[f"{table.resource}/{first}"].add(place.resource)

    def in_doubt(self) -> Iterator[str]:
        """The tables in which one actor changes rows that may or may not be those that another uses."""
        for table, ways in self._ways.items():
            pairs = ((one, other) for one in ways if one[1] for other in ways)
            if any(_may_meet(one[0], other[0]) and _are_several(ways[one], ways[other]) for one, other in pairs):
                yield table

    def shorten(self, accesses: Iterable[Access]) -> None:
        """The key is only a guess. Where its first column tells the rows apart, the rest is left out."""
        short = {min(names): first for first, names in self._by_first_column.items() if len(names) == 1}
        for access in accesses:
            access.resource = short.get(access.resource, access.resource)


def condition_of(execution: Execution) -> str:
    """A digest of a plain statement's WHERE. Empty if a value is missing, or if more than that picks the rows."""
    text, row = execution.text.lower(), execution.rows[0]
    condition = re.split(r" (?:order by|group by|returning) ", text.partition(" where ")[2])[0]
    values = [row[int(slot)] if int(slot) < len(row) else None for slot in _SLOT.findall(condition)]
    if not condition or None in values or re.search(r"\b(?:select|join|using|limit|top|fetch)\b", text[1:]):
        return ""
    return digest(f"{_SLOT.sub('?', condition).replace(' ', '')} {values}", 8)


def _way(table: Table, place: Place) -> tuple[str, ...]:
    return _ANY if place.resource == table.resource else place.columns or _BY_KEY


def _may_meet(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    return _UNKNOWN in (one, other) or (one != other and _ANY not in (one, other))


def _are_several(some: set[int], others: set[int]) -> bool:
    return len(some) > 1 or some != others
