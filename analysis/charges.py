"""Everything that was spent, each call counted once however many layers saw it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from agentsan.analysis.events import Enter, Spend
from agentsan.analysis.scopes import Scope
from agentsan.analysis.timeline import Timeline
from agentsan.model import attributes, spending
from agentsan.model.events import ScopeKind

_MODEL = ScopeKind.MODEL
_COUNTED = {ScopeKind(kind): {name: 1} for kind, name in spending.COUNTS_AS.items() if kind != ScopeKind.MODEL}


class Charge(Struct, frozen=True, eq=False):
    event: Enter | Spend
    scope: Scope
    amounts: Mapping[str, float]
    timeline: Timeline


def charges_in(timeline: Timeline) -> list[Charge]:
    scopes = timeline.scopes
    found = [Charge(spend, scopes[spend.scope], spend.amounts, timeline) for spend in timeline.spends]
    for call, values in _model_calls(scopes.of(ScopeKind.MODEL)):
        amounts = {spending.MODEL_CALLS: 1} | spending.of_model_call(values, priced=True)
        found.append(Charge(call.enter, call, amounts, timeline))
    for scope in scopes.of(*_COUNTED):
        if not scope.values.get(attributes.SAME_CALL):
            # A call is charged to whoever made it: a branch does not use up its own allowance of branches.
            found.append(Charge(scope.enter, scope.parent or scope, _COUNTED[scope.kind], timeline))
    return found


def _model_calls(every: list[Scope]) -> Iterator[tuple[Scope, dict[str, object]]]:
    """Of model calls inside one another, the innermost that know their tokens count; if none does, the outermost."""
    refused = {above for call in every if spending.is_void(call.values) for above in (call, *_layers_above(call))}
    calls = [call for call in every if not _came_to_nothing(call, refused)]
    explained: set[Scope] = set()
    for call in reversed(calls):
        if call in explained or spending.has_tokens(call.values):
            explained.update(_layers_above(call))
    counted = {call for call in calls if spending.has_tokens(call.values) and call not in explained}
    for call in calls:
        above = list(_layers_above(call))
        if call in counted or not (above or call in explained):
            names = (spending.model_of(one.values) for one in (call, *above))
            call.values[attributes.RESPONSE_MODEL] = next(filter(None, names), None)
            yield call, call.values


def _came_to_nothing(call: Scope, refused: set[Scope]) -> bool:
    failed = attributes.ERROR_TYPE in call.values and not spending.has_tokens(call.values)
    return spending.is_void(call.values) or (failed and call in refused)


def _layers_above(call: Scope) -> Iterator[Scope]:
    for scope in call.parent.upwards() if call.parent else ():
        if scope.kind is ScopeKind.MODEL:
            yield scope
        elif scope.kind in (ScopeKind.TOOL, ScopeKind.RUN):
            return


def total(charges: Iterable[Charge]) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(int)
    for charge in charges:
        for dimension in charge.amounts:
            sums[dimension] += charge.amounts[dimension]
    return {dimension: round(amount, 9) for dimension, amount in sorted(sums.items())}


def unknowns(charges: Iterable[Charge]) -> Iterator[str]:
    """Blind spots: what a budget could not be checked against."""
    calls = [one for one in charges if one.scope.kind is _MODEL and one.event is one.scope.enter]
    if silent := sum(spending.TOKENS not in call.amounts for call in calls):
        yield f"the tokens of {silent} model call(s), whose replies gave no count"
    unpriced = {
        spending.model_of(call.scope.values) or "an unnamed model"
        for call in calls
        if spending.COST not in call.amounts and any(spending.COST in one.budget for one in call.scope.upwards())
    }
    for model in sorted(unpriced):
        yield f"the cost of {model}: genai-prices has no price for it, or is not installed (the `cost` extra)"
