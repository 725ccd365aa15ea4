"""The rule `wall-time-blowup`."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from agentsan.analysis import critical_path as causes
from agentsan.analysis import phrases
from agentsan.analysis.critical_path import Holdup, Leg, Paths
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.rules.rule import Rule
from agentsan.analysis.scopes import Scope
from agentsan.analysis.timeline import Timeline
from agentsan.model import attributes
from agentsan.model.findings import Evidence, Finding, Severity

EXPLANATION = """\
A run or a branch takes more than twice its predicted time. Importing libraries is not counted.
The finding gives the critical path, and splits the excess, in seconds, among:

- **lock wait**: a strand on the path queued for a lock;
- **full pool**: it queued for a worker or a semaphore;
- **blocked loop**: other tasks kept its event loop busy;
- **hidden dependency**: it waited for a branch that was meant to run beside it;
- **straggler**: it took longer than the median of its siblings;
- **slower work**: the rest.

Give a prediction with `--predict SECONDS`, or `predicted_seconds=` on a run or a branch.
"""

RULE = Rule("wall-time-blowup", "A run or branch takes more than twice its prediction.", EXPLANATION)

FACTOR = 2
_SHOWN_LEGS = 8
_FIXES = {
    causes.LOCK_WAIT: "hold the lock at {place} only around the shared step, or give each branch its own resource.",
    causes.FULL_POOL: "give the pool or semaphore at {place} more room, or predict for the queueing.",
    causes.BLOCKED_LOOP: "use an async call at {place}, or move the work to asyncio.to_thread.",
    causes.HIDDEN_DEPENDENCY: "remove the wait of {branch} for its sibling, or plan the two in sequence.",
    causes.STRAGGLER: "split the work of {branch}, or give it a time limit.",
    causes.SLOWER_WORK: "speed up {branch}, or correct the prediction.",
}


def find(timeline: Timeline) -> Iterator[tuple[int, Finding]]:
    late = [
        (_seconds(scope), scope) for scope in timeline.scopes.having(attributes.PREDICTED_SECONDS) if _predicted(scope)
    ]
    late = [(seconds, scope) for seconds, scope in late if seconds > FACTOR * _predicted(scope)]
    worst = {(scope.run, scope.enter.site): scope for _, scope in sorted(late, key=lambda pair: pair[0])}
    paths = Paths(timeline) if worst else None
    for scope in worst.values() if paths else ():
        assert paths is not None
        legs = paths.of(scope)
        yield scope.run.id, _finding(scope, legs, paths.holdups(legs), timeline.lineage)


def _predicted(scope: Scope) -> float:
    return scope.number(attributes.PREDICTED_SECONDS) or 0.0


def _seconds(scope: Scope) -> float:
    return (scope.end - scope.start) / 1e6 - (scope.number(attributes.IMPORT_SECONDS) or 0)


def _split(excess: float, holdups: list[Holdup]) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for holdup in holdups:
        seconds[holdup.cause] += holdup.length / 1e6
    scale = min(1.0, excess / (sum(seconds.values()) or 1))
    shares = {cause: amount * scale for cause, amount in seconds.items()}
    shares[causes.SLOWER_WORK] = excess - sum(shares.values())
    ranked = sorted(shares.items(), key=lambda share: -share[1])
    return {cause: round(amount, 3) for cause, amount in ranked if amount >= excess / 100}


def _path(legs: list[Leg], lineage: Lineage) -> list[tuple[str, float]]:
    named = groupby(legs, key=lambda leg: lineage.name_at(leg.strand, leg.start, leg.end))
    return [(name, round(sum(leg.end - leg.start for leg in some) / 1e6, 3)) for name, some in named]


def _culprit(cause: str, scope: Scope, legs: list[Leg], holdups: list[Holdup], lineage: Lineage) -> list[Evidence]:
    longest = max(legs, key=lambda leg: leg.end - leg.start, default=Leg(scope.strand, scope.start, scope.end))
    of_cause = (holdup for holdup in holdups if holdup.cause == cause)
    worst = max(of_cause, key=lambda holdup: holdup.length, default=Holdup(cause, 0, longest.strand))
    waiting = lineage.evidence(worst.event, "wait") if worst.event is not None else ()
    name = lineage.name_at(worst.strand, scope.start, scope.end)
    lines = [*waiting, *lineage.started(worst.strand, name), *lineage.evidence(scope.enter, "predict")]
    return [line for line in lines if line.file] or [
        Evidence(name, "slow", lineage.script, int(bool(lineage.script)), name)
    ]


def _finding(scope: Scope, legs: list[Leg], holdups: list[Holdup], lineage: Lineage) -> Finding:
    seconds, predicted = _seconds(scope), _predicted(scope)
    split, path = _split(seconds - predicted, holdups), _path(legs, lineage)
    cause, factor = next(iter(split)), seconds / predicted
    evidence = tuple(dict.fromkeys(_culprit(cause, scope, legs, holdups, lineage)))
    notable = [f"{name} ({length:.2f} s)" for name, length in path if length >= seconds / 100]
    route = " > ".join(notable[:_SHOWN_LEGS]) + " > ..." * (len(notable) > _SHOWN_LEGS)
    shares = ", ".join(f"{name} {length:.2f} s" for name, length in split.items())
    place = phrases.place(evidence[0])
    return Finding(
        rule=RULE.name,
        severity=Severity.WARNING,
        confidence=lineage.confidence,
        resource=None,
        message=f"{scope.title} takes {seconds:.2f} s, {factor:.1f}x the predicted {predicted:g} s: {shares}",
        fingerprint=fingerprint(RULE.name, lineage.evidence(scope.enter, ""), cause),
        evidence=evidence,
        explanation=f"Critical path: {route or scope.name}.",
        failure_mode="The parallel plan costs as much as ever without its speed, and deadlines are missed.",
        blast_radius=f"Everything that waits for {scope.title}.",
        fix=_FIXES[cause].format(place=place, branch=evidence[0].branch),
        proof=f"Run it again with the same prediction, and check that it ends within {FACTOR * predicted:g} s.",
        details={
            "seconds": round(seconds, 3),
            "predicted_seconds": predicted,
            "factor": round(factor, 3),
            "cause": cause,
            "causes": split,
            "critical_path": [{"branch": name, "seconds": length} for name, length in path[:1000]],
        },
    )
