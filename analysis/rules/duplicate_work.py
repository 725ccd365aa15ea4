"""The rule `duplicate-work`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from agentsan.analysis.aftermath import citing
from agentsan.analysis.aftermath.facts import Facts
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.rules.rule import Rule
from agentsan.analysis.scopes import Scope
from agentsan.model import attributes, spending
from agentsan.model.events import Mode, ScopeKind
from agentsan.model.findings import Finding, Severity

EXPLANATION = """\
Several branches make the same costly call with the same arguments. That is a model call, or a tool call that spends
something, calls a model or takes a second. The branches may run side by side or in turn, and each entry to a
branch is a new one. It is a note: the run is right, only dearer than it need be.

```python
await asyncio.gather(prices(), reviews())  # each begins with summarise(catalogue)
```

Make the call once and pass its result to both. If the repeats are samples that you choose among, make them candidates
of one `agentsan.speculation`, which are never duplicates of each other.
"""

RULE = Rule("duplicate-work", "Several branches make the same costly call.", EXPLANATION)

_MODEL = ScopeKind.MODEL
_SLOW = 1_000_000
_LOOKED_AT = 50
_CHANGES = [attributes.CLAIMS[mode] for mode in Mode if mode is not Mode.READ]


def find(facts: Facts, spending_in: Sequence[Scope]) -> Iterator[tuple[int, Finding]]:
    alike: dict[object, list[Scope]] = defaultdict(list)
    for call in facts.record.scopes.of(ScopeKind.MODEL, ScopeKind.TOOL):
        if digest := call.values.get(attributes.ARGUMENTS):
            alike[call.run, call.kind, call.name, str(digest)].append(call)
    groups = [calls for calls in alike.values() if len(calls) > 1]
    spenders = {above for scope in spending_in for above in scope.upwards()} if groups else set()
    repeated: set[Scope] = set()
    causes: dict[object, list[list[Scope]]] = defaultdict(list)
    for calls in groups:  # Outer calls come first, and stand for those inside them.
        costly = [call for call in calls if _is_costly(call, spenders) and repeated.isdisjoint(call.upwards())]
        outer = set(costly)  # One client may send through another, as LiteLLM's httpx does through aiohttp.
        costly = [call for call in costly if call.parent not in outer]
        if len(apart := _in_other_branches(facts, costly)) > 1:
            repeated.update(apart)
            causes[apart[0].run, apart[0].name, facts.lineage.line(apart[0].enter)].append(apart)
    for cause in causes.values():
        yield cause[0][0].run.id, _finding(facts, cause)


def _is_costly(call: Scope, spenders: set[Scope]) -> bool:
    values = call.values
    if call.kind is not _MODEL and call not in spenders and call.end - call.start < _SLOW:  # Most end here.
        return False
    if attributes.ERROR_TYPE in values or spending.is_void(values) or any(key in values for key in _CHANGES):
        return False
    waited = (call.number(attributes.IMPORT_SECONDS) or 0) * 1e6
    return call.kind is _MODEL or call in spenders or call.end - call.start - waited >= _SLOW


def _in_other_branches(facts: Facts, calls: list[Scope]) -> list[Scope]:
    """The first call that another branch repeats, and the repeats."""
    for index, first in enumerate(calls[:_LOOKED_AT]):
        if others := [call for call in calls[index + 1 :] if _are_apart(facts, first, call)]:
            return [first, *others]
    return []


def _are_apart(facts: Facts, one: Scope, other: Scope) -> bool:
    if facts.speculations.are_rivals(one.id, other.id) or one in other.upwards():
        return False
    name = facts.lineage.name
    if _branch(one) is not _branch(other) or name(one.strand) != name(other.strand):
        return True
    return _are_side_by_side(facts.lineage, one, other)


def _are_side_by_side(lineage: Lineage, one: Scope, other: Scope) -> bool:
    """The calls overlap, or the later one's strand was already under way beside the earlier one's."""
    if one.strand == other.strand:
        return False
    if one.start < other.end and other.start < one.end:
        return True
    later = lineage.starts.get(other.strand)
    kin = lineage.descends(max(one.strand, other.strand), min(one.strand, other.strand))
    return later is not None and later.time < one.end and not kin


def _branch(call: Scope) -> Scope | None:
    return next((one for one in call.upwards() if one.kind in (ScopeKind.BRANCH, ScopeKind.AGENT)), None)


def _why(lineage: Lineage, first: Scope, second: Scope) -> str:
    if _are_side_by_side(lineage, first, second):
        return "The branches do not share the result."
    return "One branch makes the call after another, and is not given its result."


def _finding(facts: Facts, cause: list[list[Scope]]) -> Finding:
    lineage, (first, second, *_) = facts.lineage, cause[0]
    what = "model call" if first.kind is ScopeKind.MODEL else f"call of {first.name}"
    repeats = [call for calls in cause for call in calls[1:]]
    seconds = sum(call.end - call.start for call in repeats) / 1e6
    lines = [citing.lines(lineage, call.enter, "call") for call in (first, second)]
    place = citing.place_of(lineage, second.enter)
    consumers = {call.strand for call in (first, second)} <= facts.effects.consumers
    return Finding(
        rule=RULE.name,
        severity=Severity.NOTE,
        confidence=lineage.confidence,
        resource=None,
        message=f"the same {what} is made {len(cause[0])} times, by several branches",
        fingerprint=fingerprint(RULE.name, lines[0], what),
        evidence=(*lines[0], *lines[1]),
        explanation="Both were taken from a queue." if consumers else _why(lineage, first, second),
        failure_mode=f"{len(repeats)} call(s) and {seconds:.1f} s are spent on answers that the run has already.",
        blast_radius=f"The budget and the time of run {first.run.name}.",
        fix=f"make the call at {place} once, before the branches start, and pass them its result.",
        proof=f"Count the {what}s with those arguments, and check that there is one.",
        details={"cause": "queue" if consumers else "coordinator", "repeats": len(repeats), "seconds": seconds},
    )
