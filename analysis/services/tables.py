"""Names the rows that a statement touches, from all that the run's statements show about each table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, product, takewhile
from typing import NamedTuple

from agentsan.analysis.services.statements import Action, Definition, Execution, Pins, Row, Statement, Use
from agentsan.model import resources, services

Columns = tuple[str, ...]

_MOST_PLACES = 500


class Place(NamedTuple):
    resource: str
    wide: bool = False
    by_key: bool = True  # If not, it is the rows that match some values, and which those are is unknown.
    columns: Columns = ()  # Those that name it, apart from the key's.


class Found(NamedTuple):
    """The rows that a search gave the program, in order, as far as their keys were recorded."""

    rows: list[str]
    is_whole: bool
    values: dict[str, list[str | None]]  # Of each row, the digests of its columns, if it is whole.


class Table:
    def __init__(self, resource: str, labels: dict[str, str]) -> None:
        self.resource, self._labels = resource, labels
        self.is_to_come = False  # The run creates it, and the replay has yet to get there.
        self._columns: Columns = ()
        self._unique: list[Columns] = []
        self._constraints: list[Columns] = []  # Those of them that are declared.
        self._lives: Counter[str] = Counter()
        self._searches: dict[Columns, bool] = {}  # The columns that statements pin, and whether one of them writes.

    def define(self, definition: Definition) -> None:
        self._columns, self.is_to_come = definition.columns or self._columns, True
        self._unique += definition.unique
        self._constraints += definition.unique

    def learn(self, use: Use) -> None:
        if use.key and use.key not in self._unique:
            self._unique.append(use.key)
        if columns := tuple(use.pins):
            self._searches[columns] = self._searches.get(columns, False) or use.action is not Action.READ

    def generate(self, rowid: str, insert: Use) -> None:
        """SQLite hands out a deleted row's id again, and that makes it no less a new row."""
        if len(self.key) == 1 and insert.columns and self.key[0] not in insert.columns:
            self._lives[rowid] += 1

    @cached_property
    def key(self) -> Columns:
        """With no definition in sight: `id`, or else the fewest columns by which rows are changed or looked up."""
        if self._unique:
            return self._unique[0]
        if any("id" in columns for columns in self._searches):
            self._unique.append(min((one for one in self._searches if "id" in one), key=len))
            return self._unique[0]
        return min(self._searches, key=lambda one: (not self._searches[one], len(one), one), default=())

    def places(self, use: Use, rows: list[Row]) -> list[Place]:
        """Empty if the statement does not say which rows it means."""
        if use.action in (Action.INSERT, Action.UPSERT):
            found = (place for row in rows for place in self._inserted(use, row))
        else:
            found = (place for row in rows for place in self._matching(use.pins, use.exact, row))
        return list(islice(dict.fromkeys(found), _MOST_PLACES))

    def next_row(self, use: Use, execution: Execution) -> Place | None:
        """The place of whichever row a search finds first, if it asks for that row's key."""
        if not use.limited or (use.shown and not use.shown >= set(self.key)) or use.tested >= set(self.key):
            return None
        search = services.digest(f"{execution.text} {execution.rows}", 8)
        return Place(f"{self.resource}/~next:{','.join(sorted(use.tested))}={search}", by_key=False)

    def fetched(self, use: Use, execution: Execution) -> Found:
        columns = use.outputs or execution.columns
        if execution.fetched is None or not set(columns) >= set(self.key):
            return Found([], False, {})
        pins: Pins = {name: (columns.index(name),) for name in self.key}
        rows = [place.resource for row in execution.fetched for place in self._matching(pins, False, [*row])]
        is_whole = len(rows) == len(execution.fetched) and not execution.full
        return Found(rows, is_whole, dict(zip(rows, execution.fetched, strict=True)) if is_whole else {})

    @property
    def searched(self) -> set[str]:
        return set[str]().union(*self._searches)

    def may_be_unique(self, column: str) -> bool:
        return not self._columns or (column,) in self._unique

    def refuses(self, place: Place) -> bool | None:
        """Whether a second insert there fails, and does not make a second row. None if nothing tells."""
        columns = {*place.columns, *(self.key if place.by_key else ())}
        if any(map(columns.issuperset, self._constraints if self._columns else self._unique)):
            return True
        return False if self._columns else None

    def given(self, insert: Use) -> list[Pins]:
        """For each of its rows, the columns that it gives a plain value."""
        rows = (zip(self._columns_of(insert), slots, strict=False) for slots in insert.values)
        return [{name: (slot,) for name, slot in row if slot is not None} for row in rows]

    def is_sure_of(self, use: Use) -> bool:
        """Whether an upsert's places are the very rows that it replaces."""
        return bool(self.key and self._unique) or len(self._columns_of(use)) <= len(self.key) + 1

    def _columns_of(self, use: Use) -> Columns:
        return use.columns or self._columns or self.key

    def _inserted(self, use: Use, row: Row) -> Iterator[Place]:
        """A new row is found by its key, and by any other search that it matches."""
        ways = [use.key] if use.key else [self.key, *self._unique]
        for given in self.given(use):
            usable = [way for way in ways if way and given.keys() >= set(way)][:1]
            if use.action is Action.INSERT:
                usable += [way for way in self._searches if given.keys() >= set(way)]
            for way in usable:
                for place in self._matching({name: given[name] for name in way}, True, row):
                    if not place.wide or not self._unique or not usable[0] == self.key:
                        yield place._replace(wide=False)

    def _matching(self, pins: Pins, exact: bool, row: Row) -> Iterator[Place]:
        key, known = self.key, {name: found for name, slots in pins.items() if (found := digests(slots, row))}
        exact = exact and len(known) == len(pins)
        leading = list(takewhile(known.__contains__, key))
        others = sorted(known.keys() - set(leading))
        if self._unique and len(leading) == len(key):
            others, wide = [], False
        elif unique := next((one for one in self._unique if known.keys() >= set(one)), None):
            leading, others, wide = [], sorted(unique), False
        elif exact or (key and len(leading) == len(key) and len(known) == len(pins) and not self._unique):
            wide = not others
        else:
            return
        names = [*leading, *others]
        for values in islice(product(*(known[name] for name in names)), _MOST_PLACES):
            shown = [self._labels.get(value) or "~" + value for value in values]
            if leading and self._lives[values[0]] > 1:
                shown[0] += f"~{self._lives[values[0]]}"
            rest = ",".join(f"{name}={value}" for name, value in zip(others, shown[len(leading) :], strict=True))
            path = "/".join(filter(None, [self.resource, *shown[: len(leading)], rest]))
            yield Place(path, wide, bool(key) and len(leading) == len(key), tuple(others))


