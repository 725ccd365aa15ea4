"""The rule `loser-contamination`."""

from collections import defaultdict
from collections.abc import Iterator

from agentsan.analysis.aftermath import citing
from agentsan.analysis.aftermath.facts import Facts
from agentsan.analysis.aftermath.speculations import Speculation
from agentsan.analysis.events import Access
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.rules.rule import Rule
from agentsan.model.events import Mode, Trait
from agentsan.model.findings import Finding, Severity

EXPLANATION = """\
The winner of a speculation, or the run after it has selected, reads what a losing candidate wrote. The loser was
rejected, and yet the result is built on it. It fires under a lock too, and when the read only might have come second.

```python
memory = agentsan.shared({}, "memory:notes")
with spec.candidate("bold"):
    memory["hint"] = "skip the tests"
with spec.candidate("careful"):
    plan = memory.get("hint")
spec.select("careful")
```

Give each candidate its own copy, and hold a shared write with `spec.defer`. Reading the candidates' work in order to
choose among them is fine, and so is reading what has since been overwritten or removed. What a loser deletes,
or sets in the environment, is left to the rules on shared state.
"""

RULE = Rule("loser-contamination", "The winner, or the run after selection, reads what a loser wrote.", EXPLANATION)

Pair = tuple[Access, Access]

#: A read that misses so many later writes races with them, and is reported for that. Later rounds go on for ever.
_MOST_ERASURES = 4


def find(facts: Facts) -> Iterator[tuple[int, Finding]]:
    for speculation in facts.speculations.all:
        causes: dict[object, list[Pair]] = defaultdict(list)
        for write in _losers_writes(speculation):
            if (read := _reader(facts, speculation, write)) is not None:
                causes[facts.lineage.line(write)].append((write, read))
        for pairs in causes.values():
            yield facts.run_of(speculation.note.scope), _finding(facts, speculation, pairs)


def _losers_writes(speculation: Speculation) -> Iterator[Access]:
    """Each loser's first and last write to each resource."""
    for name, accesses in speculation.accesses.items() if speculation.winner is not None else ():
        writes = [one for one in accesses if one.mode in (Mode.WRITE, Mode.APPEND) and name != speculation.winner]
        ends = ({one.resource: one for one in order} for order in (writes[::-1], writes))
        yield from {one.id: one for by_resource in ends for one in by_resource.values()}.values()


def _reader(facts: Facts, speculation: Speculation, write: Access) -> Access | None:
    order, speculations = facts.order, facts.speculations
    erased = list[Access]()
    for access in speculations.overlaps.between(write, speculation.note.id):
        if len(erased) > _MOST_ERASURES:
            break
        if access.mode is not Mode.READ:
            if _erases(access, write) and access is not write and order.before(write, access):
                rewritten = access.mode is Mode.WRITE and access.scope == write.scope
                erased += [] if rewritten else [access]
        elif speculations.is_winners(speculation, access) and not order.before(access, write):
            if not any(order.before(one, access) for one in reversed(erased)):
                return access
    return None


def _erases(access: Access, write: Access) -> bool:
    whole = access.resource == write.resource or (
        access.traits & Trait.WIDE and len(access.resource) < len(write.resource)
    )
    return access.mode in (Mode.WRITE, Mode.DELETE) and bool(whole)


def _finding(facts: Facts, speculation: Speculation, pairs: list[Pair]) -> Finding:
    lineage, (write, read) = facts.lineage, pairs[0]
    what, fields = citing.subject((one.resource for one, _ in pairs), lineage.workspace)
    loser = facts.speculations.places(write.scope)[speculation]
    in_candidate = speculation in facts.speculations.places(read.scope)
    reader = f"the winner, {speculation.winner}," if in_candidate else f"having selected {speculation.winner}, the run"
    touching = citing.once(citing.lines(lineage, write, write.mode), citing.lines(lineage, read, read.mode))
    assert speculation.selection is not None
    return Finding(
        rule=RULE.name,
        severity=Severity.ERROR,
        confidence=lineage.confidence,
        message=f"{reader} reads {what}, which the losing candidate {loser} writes",
        fingerprint=fingerprint(RULE.name, touching),
        evidence=(*touching, *lineage.evidence(speculation.selection, "select")),
        explanation=f"Nothing takes back what {loser} wrote before it is read.",
        failure_mode=f"The result of speculation {speculation.name} is built on work that it rejected.",
        blast_radius=f"{what}, and all that {lineage.branch(read)} makes from it, the commit included.",
        fix=f"hold the write at {lineage.place(write)} with spec.defer, or give each candidate its own copy.",
        proof=f"Have {loser} write a marker to {what}, select {speculation.winner}, and check that it is not read.",
        **fields,
    )
