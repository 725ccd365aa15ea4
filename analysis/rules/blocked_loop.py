"""The rule `blocked-loop`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from agentsan.analysis import backlogs
from agentsan.analysis.events import Delay
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.lineage import Line
from agentsan.analysis.rules.rule import Rule
from agentsan.analysis.timeline import Timeline
from agentsan.model.events import Cause, Kind
from agentsan.model.findings import Finding, Severity

EXPLANATION = """\
Tasks that were meant to run side by side ran one after another, because each kept the event loop busy,
and that cost a second or more.

```python
async def fetch(url):
    return requests.get(url)  # async in name only
```

Use an async client, or `await asyncio.to_thread(...)`. Imports, garbage collection and the recorder's own work
do not count, and nor does time under a lock, which would have been serial anyway. A step that is slow with no
sleep, socket, child process or future to show for it counts from 80 ms, and only if its siblings are slow too.
A worker that blocks, and so takes what others have put in an `asyncio.Queue` before its fellows get a turn, counts too.
"""

RULE = Rule("blocked-loop", "Blocking calls made a fan-out run serially.", EXPLANATION)

#: A second, less what the recorder deducts from each step for its own work.
_LEAST_COST = 980_000
_LEAST_UNEXPLAINED = 80_000
_TYPICAL = 0.1


@dataclass
class _Loss:
    delays: list[Delay] = field(default_factory=list)
    tasks: int = 0
    cost: float = 0

    def add(self, delays: list[Delay], tasks: int, cost: float) -> None:
        """Unless this loop ran beside the last, when no more time was lost."""
        if not self.delays or self.delays[-1].time <= delays[0].time - delays[0].length:
            self.delays += delays
            self.tasks, self.cost = self.tasks + tasks, self.cost + cost


def find(timeline: Timeline) -> Iterator[tuple[int, Finding]]:
    if _total(credible := _credible(timeline)) < _LEAST_COST:  # The usual case, which needs no pass over the events.
        return
    groups: dict[tuple[int, int], list[Delay]] = defaultdict(list)
    for delay in credible:
        groups[timeline.scopes[delay.scope].run.id, delay.loop].append(delay)
    costly = [delay for delays in groups.values() if _total(delays) >= _LEAST_COST for delay in delays]
    shared = backlogs.if_shared(timeline, costly) if costly else {}
    lesser: dict[tuple[int, Line], _Loss] = {}  # Of loops that run in turn, and block at one line.
    for (run, _), delays in groups.items():
        at_best = {delay.id: shared.get(delay.id, delay).length for delay in delays}
        fellows = (shared[delay.id].fellows for delay in delays if delay.id in shared)
        tasks = {delay.strand for delay in delays}.union(*fellows)
        if (cost := _total(delays) - timeline.serial_weight(at_best)) >= _LEAST_COST:
            yield run, _finding(timeline, delays, len(tasks), cost / 1e6)
        elif cost > 0:
            lesser.setdefault((run, timeline.lineage.line(delays[0])), _Loss()).add(delays, len(tasks), cost)
    for (run, _), loss in lesser.items():
        if loss.cost >= _LEAST_COST:
            yield run, _finding(timeline, loss.delays, loss.tasks, loss.cost / 1e6)


def _total(delays: list[Delay]) -> int:
    return sum(delay.length for delay in delays)


def _credible(timeline: Timeline) -> list[Delay]:
    """A busy machine stretches the odd step too. So one with no known blocking call in it must be long and typical."""
    blocks = [delay for delay in timeline.delays if delay.cause is Cause.BLOCKING]
    unexplained = [delay for delay in blocks if not delay.site.file and delay.length >= _LEAST_UNEXPLAINED]
    if unexplained:
        origin = timeline.lineage.origin
        tasks = Counter(origin(start.id) for start in timeline.process.starts.values() if start.kind is Kind.TASK)
        slow = Counter(origin(strand) for strand in {delay.strand for delay in unexplained})
        unexplained = [one for one in unexplained if slow[site := origin(one.strand)] >= tasks[site] * _TYPICAL]
    return [delay for delay in blocks if delay.site.file] + unexplained


def _finding(timeline: Timeline, delays: list[Delay], tasks: int, cost: float) -> Finding:
    lineage = timeline.lineage
    by_line: dict[object, list[Delay]] = defaultdict(list)
    for delay in delays:
        by_line[lineage.line(delay)].append(delay)
    lines = sorted(by_line.values(), key=lambda some: (len(some) == 1, -_total(some)))
    worst = lines[0][0]
    evidence = (*(line for some in lines[:3] for line in lineage.evidence(some[0], "block")), *lineage.start_of(worst))
    return Finding(
        rule=RULE.name,
        severity=Severity.WARNING,
        confidence=lineage.confidence,
        resource=None,
        message=f"{lineage.branch(worst)} blocks the event loop, so {tasks} tasks ran in turn and lost {cost:.1f} s",
        fingerprint=fingerprint(RULE.name, evidence[:1]),
        evidence=tuple(dict.fromkeys(evidence)),
        explanation="While one task is in a blocking call, no other task of its loop can run.",
        failure_mode="The fan-out takes the sum of its branches' times, and timeouts elsewhere on the loop fire late.",
        blast_radius="Every task on this event loop.",
        fix=f"use an async call at {lineage.place(worst)}, or move the work to asyncio.to_thread.",
        proof=f"Run {tasks} of them together, and check that they take about as long as one.",
        details={"seconds": round(cost, 3), "tasks": tasks},
    )
