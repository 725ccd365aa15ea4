"""The rule `budget-amplification`."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from agentsan.analysis.charges import Charge
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.grants import fresh_parts
from agentsan.analysis.overruns import ROUNDING, Overrun, amount
from agentsan.analysis.rules.rule import Rule
from agentsan.analysis.scopes import Scope
from agentsan.analysis.timeline import Timeline
from agentsan.model import attributes
from agentsan.model.events import Kind, ScopeKind
from agentsan.model.findings import Finding, Severity

EXPLANATION = """\
Parallel branches each fit the budget, but together they exceed it. The finding gives the factor and the cause:

- **fan-out**: there are too many branches;
- **recursion**: branches start more branches of their own kind;
- **retries**: the excess went to attempts that failed;
- **discarded work**: the excess went to branches that were cancelled.

It is a warning when branches that can run side by side are *granted* more than their parent has, even if they spent
little this time.

```python
with agentsan.run("crawl", budget=BUDGET):
    await asyncio.gather(*(child(budget=BUDGET) for _ in range(3)))
```

Divide the parent's budget among the branches, and bound their number.
"""

RULE = Rule("budget-amplification", "Parallel branches each fit the budget but together exceed it.", EXPLANATION)

_NAMELESS = {(ScopeKind.AGENT, "LangGraph"), (ScopeKind.AGENT, "agent")}
_FIXES = {
    "fan-out": "start fewer branches, or divide the budget among them and enforce it.",
    "recursion": "limit how deep branches may start more branches, and hand each only what its parent has left.",
    "retries": "cap the retries across all branches together, and count failed attempts against the budget.",
    "discarded work": "start fewer candidates, or cancel the losers before they spend.",
}


def finding(overrun: Overrun) -> Finding:
    evidence, owner, cause = overrun.evidence(), overrun.scope.title, _cause(overrun)
    strands = len({(charge.timeline, charge.event.strand) for charge in overrun.charges})
    return Finding(
        rule=RULE.name,
        severity=Severity.ERROR,
        confidence=overrun.charges[0].timeline.lineage.confidence,
        resource=None,
        message=f"{owner} spends {overrun.summary}, through {cause}",
        fingerprint=fingerprint(RULE.name, evidence[:1], overrun.dimension, overrun.scope.kind),
        evidence=evidence,
        explanation=f"{strands} strands share it, and no series of them spends over {amount(overrun.serial)}.",
        failure_mode="Each branch sees itself within the budget, so none stops, and the bill is multiplied.",
        blast_radius=f"The {overrun.dimension} of {owner}, growing with every branch that is added.",
        fix=_FIXES[cause],
        proof=f"Run it with twice the branches, and check that it spends at most {amount(overrun.limit)}.",
        details=_figures(overrun.dimension, overrun.limit, overrun.spent, cause),
    )


def _figures(dimension: str, limit: float, spent: float, cause: str) -> dict[str, object]:
    factor = round(spent / limit, 3) if limit else None
    return {"dimension": dimension, "limit": limit, "spent": spent, "factor": factor, "cause": cause}


def _cause(overrun: Overrun) -> str:
    wasted: dict[str, float] = defaultdict(float)
    for charge in overrun.charges:
        if (cause := _waste(charge, overrun.scope)) is not None:
            wasted[cause] += charge.amounts[overrun.dimension]
    worst = max(wasted, key=wasted.__getitem__, default=None)
    return worst if worst is not None and 2 * wasted[worst] >= overrun.spent - overrun.limit else "fan-out"


def _waste(charge: Charge, owner: Scope) -> str | None:
    own = charge.timeline.scopes[charge.event.id]
    line = [scope for scope in (own if own.id else charge.scope).upwards() if scope.id > owner.id]
    errors = {scope.values.get(attributes.ERROR_TYPE) for scope in line} - {None}
    if errors:
        return "discarded work" if errors & {"CancelledError", "Cancelled"} else "retries"
    lineage = charge.timeline.lineage
    family = [one for one in lineage.family(charge.event.strand) if one > owner.id]
    if not charge.timeline.losers.isdisjoint(family):
        return "discarded work"
    kinds = [
        (scope.kind, scope.enter.site if scope.kind is ScopeKind.BRANCH and scope.enter.site.file else scope.name)
        for scope in line
        if scope.kind in (ScopeKind.BRANCH, ScopeKind.AGENT, ScopeKind.TOOL)
        and attributes.SAME_CALL not in scope.values
    ]
    starts = map(lineage.starts.get, family)
    started = [(one.site, one.name) for one in starts if one is not None and one.name and one.kind is not Kind.CALLBACK]
    # One helper may well start two levels of a plain fan-out, and two agents that nobody named may well differ.
    nameless = [kind for kind in kinds if kind in _NAMELESS]
    repeats = max(Counter([*started, *nameless]).values(), default=0) > 2
    return "recursion" if repeats or len(set(kinds) - _NAMELESS) < len(kinds) - len(nameless) else None


def over_granted(timeline: Timeline) -> Iterator[tuple[Scope, str, Finding]]:
    """Each scope and dimension whose children may, side by side, spend more than it has."""
    children: dict[tuple[Scope, str], list[Scope]] = defaultdict(list)
    for scope in timeline.scopes.budgeted:
        for dimension in scope.budget if scope is not scope.run else ():
            parent = scope.parent
            while parent is not None and dimension not in parent.budget:
                parent = parent.parent
            if parent is not None:
                children[parent, dimension].append(scope)
    for (parent, dimension), some in children.items():
        grants, limit = {child.id: child.budget[dimension] for child in some}, parent.budget[dimension] * ROUNDING
        fresh = fresh_parts(timeline.spanning(grants), grants) if sum(grants.values()) > limit else {}
        if fresh and sum(fresh.values()) > limit:
            yield parent, dimension, _granted(timeline, parent, dimension, some, fresh)


def _granted(
    timeline: Timeline, parent: Scope, dimension: str, children: list[Scope], fresh: dict[int, float]
) -> Finding:
    limit, lineage, granted = parent.budget[dimension], timeline.lineage, sum(fresh.values())
    adding = [child for child in children if fresh.get(child.id)]
    cited = next(child for child in adding if child.enter.site == adding[-1].enter.site)
    evidence = (*lineage.evidence(cited.enter, "grant"), *lineage.start_of(cited.enter))
    if (count := len({child.strand for child in adding})) == 1:
        who = f"{adding[-1].title} is"
    else:  # Those that took over a part of an earlier grant cannot be counted.
        is_exact = all(fresh[child.id] == child.budget[dimension] for child in adding)
        who = f"{count} branches are" if is_exact else "branches that can run side by side are"
    times = f" ({granted / limit:.3g}x)" if limit else ""
    return Finding(
        rule=RULE.name,
        severity=Severity.WARNING,
        confidence=lineage.confidence,
        resource=None,
        message=f"{who} granted {amount(granted)} {dimension}, but {parent.title} has {amount(limit)}{times}",
        fingerprint=fingerprint(RULE.name, lineage.evidence(children[0].enter, "grant")[:1], dimension),
        evidence=evidence,
        explanation="The fan-out hands out more than there is, whatever was spent this time.",
        failure_mode="Every branch can keep to its own budget while together they pass their parent's.",
        blast_radius=f"The {dimension} of {parent.title}.",
        fix=f"divide the budget: give each branch at most {amount(limit / count)} {dimension}.",
        proof=f"Make every branch spend all it is granted, and check that the total is at most {amount(limit)}.",
        details=_figures(dimension, limit, granted, "fan-out") | {"granted": True},
    )
