"""The tree of runs, branches and calls in one process."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain
from math import inf
from operator import attrgetter
from typing import Any

from agentsan.analysis.events import Enter, Exit, Site
from agentsan.model import attributes
from agentsan.model.declarations import Claim
from agentsan.model.events import Mode, ScopeKind

_UNITS = (ScopeKind.BRANCH, ScopeKind.AGENT, ScopeKind.STEP, ScopeKind.TOOL)
_RUN = ScopeKind.RUN
#: Microseconds. Less than this before a call is the cost of making it.
_SHORTEST_GAP = 1000
_CLAIMS = [(key, Mode(mode)) for mode, key in attributes.CLAIMS.items()]


class Scope:
    """A run may have a million of these, and every rule looks at each, so the common fields are copied out."""

    __slots__ = ("_budget", "end", "enter", "exit", "id", "kind", "name", "parent", "run", "start", "strand", "values")

    def __init__(self, enter: Enter, parent: "Scope | None", end: int) -> None:
        self.enter, self.parent, self.values = enter, parent, enter.values
        self.id, self.kind, self.name = enter.id, enter.kind, enter.name
        self.strand, self.start = enter.strand, enter.time
        self.end = end  # For a scope that never ended, when the record does.
        self.exit: Exit | None = None
        self.run: Scope = self if parent is None or enter.kind is _RUN else parent.run
        self._budget: dict[str, float] | None = None

    @property
    def budget(self) -> dict[str, float]:
        if self._budget is None:
            self._budget = attributes.numbers_under(attributes.BUDGET_PREFIX, self.values)
        return self._budget

    @property
    def claims(self) -> list[Claim]:
        found = []
        for key, mode in _CLAIMS:
            if key in self.values and isinstance(listed := self.values[key], list):
                for one in listed:
                    found.append((mode, str(one)))
        return found

    @property
    def title(self) -> str:
        """How a message names it."""
        word = {ScopeKind.RUN: "run", ScopeKind.TOOL: "tool"}.get(self.kind, "branch")
        return f"{word} {self.name}"

    def number(self, key: str) -> float | None:
        value = self.values.get(key)
        return value if isinstance(value, int | float) and not isinstance(value, bool) else None

    def spans(self, time: int) -> bool:
        return self.start <= time <= self.end

    def upwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def unit(self) -> "Scope | None":
        """The nearest branch or tool call."""
        return next((scope for scope in self.upwards() if scope.kind in _UNITS), None)


class Scopes:
    """Scope 0 is the whole process. It also stands in for any scope whose start was lost."""

    def __init__(
        self, enters: Sequence[Enter], exits: Iterable[Exit], labels: dict[str, Any], strand: int, end: int
    ) -> None:
        name = str(labels.get(attributes.RUN_NAME) or "")
        self.whole = Scope(Enter(0, strand, 0, Site(via=name), ScopeKind.RUN, name, 0, labels), None, end)
        self._by_id = by_id = {0: self.whole}
        self._in_time: dict[int, tuple[list[Scope], list[int]]] = {}  # By strand: its units, and the latest end so far.
        self._kinds = {_RUN, *(enter.kind for enter in enters)}
        for enter in enters:
            by_id[enter.id] = Scope(enter, by_id.get(enter.parent, self.whole), end)
        for mark in exits:
            if mark.scope and (scope := by_id.get(mark.scope)) is not None:
                scope.exit, scope.end = mark, mark.time
                if mark.values:
                    scope.values.update(mark.values)
        self.runs = [scope for scope in self.of(_RUN) if scope.id]

    def __getitem__(self, scope: int) -> Scope:
        return self._by_id.get(scope) or self.whole

    def __iter__(self) -> Iterator[Scope]:
        """Parents come before their children."""
        return iter(self._by_id.values())

    def of(self, *kinds: ScopeKind) -> list[Scope]:
        wanted = self._kinds.intersection(kinds)
        return [scope for scope in self._by_id.values() if scope.kind in wanted] if wanted else []

    def having(self, key: str) -> Sequence[Scope]:
        """Those that had this span attribute when the first such question was asked."""
        return self._by_key.get(key, ())

    @cached_property
    def _by_key(self) -> dict[str, list[Scope]]:
        found = defaultdict(list)
        for scope in self._by_id.values():
            for key in scope.values:
                found[key].append(scope)
        return found

    @cached_property
    def budgeted(self) -> list[Scope]:
        groups = (some for key, some in self._by_key.items() if key.startswith(attributes.BUDGET_PREFIX))
        wanted = set(chain.from_iterable(groups))
        return [scope for scope in self if scope in wanted and scope.budget] if wanted else []

    def name(self, scope: int) -> str:
        """The name that the user gave to the enclosing branch; failing that, the tool's or the agent's."""
        if not scope or (unit := self[scope].unit()) is None:
            return ""
        named = next((one for one in unit.upwards() if one.kind in (ScopeKind.BRANCH, ScopeKind.AGENT)), None)
        return (named if named is not None and named.kind is ScopeKind.BRANCH else unit).name

    def units_on(self, strand: int) -> list[Scope]:
        return self._by_strand.get(strand, [])

    def longest_between(self, strand: int, start: int, end: int) -> Scope | None:
        """The branch or call in which the strand spent most of this time. Of equals, the outermost."""
        longest, most = None, -inf
        for unit in self._between(strand, start, end):
            if (inside := min(unit.end, end) - max(unit.start, start)) > most:
                longest, most = unit, inside
            if most >= end - start:
                break
        return longest

    def in_turn(self, strand: int, start: int, end: int) -> Iterator[tuple[Scope | None, int]]:
        """Splits this time of a strand among its outermost branches and calls. None is for the time between them."""
        for unit in self._between(strand, start, end):
            if unit.start - start >= _SHORTEST_GAP:
                yield None, unit.start - start
                start = unit.start
            if unit.end > start:
                yield unit, min(unit.end, end) - start
                if (start := unit.end) >= end:
                    return
        yield None, end - start

    def _between(self, strand: int, start: int, end: int) -> Iterator[Scope]:
        if strand not in self._in_time:
            units = sorted(self.units_on(strand), key=attrgetter("start"))
            self._in_time[strand] = units, list(accumulate((unit.end for unit in units), max))
        units, latest_ends = self._in_time[strand]
        for index in range(bisect_right(latest_ends, start), len(units)):
            if (unit := units[index]).start >= end:
                break
            if unit.end > start:
                yield unit

    @cached_property
    def _by_strand(self) -> dict[int, list[Scope]]:
        found: dict[int, list[Scope]] = {}
        for scope in self.of(*_UNITS):
            found.setdefault(scope.strand, []).append(scope)
        return found

    def tool(self, scope: int) -> str:
        return next((one.name for one in self[scope].upwards() if one.kind is ScopeKind.TOOL), "")
