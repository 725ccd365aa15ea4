"""Section G: the fewest changes that cure the findings, the most valuable first."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agentsan.analysis import downstream, fingerprints, flow
from agentsan.analysis.critical_path import BLOCKED_LOOP
from agentsan.model import resources
from agentsan.model.findings import Finding, Severity

_WEIGHTS = {Severity.ERROR: 9, Severity.WARNING: 3, Severity.NOTE: 1}
#: Their harm cannot be taken back by running again.
_IRREVERSIBLE = ("destructive-race", "premature-effect", "duplicate-effect", "effect-after-cancel")
_CURED_BY_A_LOCK = ("race", "lost-update", "clobbered-state")
_CURED_BY_A_COPY = ("race", "clobbered-state", "unregistered-resource", "shared-workspace", "loser-contamination")


@dataclass(frozen=True, slots=True)
class Change:
    text: str
    cures: list[Finding]

    @property
    def value(self) -> int:
        return sum(map(_value, self.cures))


def is_irreversible(finding: Finding) -> bool:
    return finding.rule in _IRREVERSIBLE or bool(finding.details.get(downstream.KEY, {}).get(flow.EFFECTS))


def _value(finding: Finding) -> int:
    return _WEIGHTS[finding.severity] * (2 if is_irreversible(finding) else 1)


def changes_for(findings: Sequence[Finding]) -> list[Change]:
    """Each time, the change that cures the most of what is left. A finding on its own keeps its own fix."""
    cured_by: dict[tuple[str, object], list[int]] = defaultdict(list)
    blocking = [one.fix for one in findings if one.rule == "blocked-loop"]
    for index, finding in enumerate(findings):
        for cure in dict.fromkeys(_cures(finding, blocking)):
            cured_by[cure].append(index)
    left, chosen = dict(enumerate(findings)), []
    while cured_by := {cure: some for cure, some in cured_by.items() if len(some) > 1}:
        best = max(cured_by, key=lambda cure: sum(_value(left[index]) for index in cured_by[cure]))
        chosen.append(Change(best[0], [left.pop(index) for index in cured_by[best]]))
        cured_by = {cure: [index for index in some if index in left] for cure, some in cured_by.items()}
    chosen += [Change(finding.fix, [finding]) for finding in left.values()]
    return sorted(chosen, key=lambda change: -change.value)


def _cures(finding: Finding, blocking: list[str]) -> Iterator[tuple[str, object]]:
    """Each is a change in words, and where it is made if the words do not say."""
    yield finding.fix, None if finding.resource or finding.rule == "blocked-loop" else frozenset(finding.evidence)
    if finding.details.get("cause") == BLOCKED_LOOP and len(blocking) == 1:
        yield blocking[0], None
    yield from ((f"make {later} wait for {first}.", None) for first, later in _orders(finding))
    if finding.resource and finding.resource_count <= 1 and finding.resource != resources.CWD:
        name = finding.resource.removeprefix(resources.FILE)
        only_writers = finding.rule != "race" or all(line.mode != "read" for line in finding.evidence)
        if finding.rule in _CURED_BY_A_COPY and only_writers:
            yield f"give each branch its own {name}.", None
        if finding.rule in _CURED_BY_A_LOCK:
            yield f"hold one lock around each branch's whole use of {name}.", None


def _orders(finding: Finding) -> Iterator[tuple[str, str]]:
    """A delete must come after the use, and a read after the write. Two writers may go either way."""
    if pair := finding.details.get("between"):
        first, second = pair
        yield first, second
        if finding.rule != "destructive-race" and fingerprints.steady(finding)[-1].mode != "read":
            yield second, first
