"""The rule `wall-time-blowup`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, starmap
from operator import itemgetter
from typing import NamedTuple

from agentsan.analysis import critical_path as causes
from agentsan.analysis import phrases
from agentsan.analysis.critical_path import Holdup, Leg, Paths
from agentsan.analysis.events import Access, Note
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.rules.rule import Rule
from agentsan.analysis.scopes import Scope
from agentsan.analysis.timeline import Timeline
from agentsan.model import attributes
from agentsan.model.findings import Evidence, Finding, Severity

EXPLANATION = """\
A run or a branch takes more than twice its predicted time. Importing libraries is not counted, nor is the time
that a generator of several items waits for its consumer.
The finding gives the critical path, and splits the excess, in seconds, among:

- **lock wait**: a strand on the path queued for a lock, SQLite's write lock among them;
- **full pool**: it queued for a worker, a semaphore, a rate limiter or a connection of httpx or aiohttp;
- **blocked loop**: other tasks kept its event loop busy;
- **hidden dependency**: it waited for a branch that was meant to run beside it;
- **serial branches**: one line started several, but waited for each before the next, as in `pool.submit(f).result()`;
- **straggler**: it took longer than the median of its siblings;
- **slower work**: the rest, which is put down to the branch or tool that has the most of the path in all.

A wait in any other database is not seen, and counts as the branch's own work.

Give a prediction with `--predict SECONDS`, or `predicted_seconds=` on a run or a branch.
"""

RULE = Rule("wall-time-blowup", "A run or branch takes more than twice its prediction.", EXPLANATION)

FACTOR = 2
_SHOWN_STEPS, _SHOWN_NAMES = 8, 3
_FIXES = {
    causes.LOCK_WAIT: "hold the lock at {place} only around the shared step, or give each branch its own resource.",
    causes.FULL_POOL: "give the pool, semaphore or limiter at {place} more room, or predict for the queueing.",
    causes.BLOCKED_LOOP: "use an async call at {place}, or move the work to asyncio.to_thread.",
    causes.HIDDEN_DEPENDENCY: "remove the wait of {branch} for its sibling, or plan the two in sequence.",
    causes.SERIAL_BRANCHES: "start all the branches at {place} before waiting for any, or predict for them in turn.",
    causes.STRAGGLER: "split the work of {branch}, or give it a time limit.",
    causes.SLOWER_WORK: "speed up {branch}, or correct the prediction.",
}
_COMMIT_SOONER = "commit right after the write at {place}, with no slow work between, or give each branch a database."


class _Stint(NamedTuple):
    """A part of a leg: in one branch or call, or between two."""

    name: str
    length: int
    strand: int
    unit: Scope | None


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
        yield scope.run.id, _finding(scope, legs, paths, timeline.lineage)


def _rounded(seconds: float) -> str:
    return f"{seconds:.2g}" if seconds < 0.1 else f"{round(seconds, 2):g}"


def _predicted(scope: Scope) -> float:
    return scope.number(attributes.PREDICTED_SECONDS) or 0.0


def _seconds(scope: Scope) -> float:
    return (scope.end - scope.start) / 1e6 - _not_its_own(scope)


def _not_its_own(scope: Scope) -> float:
    return (scope.number(attributes.IMPORT_SECONDS) or 0) + (scope.number(attributes.PAUSED_SECONDS) or 0)


def _split(excess: float, holdups: list[Holdup]) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for holdup in holdups:
        seconds[holdup.cause] += holdup.length / 1e6
    scale = min(1.0, excess / (sum(seconds.values()) or 1))
    shares = {cause: amount * scale for cause, amount in seconds.items()}
    shares[causes.SLOWER_WORK] = excess - sum(shares.values())
    ranked = sorted(shares.items(), key=lambda share: -share[1])
    return {cause: round(amount, 3) for cause, amount in ranked if amount >= excess / 100}


def _stints(scope: Scope, legs: list[Leg], lineage: Lineage) -> Iterator[_Stint]:
    """Imports are taken off the scope's own earliest time, which is when a program mostly makes them."""
    imports = int(_not_its_own(scope) * 1e6)
    if legs:  # The recorder's own start counts as importing, and comes before the first leg.
        imports = max(imports - (legs[0].start - scope.start), 0)
    for leg in legs:
        for unit, length in lineage.scopes.in_turn(leg.strand, leg.start, leg.end):
            importing = min(imports, length) if leg.strand == scope.strand else 0
            imports -= importing
            unit = unit or _subtask(leg.strand, lineage)
            yield _Stint(unit.name if unit else lineage.name(leg.strand), length - importing, leg.strand, unit)


def _subtask(strand: int, lineage: Lineage) -> Scope | None:
    """The subtask of a plan that a nameless strand works for: its handler's thread, or the wait for its command."""
    start = lineage.starts.get(strand)
    unit = lineage.scopes[start.scope].unit() if start and not start.name else None
    return unit if unit and unit.parent and attributes.PLAN_ID in unit.parent.values else None


def _path(steps: Iterable[tuple[str, float]]) -> list[tuple[str, float]]:
    """Neighbours of one name are one step."""
    return [(name, sum(length for _, length in some)) for name, some in groupby(steps, key=itemgetter(0))]


