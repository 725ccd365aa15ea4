"""The rule `shared-workspace`."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from agentsan.analysis.aftermath import citing
from agentsan.analysis.aftermath.facts import Facts
from agentsan.analysis.aftermath.overlaps import Overlaps
from agentsan.analysis.aftermath.speculations import Speculation
from agentsan.analysis.arenas import by_id
from agentsan.analysis.events import Access
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.rules.rule import Rule
from agentsan.model.events import Mode
from agentsan.model.findings import Finding, Severity

EXPLANATION = """\
Two candidates of one speculation write to the same place. Whichever is selected, what is there belongs to whoever
wrote last. A lock does not help, nor does trying them one after another.

```python
for name in ("a", "b"):
    with spec.candidate(name):
        Path("patch.diff").write_text(attempt(name))  # write to Path(name, "patch.diff")
```

Give each candidate a folder, a worktree or a key of its own, and copy the winner's at the commit. Appends to one log
do not count, nor does a file that is removed before the next candidate writes it, nor a resource that the registry
calls commutative.
"""

RULE = Rule("shared-workspace", "Candidates write to the same place.", EXPLANATION)

Pair = tuple[Access, Access]


def find(facts: Facts) -> Iterator[tuple[int, Finding]]:
    for speculation in facts.speculations.all:
        if pairs := list(_shared(facts, speculation)):
            yield facts.run_of(speculation.note.scope), _finding(facts, speculation, pairs)


def _shared(facts: Facts, speculation: Speculation) -> Iterator[Pair]:
    changes: dict[str, list[Access]] = defaultdict(list)
    for access in sorted((one for own in speculation.accesses.values() for one in own), key=by_id):
        if access.mode in (Mode.WRITE, Mode.APPEND):
            changes[access.resource].append(access)
    overlaps = Overlaps(changes)
    for resource, accesses in changes.items():
        if not any(entry.commutative for entry in facts.registry.covering(resource)[:1]):
            writes = {_candidate(facts, speculation, one): one for one in accesses if one.mode is Mode.WRITE}
            pairs = (_with_rival(facts, speculation, write, overlaps) for write in writes.values())
            if (pair := next(filter(None, pairs), None)) is not None:
                yield pair


def _candidate(facts: Facts, speculation: Speculation, access: Access) -> str:
    return facts.speculations.places(access.scope)[speculation]


def _with_rival(facts: Facts, speculation: Speculation, write: Access, overlaps: Overlaps) -> Pair | None:
    mine = _candidate(facts, speculation, write)
    for other in overlaps.of(write):
        first, second = sorted((write, other), key=by_id)
        if _candidate(facts, speculation, other) != mine and not _is_cleared(facts, first, second):
            return first, second
    return None


def _is_cleared(facts: Facts, first: Access, second: Access) -> bool:
    """Whether what one candidate wrote is removed or moved away before the other writes."""
    file, between = facts.lineage.holders.file(first.resource), facts.speculations.overlaps.between
    written = (first, replace(first, resource=file, traits=0)) if file else (first,)
    removals = (one for place in written for one in between(place, first.id, second.id) if one.mode is Mode.DELETE)
    return any(facts.order.before(first, one) and facts.order.before(one, second) for one in removals)


def _finding(facts: Facts, speculation: Speculation, pairs: list[Pair]) -> Finding:
    lineage, pair = facts.lineage, pairs[0]
    what, fields = citing.subject((max((one.resource for one in both), key=len) for both in pairs), lineage.workspace)
    one, other = sorted(_candidate(facts, speculation, access) for access in pair)
    evidence = citing.once(*(citing.lines(lineage, access, access.mode) for access in pair))
    return Finding(
        rule=RULE.name,
        severity=Severity.ERROR,
        confidence=lineage.confidence,
        message=f"{what} is written by both {one} and {other}, candidates of speculation {speculation.name}",
        fingerprint=fingerprint(RULE.name, evidence),
        evidence=evidence,
        explanation="Selecting a candidate does not bring back what it wrote.",
        failure_mode="A loser's work is judged, or shipped, as the winner's.",
        blast_radius=f"{what}, the evidence on which speculation {speculation.name} selects, and its commit.",
        fix=f"put the candidate's name in what {lineage.place(pair[1])} writes to, and commit the winner's copy.",
        proof=f"Select {one}, then {other} in another run, and check each time that {what} is the winner's.",
        **fields,
    )
