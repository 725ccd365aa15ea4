"""The rule `stale-commit`."""

from collections.abc import Iterator

from agentsan.analysis.aftermath import citing
from agentsan.analysis.aftermath.facts import Facts
from agentsan.analysis.aftermath.speculations import Speculation
from agentsan.analysis.events import Access, Note
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.rules.rule import Rule
from agentsan.model.events import Mode, ScopeKind
from agentsan.model.findings import Finding, Severity
from agentsan.model.moments import Moment

EXPLANATION = """\
A speculation commits without a revalidation that has passed, or after something that its winner read has changed
and was not read again. The commit is what is written or sent between `select` and the end of the block.

```python
spec.select("a")
spec.revalidate(authority=True)  # also: state=lambda: Path("price.txt").read_text() == price
order("widget", price)
```

Speculation takes time, and the world moves meanwhile. Check in `revalidate` whatever the winner relied on:
a call with no checks does not count.
Only changes that the recorder sees can be known. Clearing away the candidates' files is no commit, and neither is
a write between `select` and a `revalidate` that has a commit after it or that fails. After one that has failed only an
effect counts, since a write may just record the failure.
"""

RULE = Rule("stale-commit", "A commit with no revalidation, or on something that has since changed.", EXPLANATION)

_CALLS = (ScopeKind.TOOL, ScopeKind.REQUEST, ScopeKind.ACCESS)


def find(facts: Facts) -> Iterator[tuple[int, Finding]]:
    for speculation in facts.speculations.all:
        checked, unchecked = _commit(facts, speculation)
        run = facts.run_of(speculation.note.scope)
        if outdated := list(_outdated(facts, speculation, checked or unchecked)):
            yield run, _changed(facts, speculation, outdated, (checked or unchecked)[0])
        if unchecked and (checked or not outdated):
            yield run, _unchecked(facts, speculation, unchecked)


def _commit(facts: Facts, speculation: Speculation) -> tuple[list[Access], list[Access]]:
    """The commit's accesses that follow a revalidation which passed, and those that do not."""
    changes = [one for one in facts.speculations.after_selection(speculation) if _commits(facts, speculation, one)]
    verdicts = _revalidations(facts, speculation) if changes else []
    checked, unchecked = list[Access](), list[Access]()
    for access in changes:
        last = next((one for one in reversed(verdicts) if facts.order.before(one, access)), None)
        (checked if last is not None and last.values.get("passed") else unchecked).append(access)
    if checked or any(not one.values.get("passed") for one in verdicts):
        unchecked = [access for access in unchecked if access.mode is Mode.EFFECT]
    return checked, unchecked


def _commits(facts: Facts, speculation: Speculation, access: Access) -> bool:
    checking = zip(speculation.notes[Moment.REVALIDATING], speculation.notes[Moment.REVALIDATED], strict=False)
    if access.mode is Mode.READ or any(first.id < access.id < last.id for first, last in checking):
        return False
    if access.mode is Mode.EFFECT:
        return (effect := facts.effects.by_event.get(access.id)) is not None and effect.outer is None
    if access.mode is Mode.DELETE:
        earlier = facts.speculations.overlaps.between(access, speculation.note.id, access.id)
        made = (one for one in earlier if one.mode in (Mode.WRITE, Mode.APPEND))
        if any(speculation in facts.speculations.places(one.scope) for one in made):
            return False
    return not facts.record.is_private(access)


def _revalidations(facts: Facts, speculation: Speculation) -> list[Note]:
    """One counts if it checks this winner: it follows the selection, or all that the only winner did."""
    first, *others = speculation.notes[Moment.SELECT]
    scopes = (facts.record.scopes[note.scope] for note in speculation.notes[Moment.CANDIDATE])
    ends = [one.exit.id if one.exit else first.id for one in scopes if one.name == speculation.winner]
    since = others[-1].id if others else min(first.id, max(ends, default=first.id))
    return [
        note for note in speculation.notes[Moment.REVALIDATED] if note.id > since and note.values.get("checks") != []
    ]


