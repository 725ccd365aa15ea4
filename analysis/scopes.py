"""The tree of runs, branches and calls in one process."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentsan.analysis.events import Enter, Exit, Site
from agentsan.model import attributes
from agentsan.model.declarations import Claim
from agentsan.model.events import Mode, ScopeKind

_UNITS = (ScopeKind.BRANCH, ScopeKind.AGENT, ScopeKind.STEP, ScopeKind.TOOL)


@dataclass(slots=True, eq=False)
class Scope:
    enter: Enter
    parent: "Scope | None"
    values: dict[str, Any]
    end: int  # For a scope that never ended, when the record does.
    exit: Exit | None = None
    run: "Scope" = field(init=False)

    def __post_init__(self) -> None:
        self.run = self if self.parent is None or self.kind is ScopeKind.RUN else self.parent.run

    @property
    def id(self) -> int:
        return self.enter.id

    @property
    def kind(self) -> ScopeKind:
        return self.enter.kind

    @property
    def name(self) -> str:
        return self.enter.name

    @property
    def strand(self) -> int:
        return self.enter.strand

    @property
    def start(self) -> int:
        return self.enter.time

    @property
    def budget(self) -> dict[str, float]:
        return attributes.numbers_under(attributes.BUDGET_PREFIX, self.values)

    @property
    def claims(self) -> list[Claim]:
        listed = ((mode, self.values.get(key)) for mode, key in attributes.CLAIMS.items())
        return [(Mode(mode), str(one)) for mode, found in listed if isinstance(found, list) for one in found]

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
        self, enters: Iterable[Enter], exits: Iterable[Exit], labels: dict[str, Any], strand: int, end: int
    ) -> None:
        name = str(labels.get(attributes.RUN_NAME) or "")
        self.whole = Scope(Enter(0, strand, 0, Site(via=name), ScopeKind.RUN, name, 0, labels), None, labels, end)
        self._by_id = {0: self.whole}
        for enter in enters:
            self._by_id[enter.id] = Scope(enter, self[enter.parent], enter.values, end)
        for mark in exits:
            if mark.scope and (scope := self._by_id.get(mark.scope)) is not None:
                scope.exit, scope.end = mark, mark.time
                scope.values.update(mark.values)
        self.runs = [scope for scope in self if scope.kind is ScopeKind.RUN and scope.id]

    def __getitem__(self, scope: int) -> Scope:
        return self._by_id.get(scope) or self.whole

    def __iter__(self) -> Iterator[Scope]:
        """Parents come before their children."""
        return iter(self._by_id.values())

    def name(self, scope: int) -> str:
        """The name that the user gave to the enclosing branch; failing that, the tool's or the agent's."""
        if not scope or (unit := self[scope].unit()) is None:
            return ""
        named = next((one for one in unit.upwards() if one.kind in (ScopeKind.BRANCH, ScopeKind.AGENT)), None)
        return (named if named is not None and named.kind is ScopeKind.BRANCH else unit).name

    def units_on(self, strand: int) -> list[Scope]:
        return self._by_strand.get(strand, [])

    @cached_property
    def _by_strand(self) -> dict[int, list[Scope]]:
        found: dict[int, list[Scope]] = {}
        for scope in self:
            if scope.kind in _UNITS:
                found.setdefault(scope.strand, []).append(scope)
        return found

    def tool(self, scope: int) -> str:
        return next((one.name for one in self[scope].upwards() if one.kind is ScopeKind.TOOL), "")
