"""Blast radius: the branches, resources and effects that a finding's resource can reach.

A branch that reads the resource passes the damage to what it writes and sends afterwards, and so does whoever reads
that. Values are not recorded, so those that only wait for such a branch, or start after it, are listed apart.
All findings are followed in one pass, each as one bit of a mask.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from agentsan.analysis import phrases
from agentsan.analysis.events import Access, Enter, Join, Start
from agentsan.analysis.scopes import Scope
from agentsan.analysis.stakes import Stakes
from agentsan.analysis.timeline import Timeline
from agentsan.model import resources
from agentsan.model.events import Mode, ScopeKind, Trait
from agentsan.model.findings import Finding

#: The key of `Finding.details`, and the keys under it.
KEY = "downstream"
READERS, BRANCHES, RESOURCES, EFFECTS = "readers", "branches", "resources", "effects"
LATER_BRANCHES, LATER_EFFECTS = "later_branches", "later_effects"

_PARTS = READERS, BRANCHES, RESOURCES, EFFECTS, LATER_BRANCHES, LATER_EFFECTS
_HOLDERS = ScopeKind.BRANCH, ScopeKind.AGENT
_LISTED = 20
_Reached = dict[str, set[str]]


def widen(timelines: Sequence[Timeline], findings: Mapping[Scope, list[Finding]]) -> None:
    """Adds what lies downstream to each finding that has a resource, in place."""
    places = [(run, index) for run, some in findings.items() for index, one in enumerate(some) if one.resource]
    reached: dict[tuple[Scope, int], _Reached] = defaultdict(lambda: {part: set() for part in _PARTS})
    for timeline in timelines:
        if own := [(run, index) for run, index in places if not run.id or timeline.scopes[run.id] is run]:
            flow = _Flow(timeline, [(run.id, findings[run][index]) for run, index in own])
            for bit, part, names in flow.follow():
                reached[own[bit]][part].update(names)
    for run, index in places:
        findings[run][index] = _widened(findings[run][index], reached[run, index], timelines[0].lineage.workspace)


def summary(finding: Finding) -> str:
    """Empty if nothing is downstream but the branches that the evidence names."""
    found = finding.details.get(KEY) or {}
    cited = {line.branch for line in finding.evidence}
    branches = [name for part in (READERS, BRANCHES) for name in found.get(part, ()) if name not in cited]
    return _onward(branches, found.get(RESOURCES, ()), found.get(EFFECTS, ()))


def _onward(branches: Sequence[str], written: Sequence[str], effects: Sequence[str]) -> str:
    parts = {"branch" if len(branches) == 1 else "branches": branches, "writes to": written, "effects on": effects}
    return "; ".join(f"{label} {phrases.listed(names)}" for label, names in parts.items() if names)


def _widened(finding: Finding, reached: _Reached, workspace: str) -> Finding:
    found = {
        READERS: sorted(reached[READERS]),
        BRANCHES: sorted(reached[BRANCHES] - reached[READERS]),
        RESOURCES: phrases.resource_names(reached[RESOURCES], workspace),
        EFFECTS: sorted(reached[EFFECTS]),
        LATER_BRANCHES: sorted(reached[LATER_BRANCHES] - reached[BRANCHES] - reached[READERS]),
        LATER_EFFECTS: sorted(reached[LATER_EFFECTS] - reached[EFFECTS]),
    }
    details = finding.details | {KEY: {part: names[:_LISTED] for part, names in found.items()}}
    return replace(finding, blast_radius=f"{finding.blast_radius} {_sentence(found)}", details=details)


def _sentence(found: Mapping[str, list[str]]) -> str:
    if not found[READERS]:
        return "No branch was seen to read it afterwards."
    text = f"It feeds {phrases.listed(found[READERS])}"
    if onward := _onward(found[BRANCHES], found[RESOURCES], found[EFFECTS]):
        text += f", and from there: {onward}"
    if later := _onward(found[LATER_BRANCHES], (), found[LATER_EFFECTS]):
        text += f". If results are handed on, it can also reach what comes after: {later}"
    return text + "."


class _Flow:
    def __init__(self, timeline: Timeline, findings: Sequence[tuple[int, Finding]]) -> None:
        self._timeline, self._lineage = timeline, timeline.lineage
        self._stakes = Stakes([finding for _, finding in findings], self._lineage)
        self._of_run: dict[int, int] = defaultdict(int)
        for bit, (run, _) in enumerate(findings):
            self._of_run[run] |= 1 << bit
        self._damaged, self._onsets = self._stakes.onsets(timeline.events)
        self._written: dict[str, int] = {}
        self._holders: dict[object, int] = defaultdict(int)  # Named branches and strands that have read it.
        self._found: dict[tuple[str, str], int] = defaultdict(int)
        self._names: dict[object, str] = {}

    def follow(self) -> Iterator[tuple[int, str, list[str]]]:
        strands: dict[int, int] = {}
        marks: dict[int, int] = {}
        for event in self._timeline.events:
            mask = strands.get(event.strand, 0)
            if type(event) is Start or type(event) is Join:
                mask |= marks.get(event.after, 0)
            elif type(event) is Access:
                mask = self._access(event, mask)
            elif type(event) is Enter and (called := self._stakes.called_at(event) & self._within(event.id)):
                self._found[READERS, self._name(event)] |= called
                self._hold(event.strand, event.id, called)
                mask |= called
            if mask:
                strands[event.strand] = marks[event.id] = mask
        return self._by_finding()

    def _access(self, access: Access, mask: int) -> int:
        self._damaged |= self._onsets.get(access.id, 0)
        on = self._stakes.on(access)
        direct = (on if access.mode is Mode.READ else 0) | self._stakes.through_directory(access)
        if direct := direct & self._damaged:
            direct &= self._within(access.scope)
            self._found[READERS, self._name(access)] |= direct
        if taken := direct | (self._derived(access) if access.mode is Mode.READ else 0):
            self._hold(access.strand, access.scope, taken)
        mask |= taken
        if (here := taken if access.mode is Mode.READ else mask) and (here := here & self._within(access.scope)):
            held, own = here & self._held(access), on if access.mode is Mode.EFFECT else 0
            self._note(access, here & ~held & ~own, LATER_BRANCHES, LATER_EFFECTS)
            self._note(access, held & ~own, BRANCHES, EFFECTS)
            self._write(access, held & ~on)
        return mask

    def _hold(self, strand: int, scope: int, mask: int) -> None:
        named = (one for one in self._timeline.scopes[scope].upwards() if one.kind in _HOLDERS)
        self._holders[next(named, strand)] |= mask

    def _held(self, access: Access) -> int:
        mask, strands = 0, self._lineage.family(access.strand)
        for holder in (*self._timeline.scopes[access.scope].upwards(), *strands):
            mask |= self._holders.get(holder, 0)
        return mask

    def _derived(self, read: Access) -> int:
        mask = self._written.get(read.resource, 0)
        return mask | self._written.get(read.resource + "/", 0) if read.traits & Trait.WIDE else mask

    def _note(self, access: Access, mask: int, branches: str, effects: str) -> None:
        if mask:
            self._found[branches, self._name(access)] |= mask
            if access.mode is Mode.EFFECT:
                self._found[effects, f"{access.resource} (by {self._name(access)})"] |= mask

    def _write(self, access: Access, mask: int) -> None:
        if access.mode in (Mode.WRITE, Mode.APPEND) and mask & ~self._written.get(access.resource, 0):
            self._found[RESOURCES, access.resource] |= mask
            for key in (access.resource, *(folder + "/" for folder in resources.ancestors(access.resource))):
                self._written[key] = self._written.get(key, 0) | mask

    def _within(self, scope: int) -> int:
        """A run's damage is not followed into the runs that merely come after it."""
        return self._of_run.get(0, 0) | self._of_run.get(self._timeline.scopes[scope].run.id, 0)

    def _name(self, event: Access | Enter) -> str:
        start = self._lineage.starts.get(event.strand)
        key = event.scope if type(event) is Access else event.id, event.site, start and (start.name, start.site)
        return self._names.get(key) or self._names.setdefault(key, self._lineage.branch(event))

    def _by_finding(self) -> Iterator[tuple[int, str, list[str]]]:
        alike: dict[tuple[str, int], list[str]] = defaultdict(list)
        for (part, name), mask in self._found.items():
            alike[part, mask].append(name)
        for (part, mask), names in alike.items():
            yield from ((bit, part, names) for bit in range(mask.bit_length()) if mask >> bit & 1)