def _outdated(facts: Facts, speculation: Speculation, commit: list[Access]) -> Iterator[tuple[Access, Access]]:
    """Each thing that the winner read, with a later change that nobody has looked at on its behalf."""
    if not commit:
        return
    own, committed = speculation.accesses[str(speculation.winner)], {one.id for one in commit}
    for read in {one.resource: one for one in own if one.mode is Mode.READ and one.id < commit[0].id}.values():
        change = None
        for access in facts.speculations.overlaps.between(read, read.id, commit[-1].id):
            if access.mode is Mode.READ:
                late = change is not None and any(change.id < one.id < access.id for one in commit)
                change = None if change and not late and _looks_again(facts, speculation, access, change) else change
            elif (
                access.mode is not Mode.EFFECT
                and access.id not in committed
                and _is_foreign(facts, speculation, access, commit)
            ):
                change = change or access
        if change is not None:
            yield read, change


def _is_foreign(facts: Facts, speculation: Speculation, change: Access, commit: list[Access]) -> bool:
    """Neither the winner's own doing, nor part of a commit that is under way."""
    own = facts.speculations.places(change.scope).get(speculation) == speculation.winner
    return not own and not facts.order.before(commit[0], change)


def _looks_again(facts: Facts, speculation: Speculation, read: Access, change: Access) -> bool:
    """The coordinator may look through a tool, though not the very call that makes the change."""
    around = facts.record.scopes[read.scope].upwards()
    caller = next(one for one in around if one.id == speculation.note.scope or one.kind not in _CALLS)
    coordinators = read.strand == speculation.note.strand and caller.id == speculation.note.scope
    coordinators &= read.scope == caller.id or read.scope != change.scope
    checking = zip(speculation.notes[Moment.REVALIDATING], speculation.notes[Moment.REVALIDATED], strict=False)
    in_check = any(first.strand == read.strand and first.id < read.id < last.id for first, last in checking)
    return coordinators or in_check or facts.speculations.is_winners(speculation, read)


def _changed(facts: Facts, speculation: Speculation, outdated: list[tuple[Access, Access]], commit: Access) -> Finding:
    lineage, (read, change) = facts.lineage, outdated[0]
    what, fields = citing.subject(
        (max((one.resource for one in pair), key=len) for pair in outdated), lineage.workspace
    )
    committing, place = citing.lines(lineage, commit, "commit"), citing.place_of(lineage, commit)
    evidence = citing.once(
        citing.lines(lineage, read, read.mode), citing.lines(lineage, change, change.mode), committing
    )
    return Finding(
        rule=RULE.name,
        severity=Severity.ERROR,
        confidence=lineage.confidence,
        message=f"speculation {speculation.name} commits {speculation.winner}, which read {what} before it changed",
        fingerprint=fingerprint(RULE.name, evidence),
        evidence=evidence,
        explanation=f"{lineage.branch(change)} changes it meanwhile, and nothing reads it again before the commit.",
        failure_mode=f"The commit acts on a version of {what} that no longer exists.",
        blast_radius=f"{citing.subject([commit.resource], lineage.workspace)[0]}, and the rest of the commit.",
        fix=f"read {what} again in spec.revalidate(state=...) before {place}, and compare.",
        proof=f"Change {what} after {speculation.winner} has read it, and check that revalidate raises agentsan.Stale.",
        details={"cause": "changed"},
        **fields,
    )


def _unchecked(facts: Facts, speculation: Speculation, commit: list[Access]) -> Finding:
    lineage, first = facts.lineage, min(commit, key=lambda one: one.mode is not Mode.EFFECT)
    what, fields = citing.subject((one.resource for one in (first, *commit)), lineage.workspace)
    committing, place = citing.lines(lineage, first, "commit"), citing.place_of(lineage, first)
    assert speculation.selection is not None
    evidence = citing.once(lineage.evidence(speculation.selection, "select"), committing)
    return Finding(
        rule=RULE.name,
        severity=Severity.ERROR if first.mode is Mode.EFFECT else Severity.WARNING,
        confidence=lineage.confidence,
        message=f"speculation {speculation.name} commits to {what} with no revalidation that has passed",
        fingerprint=fingerprint(RULE.name, evidence),
        evidence=evidence,
        explanation="Nothing checks that the intent, the state and the authority are what they were when it began.",
        failure_mode=f"The work of {speculation.winner} is committed even if it has been overtaken or called off.",
        blast_radius=f"{what}, and whoever relies on it.",
        fix=f"call spec.revalidate(...) before {place}, and do not go on if it raises Stale.",
        proof=f"Withdraw the request while the candidates run, and check that nothing reaches {what}.",
        details={"cause": "unchecked"},
        **fields,
    )
