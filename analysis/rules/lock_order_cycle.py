"""The rule `lock-order-cycle`."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from agentsan.analysis.events import Acquire
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.history import History
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.lock_graph import Edge, edges_of
from agentsan.analysis.rules.rule import Rule
from agentsan.analysis.shields import locks_held, unshielded_pair
from agentsan.model import resources
from agentsan.model.findings import Confidence, Finding, Severity

EXPLANATION = """\
Branches that can run side by side take the same locks in opposite orders. If each gets its first lock,
all wait for ever. Cycles of three or more locks count too.

```python
async with repo, tracker: ...   # one branch
async with tracker, repo: ...   # another
```

Take the locks in one order everywhere. It is no cycle when one branch is ordered after the other,
when all hold some outer lock in common, or when the inner attempt has a time limit.
"""

RULE = Rule("lock-order-cycle", "Unordered branches take locks in opposite orders.", EXPLANATION)


def find(history: History) -> Iterator[tuple[int, Finding]]:
    graph = _Graph(history)
    reported: set[object] = set()
    for edge, acquires in graph.taken.items():
        lines = {history.lineage.line(acquire) for acquire in acquires}
        if not lines <= reported and (cycle := graph.cycle_through(edge)) is not None:
            witness = graph.witness(cycle)
            reported.update(lines, map(history.lineage.line, witness))
            for run in {history.lineage.run_at(acquire) for acquire in witness}:
                yield run, _finding(cycle, witness, history.lineage)


class _Graph:
    def __init__(self, history: History) -> None:
        self._order = history.order
        self.taken: dict[Edge, list[Acquire]] = defaultdict(list)
        for acquire in self._contested(history.nested):
            for edge in edges_of(acquire):
                self.taken[edge].append(acquire)
        self._following = defaultdict(list)
        for edge in self.taken:
            self._following[edge[0]].append(edge)

    def _contested(self, acquires: list[Acquire]) -> list[Acquire]:
        return acquires if self._overlap(acquires, acquires) else []

    def _overlap(self, left: Sequence[Acquire], right: Sequence[Acquire]) -> tuple[Acquire, Acquire] | None:
        return unshielded_pair(self._order, left, right, locks_held, locks_held)

    def cycle_through(self, first: Edge) -> list[Edge] | None:
        """The shortest cycle of which every two edges can be under way at once."""
        paths, visited = deque([[first]]), {first[1]}
        while paths:
            path = paths.popleft()
            for edge in self._following.get(path[-1][1], ()):
                if edge[1] not in visited and all(self._overlap(self.taken[edge], self.taken[one]) for one in path):
                    if edge[1] == first[0]:
                        return [*path, edge]
                    visited.add(edge[1])
                    paths.append([*path, edge])
        return None

    def witness(self, cycle: list[Edge]) -> list[Acquire]:
        pairs = [self._overlap(self.taken[cycle[0]], self.taken[edge]) for edge in cycle[1:]]
        found = [pair for pair in pairs if pair is not None]
        return [found[0][0], *(pair[1] for pair in found)]


def _finding(cycle: list[Edge], witness: list[Acquire], lineage: Lineage) -> Finding:
    evidence = tuple(line for acquire in witness for line in lineage.evidence(acquire, "lock"))
    branches = ", ".join(dict.fromkeys(map(lineage.branch, witness)))
    locks = ", ".join(dict.fromkeys(_shown(outer, lineage.workspace) for outer, _ in cycle))
    places = " and ".join(dict.fromkeys(map(lineage.place, witness)))
    return Finding(
        rule=RULE.name,
        severity=Severity.ERROR,
        confidence=Confidence.HIGH,
        resource=None,
        message=f"{len(cycle)} locks ({locks}) are taken in opposite orders, which can deadlock",
        fingerprint=fingerprint(RULE.name, evidence),
        evidence=evidence,
        explanation=lineage.why_unordered(witness[0], witness[1]),
        failure_mode="Each branch holds one lock and waits for the next, for ever, with no error.",
        blast_radius=f"{branches}, and everything that waits for them or for these locks.",
        fix=f"take the locks in one order at {places}.",
        proof=f"Pause each branch before its inner lock ({places}) until all are there, and check that all finish.",
    )


def _shown(lock: str, workspace: str) -> str:
    return resources.shown(lock, workspace) if resources.is_file(lock) else f"from {lock.partition('#')[0]}"
