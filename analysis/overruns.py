"""Finds the budgets that were overspent, and how much of the spending was serial."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from agentsan.analysis.charges import Charge
from agentsan.analysis.scopes import Scope
from agentsan.analysis.timeline import Timeline
from agentsan.model.findings import Evidence

_SHOWN_LINES = 3
ROUNDING = 1 + 1e-9


@dataclass
class Overrun:
    scope: Scope
    dimension: str
    limit: float
    charges: list[Charge]

    @cached_property
    def spent(self) -> float:
        return sum(charge.amounts[self.dimension] for charge in self.charges)

    @cached_property
    def serial(self) -> float:
        """The most that any one series of ordered charges spent."""
        weights: dict[Timeline, dict[int, float]] = defaultdict(dict)
        for charge in self.charges:
            weights[charge.timeline][charge.event.id] = charge.amounts[self.dimension]
        return sum(timeline.serial_weight(some) for timeline, some in weights.items())

    @property
    def is_serial(self) -> bool:
        return self.serial > self.limit * ROUNDING

    @property
    def factor(self) -> float | None:
        return round(self.spent / self.limit, 3) if self.limit else None

    @property
    def summary(self) -> str:
        times = f" ({self.spent / self.limit:.3g}x)" if self.limit else ""
        return f"{amount(self.spent)} {self.dimension} against a budget of {amount(self.limit)}{times}"

    def evidence(self) -> tuple[Evidence, ...]:
        """The lines that spent the most, each as a parallel branch ran it, if one did."""
        by_line: dict[object, list[Charge]] = defaultdict(list)
        for charge in self.charges:
            by_line[charge.timeline.lineage.line(charge.event)].append(charge)
        top = sorted(by_line.values(), key=lambda some: -sum(one.amounts[self.dimension] for one in some))
        lines = [line for some in top[:_SHOWN_LINES] for line in _spending_lines(min(some, key=self._is_coordinators))]
        return tuple(dict.fromkeys(lines))

    @cached_property
    def _coordinators(self) -> set[int]:
        """The strands that started others which spend."""
        families = (one.timeline.lineage.family(one.event.strand) for one in self.charges)
        return {above for _, *ancestors in families for above in ancestors}

    def _is_coordinators(self, charge: Charge) -> bool:
        return charge.event.strand in self._coordinators


def _spending_lines(charge: Charge) -> Iterator[Evidence]:
    lineage = charge.timeline.lineage
    yield from lineage.evidence(charge.event, "spend")[:1]
    yield from lineage.start_of(charge.event)


def amount(number: float) -> str:
    return f"{number:,.0f}" if float(number).is_integer() else f"{number:,.4g}" if number < 1000 else f"{number:,.1f}"


def overruns(charges: Sequence[Charge], timelines: Sequence[Timeline]) -> Iterable[Overrun]:
    """For each place in the code that sets a budget, its worst overrun in each run and dimension."""
    whole = timelines[0].scopes.whole
    budgeted = [scope for timeline in timelines for scope in timeline.scopes.budgeted if scope.parent is not None]
    dimensions = {dimension for scope in (whole, *budgeted) for dimension in scope.budget}
    nearest = _nearest(set(budgeted), timelines) if budgeted else {}
    under: dict[tuple[Scope, str], list[Charge]] = defaultdict(list)
    for charge in charges if dimensions else ():
        scope = None if dimensions.isdisjoint(charge.amounts) else charge.scope
        while scope is not None:
            owner = nearest.get(scope, whole)  # The first process's whole stands for that of every process.
            for dimension in owner.budget:
                if dimension in charge.amounts:
                    under[owner, dimension].append(charge)
            scope = owner.parent
    over = [
        Overrun(scope, dimension, scope.budget[dimension], some)
        for (scope, dimension), some in under.items()
        if sum([charge.amounts[dimension] for charge in some]) > scope.budget[dimension] * ROUNDING
    ]
    over.sort(key=lambda one: one.spent)
    return {(one.scope.run, one.scope.enter.site, one.dimension): one for one in over}.values()


def _nearest(budgeted: set[Scope], timelines: Sequence[Timeline]) -> dict[Scope, Scope]:
    """For each scope that is one of these or lies inside one, the innermost."""
    found: dict[Scope, Scope] = {}
    for timeline in timelines:
        for scope in timeline.scopes:
            if scope in budgeted:
                found[scope] = scope
            elif scope.parent in found:
                found[scope] = found[scope.parent]
    return found
