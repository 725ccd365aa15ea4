"""The rows that a delete of a range of keys is sure to remove, among those that another producer's trace names."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from agentsan.analysis.services.statements import Action, Execution, Statement, Use
from agentsan.analysis.services.tables import Place, Table, Tables

_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]{0,18}")
_BEYOND = 10**19
#: The table is listed as a blind spot all the same.
_MOST_ROWS = 100


class KeyRanges:
    def __init__(self, executed: Collection[tuple[Execution, Statement | None]], tables: Tables) -> None:
        self._executed, self._tables = executed, tables

    def rows_of(self, table: Table, use: Use, execution: Execution) -> list[Place]:
        if not use.bounds or any((bound.column,) != table.key for bound in use.bounds):
            return []
        first, beyond, row = 0, _BEYOND, execution.rows[0]
        for bound in use.bounds:
            text = execution.labels.get(str(row[bound.slot]), "") if bound.slot < len(row) else ""
            if not _WHOLE_NUMBER.fullmatch(text):
                return []
            if bound.is_lower:
                first = max(first, int(text) + (not bound.is_inside))
            else:
                beyond = min(beyond, int(text) + bound.is_inside)
        keys = self._keys.get(table, [])
        start = bisect_left(keys, first)
        return [Place(f"{table.resource}/{key}") for key in keys[start : start + _MOST_ROWS] if key < beyond]

    @cached_property
    def _keys(self) -> dict[Table, list[int]]:
        """A row that is only inserted or deleted has nobody to lose it."""
        found: dict[Table, set[int]] = defaultdict(set)
        for execution, statement in self._executed:
            for use in statement.uses if statement and not execution.failed else ():
                table = self._tables.of(execution, use.table)
                for place in () if use.action in (Action.INSERT, Action.DELETE) else table.places(use, execution.rows):
                    if _WHOLE_NUMBER.fullmatch(key := place.resource[len(table.resource) + 1 :]):
                        found[table].add(int(key))
        return {table: sorted(keys) for table, keys in found.items()}