def _totals(path: list[tuple[str, float]]) -> list[tuple[str, float]]:
    """By name, the longest first."""
    return sorted(_path(sorted(path)), key=itemgetter(1), reverse=True)


def _route(path: list[tuple[str, float]], seconds: float) -> str:
    """Step by step if a few steps explain the time, and else by name."""
    notable = _path(step for step in path if step[1] >= seconds / 100)
    if sum(length for _, length in notable[:_SHOWN_STEPS]) >= seconds / 2 or len(path) <= _SHOWN_STEPS:
        return " > ".join(starmap(_timed, notable[:_SHOWN_STEPS])) + " > ..." * (len(notable) > _SHOWN_STEPS)
    most = _totals(path)[:_SHOWN_NAMES]
    chief = (_timed(name, length) for name, length in most if length >= most[0][1] / 10)
    return f"{len(path):,} short steps, chiefly in {phrases.listed(chief)}"


def _timed(name: str, seconds: float) -> str:
    return f"{name} ({seconds:.2f} s)"


def _slowest(scope: Scope, stints: list[_Stint], path: list[tuple[str, float]]) -> _Stint:
    """The longest stint of the name that takes the most time in all."""
    if not stints:
        return _Stint(scope.name, 0, scope.strand, None)
    (chief, _), *_ = _totals(path)
    return max((stint for stint in stints if stint.name == chief), key=lambda stint: stint.length)


def _culprit(worst: Holdup | None, scope: Scope, slowest: _Stint, lineage: Lineage) -> list[Evidence]:
    if worst is None:
        name, strand = slowest.name, slowest.strand
        call = lineage.evidence(slowest.unit.enter, "slow") if slowest.unit and slowest.unit is not scope else ()
        lines = [replace(line, branch=name) for line in call]
    else:
        name, strand = lineage.name_at(worst.strand, scope.start, scope.end), worst.strand
        lines = list(lineage.evidence(worst.event, "wait") if worst.event is not None else ())
    predicts = lineage.evidence(scope.enter, "predict")
    if attributes.PLAN_ID in scope.values:
        predicts = tuple(replace(line, branch=scope.name) for line in predicts)
    lines += [*lineage.started(strand, name), *predicts]
    return [line for line in lines if line.file] or [
        Evidence(name, "slow", lineage.script, int(bool(lineage.script)), name)
    ]


def _advice(cause: str, worst: Holdup | None, line: Evidence) -> tuple[str, str]:
    """What the explanation says before the path, and the fix."""
    why, fix, place = "", _FIXES[cause], phrases.place(line)
    if worst is not None and cause == causes.SERIAL_BRANCHES:
        why = f"{worst.count:,} branches run one after another: each is waited for before {place} starts the next. "
    elif worst is not None and isinstance(worst.event, Access | Note):
        why, fix = "SQLite lets one transaction write at a time, from its first change to its commit. ", _COMMIT_SOONER
    return why, fix.format(place=place, branch=line.branch)


def _finding(scope: Scope, legs: list[Leg], paths: Paths, lineage: Lineage) -> Finding:
    seconds, predicted, holdups = _seconds(scope), _predicted(scope), paths.holdups(legs)
    split, stints = _split(seconds - predicted, holdups), list(_stints(scope, legs, lineage))
    path = _path((stint.name, stint.length / 1e6) for stint in stints)
    cause, factor = next(iter(split)), seconds / predicted
    worst = max((holdup for holdup in holdups if holdup.cause == cause), key=lambda one: one.length, default=None)
    evidence = tuple(dict.fromkeys(_culprit(worst, scope, _slowest(scope, stints, path), lineage)))
    shares = ", ".join(f"{name} {length:.2f} s" for name, length in split.items())
    why, fix = _advice(cause, worst, evidence[0])
    # Baselines know a blowup by the chief of the causes that need no deducing.
    known_as = next(iter(_split(seconds - predicted, paths.holdups(legs, deduced=False))))
    return Finding(
        rule=RULE.name,
        severity=Severity.WARNING,
        confidence=lineage.confidence,
        resource=None,
        message=f"{scope.title} takes {seconds:.2f} s, {factor:.1f}x the predicted {_rounded(predicted)} s: {shares}",
        fingerprint=fingerprint(RULE.name, lineage.evidence(scope.enter, ""), known_as),
        evidence=evidence,
        explanation=f"{why}Critical path: {_route(path, seconds) or scope.name}.",
        failure_mode="The parallel plan costs as much as ever without its speed, and deadlines are missed.",
        blast_radius=f"Everything that waits for {scope.title}.",
        fix=fix,
        proof=f"Run it again with the same prediction, and check that it ends within {_rounded(FACTOR * predicted)} s.",
        details={
            "seconds": round(seconds, 3),
            "predicted_seconds": predicted,
            "factor": round(factor, 3),
            "cause": cause,
            "causes": split,
            "critical_path": [{"branch": name, "seconds": round(length, 3)} for name, length in path[:1000]],
        },
    )
