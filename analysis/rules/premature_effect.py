"""The rule `premature-effect`."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from agentsan.analysis.aftermath import citing
from agentsan.analysis.aftermath.cancels import Cancel
from agentsan.analysis.aftermath.effects import Effect
from agentsan.analysis.aftermath.facts import Facts
from agentsan.analysis.aftermath.record import is_users
from agentsan.analysis.events import Access, Join, Note, Start
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.rules.rule import Rule
from agentsan.model.events import Kind, Mode, ScopeKind
from agentsan.model.findings import Evidence, Finding, Severity
from agentsan.model.moments import Moment

EXPLANATION = """\
Something irreversible is done before it has been decided that it should be. There are three ways:

- A candidate of a speculation makes an effect and is not, or not yet, the winner.
- A branch makes one, and is then cancelled by a strand that has just waited for its sibling: a check that ran beside
  it, a rival that finished first, or a member of its task group that failed.
- An effect is unordered with the verdict of an OpenAI Agents input guardrail. It fires even if the guardrail passed,
  except in a streamed run whose runner happened to see the verdict in time.

```python
with spec.candidate("a"):
    send(draft)                # too early
    spec.defer(send, draft)    # made at the commit, and only if "a" wins
```

Wait for the check before the effect: for a guardrail, set `run_in_parallel=False`. An effect is not premature if
the canceller has waited for it, if it follows a message from the sibling, if it is one of several attempts that share
an idempotency key, or if it is a heartbeat, which repeats one call. A sibling that only waits, such as
`create_task(stop.wait())`, decides nothing. A reporter of progress that is cancelled when the work ends cannot be told
from an agent beside its check: stop it with an event. If the branch had ended before it was cancelled, the finding is a
note, since a `finally` that cancels every task looks the same.
"""

RULE = Rule("premature-effect", "An effect is made before the decision that it depends on.", EXPLANATION)

#: In microseconds. A thread has no steps, so only the clock says what it has just waited for.
_JUST_NOW = 100_000
_LOOKED_AT = 200


@dataclass(frozen=True, slots=True)
class _Decision:
    way: str
    lines: tuple[Evidence, ...]
    before: str  # Completes "has an effect ... before".
    explanation: str
    fix: str  # With `{}` for the effect's line.
    severity: Severity = Severity.ERROR
    has_won: bool = False  # A loser makes the better witness: its effect was not wanted at all.


def find(facts: Facts) -> Iterator[tuple[int, Finding]]:
    verdicts: dict[int, list[Note]] = defaultdict(list)
    for note in facts.record.notes[Moment.VERDICT]:
        verdicts[note.scope].append(note)
    if not (verdicts or facts.speculations.all or facts.cancels.all or facts.cancels.too_late):
        return
    causes: dict[tuple[int, str, object], list[tuple[Effect, _Decision]]] = defaultdict(list)
    for effect in facts.effects.all:
        if isinstance(access := effect.event, Access) and effect.outer is None:
            decision = (
                _selection(facts, access) or _guardrail(facts, access, verdicts) or _sibling(facts, effect, access)
            )
            if decision is not None:
                place = citing.place(citing.lines(facts.lineage, access, Mode.EFFECT))
                causes[effect.call.run.id, decision.way, place].append((effect, decision))
    for (run, _, _), cause in causes.items():
        cause.sort(key=lambda one: (one[1].severity is not Severity.ERROR, one[1].has_won))
        yield run, _finding(facts, [effect for effect, _ in cause], cause[0][1])


def _selection(facts: Facts, access: Access) -> _Decision | None:
    for speculation, name in facts.speculations.places(access.scope).items():
        selections = speculation.notes[Moment.SELECT]
        if not any(one.values.get("name") == name and facts.order.before(one, access) for one in selections):
            note = speculation.selection
            return _Decision(
                "candidate",
                facts.lineage.evidence(note, "select") if note else (),
                f"speculation {speculation.name} has selected it",
                "Only the winner's effect is wanted, and a loser's cannot be taken back.",
                "hold the call at {} with spec.defer(function, ...), or make it after spec.revalidate().",
                has_won=any(one.values.get("name") == name for one in selections),
            )
    return None


def _guardrail(facts: Facts, access: Access, verdicts: dict[int, list[Note]]) -> _Decision | None:
    for scope in facts.record.scopes[access.scope].upwards() if verdicts else ():
        notes = verdicts.get(scope.id, []) if scope.kind is ScopeKind.AGENT else []
        unordered = [note for note in notes if not facts.order.ordered(note, access)]
        # What one guardrail does to reach its verdict is not what another is there to prevent.
        if unordered and not any(facts.record.lineage.descends(access.strand, note.strand) for note in notes):
            name, passed = unordered[0].values.get("name"), unordered[0].values.get("passed")
            return _Decision(
                "guardrail",
                facts.lineage.evidence(unordered[0], "verdict"),
                f"guardrail {name} is known to have passed",
                f"The guardrail runs beside the agent. This time it {'passed' if passed else 'did not pass'}.",
                f"declare {_literal(name)} with run_in_parallel=False, so that {{}} waits for its verdict.",
            )
    return None


def _sibling(facts: Facts, effect: Effect, access: Access) -> _Decision | None:
    if effect.was_interrupted or facts.effects.is_repeatable(effect) or effect in facts.beats:
        return None
    for cancel in facts.cancels.unwanted(access.strand):
        if effect.call.id > cancel.note.id or facts.order.before(access, cancel.note):
            continue
        if (sibling := _just_awaited(facts, cancel.root) or _just_awaited(facts, cancel)) is not None:
            if _was_asked_by(facts, access, sibling):
                continue
            name = _name_of(facts, sibling, cancel.note.time)
            lines = (*facts.lineage.started(sibling.id, name), citing.cancelling(facts.record, cancel))
            name = f"the other {name}" if name == facts.lineage.branch(access) else name
            return _Decision(
                "sibling",
                lines,
                f"{name} has ended, and is then cancelled",
                f"It is cancelled as soon as {name} ends, which is too late for what it has done.",
                f"wait for {_literal(name)} before the call at {{}}, or make that call once both have ended.",
                Severity.NOTE if cancel.note.what == Moment.TOO_LATE else Severity.ERROR,
            )
    return None


def _name_of(facts: Facts, sibling: Start, until: int) -> str:
    """A call that the sibling made in passing is not what ended."""
    end = ended.time if (ended := facts.record.ends.get(sibling.id)) else until
    longest = facts.record.scopes.longest_between(sibling.id, sibling.time, until)
    if sibling.name and longest is not None and longest.kind in (ScopeKind.TOOL, ScopeKind.MODEL):
        if longest.end - longest.start < (end - sibling.time) / 2:
            return sibling.name
    return facts.lineage.name_at(sibling.id, sibling.time, until)


def _was_asked_by(facts: Facts, access: Access, sibling: Start) -> bool:
    """Whether the branch had heard from its sibling: a go-ahead, or the item that it was to act on."""
    record, before = facts.record, access.id
    for strand in record.lineage.upwards(access.strand):
        if strand == sibling.parent:
            break
        joins = record.joins.get(strand, [])
        last = bisect_left(joins, before, key=lambda join: join.id)
        if any(
            one == sibling.id for join in joins[max(last - _LOOKED_AT, 0) : last] for one, _ in record.senders(join)
        ):
            return True
        before = strand
    return False


def _just_awaited(facts: Facts, cancel: Cancel) -> Start | None:
    """The sibling whose own end led to this cancellation."""
    record, site = facts.record, cancel.note.site
    target = record.starts.get(cancel.strand)
    if target is None or not cancel.told or cancel.timed_out or cancel.is_partial:
        return None
    if cancel.within is not None and cancel.within.note.strand != cancel.note.strand:  # anyio cancels the host too.
        return None
    if site.library_file and "/anyio/" not in site.library_file:
        return None
    for link in _latest_links(facts, cancel):
        for strand, event in record.senders(link):
            sibling, end = record.starts.get(strand), record.ends.get(strand)
            if sibling is None or sibling is target or sibling.parent != target.parent or not is_users(sibling):
                continue
            ended = end is not None and (end.id == event or sibling.kind is Kind.JOB) and strand not in record.idle
            if ended and not any(one.told and not one.is_partial for one in facts.cancels.of.get(strand, ())):
                return sibling
    return None


def _latest_links(facts: Facts, cancel: Cancel) -> list[Join | Start]:
    note = cancel.note
    joins = facts.record.joins.get(note.strand, [])
    last = bisect_left(joins, note.id, key=lambda join: join.id)
    recent = joins[max(last - _LOOKED_AT, 0) : last][::-1]
    if cancel.woken is not None:
        return [join for join in recent if join.id > cancel.woken]
    if facts.record.kind(note.strand) is Kind.CALLBACK:
        return [*recent, facts.record.starts[note.strand]]
    return [join for join in recent if note.time - join.time <= _JUST_NOW]


def _literal(name: object) -> str:
    return str(name).replace("{", "{{").replace("}", "}}")


def _finding(facts: Facts, effects: list[Effect], decision: _Decision) -> Finding:
    lineage = facts.lineage
    what, fields = citing.subject((effect.resource for effect in effects), lineage.workspace)
    acting, branch = citing.lines(lineage, effects[0].event, Mode.EFFECT), lineage.branch(effects[0].event)
    evidence = citing.once(acting, decision.lines)
    branches = ", ".join(sorted({lineage.branch(effect.event) for effect in effects})[:10])
    return Finding(
        rule=RULE.name,
        severity=decision.severity,
        confidence=lineage.confidence,
        message=f"{branch} has an effect on {what} before {decision.before}",
        fingerprint=fingerprint(RULE.name, acting, decision.way),
        evidence=evidence,
        explanation=decision.explanation,
        failure_mode=f"The effect on {what} stands, even when the work that made it is rejected.",
        blast_radius=f"{what}, as acted on by {branches}, and whoever receives that.",
        fix=decision.fix.format(citing.place_of(lineage, effects[0].event)) + citing.if_harmless(what),
        proof=f"Make the decision slow and go against {branch}, and check that nothing reaches {what}.",
        details={"decided_by": decision.way, "effects": len(effects)},
        **fields,
    )