def digests(slots: Iterable[int], row: Row) -> list[str]:
    found = []
    for slot in slots:
        if (value := row[slot] if slot < len(row) else None) is None:
            return []
        found += value if isinstance(value, list) else [value]
    return found


class Tables:
    def __init__(self, executed: Iterable[tuple[Execution, Statement | None]], workspace: str) -> None:
        self._workspace, self._labels = workspace, dict[str, str]()
        self._tables: dict[str, Table] = {}
        self._temporary: set[tuple[str, str]] = set()
        self._servers: dict[str, set[str]] = defaultdict(set)
        executed = list(executed)
        for execution, _ in executed:
            self._servers[execution.database].add(execution.server)
            self._labels.update(execution.labels)
        for execution, statement in executed:
            if statement is not None and not execution.failed:
                self._learn(execution, statement)

    def _learn(self, execution: Execution, statement: Statement) -> None:
        if (definition := statement.definition) is not None:
            if definition.temporary:
                self._temporary.add((execution.connection, definition.table))
            self.of(execution, definition.table).define(definition)
        for use in statement.uses:
            self.of(execution, use.table).learn(use)

    def database(self, execution: Execution) -> str:
        name = resources.relative_path(execution.database, self._workspace).lstrip("/")
        return services.SQL + (f"{name}@{execution.server}" if len(self._servers[execution.database]) > 1 else name)

    def of(self, execution: Execution, name: str) -> Table:
        if (execution.connection, name) in self._temporary:
            name = f"temp-{execution.connection}.{name}"
        elif execution.schema and "." not in name:
            name = f"{execution.schema}.{name}"
        resource = f"{self.database(execution)}/{name.removeprefix('public.')}"
        if resource not in self._tables:
            self._tables[resource] = Table(resource, self._labels)
        return self._tables[resource]
