"""Section B: the branches of a fan-out that were shown not to interfere, and why."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from agentsan.analysis.audit import sections
from agentsan.analysis.audit.branches import Branch, FanOut, Map
from agentsan.analysis.audit.guarantees import Guarantee
from agentsan.analysis.sharing import CHANGES
from agentsan.analysis.stakes import Stakes
from agentsan.model.events import Mode
from agentsan.model.findings import RunReport, Severity


@dataclass(frozen=True, slots=True)
class SafePath:
    fan_out: FanOut
    safe: list[Branch]
    own: set[str]  # What one of them changes, and no other touches.
    shared: dict[Guarantee, set[str]]
    unproved: set[str]  # What keeps other members out, though no rule objects to it.


class SafePaths:
    """A suppressed finding is still a fault, so it keeps a branch out as any other does."""

    def __init__(self, found: Map, report: RunReport, guarantees: Mapping[str, Guarantee]) -> None:
        every = (*report.findings, *(one.finding for one in report.ignored))
        self._faults = [
            one for one in every if one.severity is not Severity.NOTE and sections.section_of(one.rule) != sections.COST
        ]
        self._stakes, self._guarantees = Stakes(self._faults, found.part.timeline.lineage), guarantees
        self._blamed = {line.branch for finding in self._faults for line in finding.evidence}

    def of(self, fan_out: FanOut) -> SafePath:
        innocent = [member for member in fan_out.members if not any(map(self._is_at_fault, member.tree()))]
        touched = {member: _touched(member, Mode.READ, *CHANGES) for member in fan_out.members}
        unproved = {one for member in innocent for one in touched[member] if self._of(one) is Guarantee.NONE}
        safe = [member for member in innocent if unproved.isdisjoint(touched[member])]
        users = Counter(resource for some in touched.values() for resource in some)
        changed = set().union(*(_touched(member, *CHANGES) for member in fan_out.members))
        beside = fan_out.parent.touched(*CHANGES) if len(fan_out.members) == 1 else set()
        shared: dict[Guarantee, set[str]] = defaultdict(set)
        own = set()
        for resource in set().union(*(touched[member] for member in safe)):
            guarantee = self._of(resource)
            guarded = guarantee not in (Guarantee.READ, Guarantee.ORDER)
            if resource not in changed and not (guarded and resource in beside):
                shared[Guarantee.READ].add(resource)
            elif guarded:
                shared[guarantee].add(resource)
            elif users[resource] == 1:
                own.add(resource)
            elif guarantee is Guarantee.ORDER:  # Otherwise it is a lock file, or scratch.
                shared[guarantee].add(resource)
        return SafePath(fan_out, safe, own, {one: shared[one] for one in Guarantee if one in shared}, unproved)

    def _of(self, resource: str) -> Guarantee:
        return self._guarantees.get(resource, Guarantee.READ)

    def _is_at_fault(self, branch: Branch) -> bool:
        if not branch.waited_for or not self._blamed.isdisjoint([branch.name, *(line[0] for line in branch.lines)]):
            return True
        return any(self._stakes.on(one) or self._stakes.through_directory(one) for one in branch.accesses)


def _touched(member: Branch, *modes: Mode) -> set[str]:
    return set().union(*(branch.touched(*modes) for branch in member.tree()))
