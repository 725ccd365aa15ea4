"""Blast radius: the branches, resources and effects that a finding's resource can reach.

A branch that reads the resource passes the damage to what it writes and sends afterwards, and so does whoever reads
that. Values are not recorded, so those that only wait for such a branch, or start after it, are listed apart.
All findings are followed in one pass, each as one bit of a mask.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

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
_EFFECT, _WRITES, _WIDE = Mode.EFFECT, (Mode.WRITE, Mode.APPEND), Trait.WIDE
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


class _Party:
    """Those accesses that go by one name, and the findings for which they are in each part."""

    __slots__ = ("branches", "event", "later_branches", "readers")

    def __init__(self, event: Access | Enter) -> None:
        self.event = event
        self.readers = self.branches = self.later_branches = 0


class _Flow:
    def __init__(self, timeline: Timeline, findings: Sequence[tuple[int, Finding]]) -> None:
        self._timeline, self._lineage = timeline, timeline.lineage
        self._stakes = Stakes([finding for _, finding in findings], self._lineage)
        self._damaged, self._onsets = self._stakes.onsets(timeline.events.of(Access))
        self._written: dict[str, int] = {}
        self._holders: dict[int, int] = {}  # By id, the named branches and the strands that have read it.
        self._parties: dict[object, _Party] = {}
        self._found: dict[tuple[str, str], int] = defaultdict(int)
        of_run: dict[int, int] = defaultdict(int)
        for bit, (run, _) in enumerate(findings):
            of_run[run] |= 1 << bit
        #: For each scope, the findings that can reach it, and its named branch. A run's damage is not followed into
        #: the runs that merely come after it.
        self._places = {0: (of_run[0], 0)}
        for scope in timeline.scopes:
            _, named = self._places.get(scope.parent.id if scope.parent else 0) or self._places[0]
            self._places[scope.id] = of_run[0] | of_run[scope.run.id], scope.id if scope.kind in _HOLDERS else named

    def follow(self) -> Iterator[tuple[int, str, list[str]]]:
        strands: dict[int, int] = {}
        marks, onsets, read = self._timeline.events.marks(), self._onsets, Mode.READ
        event: Any
        for event in self._timeline.events:
            if (kind := type(event)) is Access:
                if event.id in onsets:
                    self._damaged |= onsets[event.id]
                taken = self._read(event) if event.mode is read else self._change(event, strands.get(event.strand, 0))
            elif kind is Start or kind is Join:
                taken = marks[event.after]
            else:
                taken = self._call(event) if kind is Enter else 0
            if taken:
                strands[event.strand] = strands.get(event.strand, 0) | taken
            if event.id in marks:
                marks[event.id] = strands.get(event.strand, 0)
        return self._by_finding()

    def _call(self, enter: Enter) -> int:
        within, named = self._places[enter.id]
        if called := self._stakes.called_at(enter) & within:
            self._party(enter).readers |= called
            self._hold(named or enter.strand, called)
        return called

    def _read(self, read: Access) -> int:
        direct, derived = self._stakes.on(read), self._written.get(read.resource, 0)
        if self._stakes.directory:
            direct |= self._stakes.through_directory(read)
        if read.traits & _WIDE:
            derived |= self._written.get(read.resource + "/", 0)
        if not direct and not derived:
            return 0
        within, named = self._places.get(read.scope) or self._places[0]
        direct &= self._damaged & within
        if taken := direct | derived:
            self._hold(named or read.strand, taken)
            party = self._party(read)
            party.readers |= direct
            party.branches |= taken & within
        return taken

    def _change(self, access: Access, mask: int) -> int:
        within, named = self._places.get(access.scope) or self._places[0]
        if direct := self._stakes.directory and self._stakes.through_directory(access) & self._damaged & within:
            self._hold(named or access.strand, direct)
            self._party(access).readers |= direct
        if here := (mask | direct) & within:
            held = here & self._holders.get(named or access.strand, 0)
            self._pass_on(access, here, held if held == here else here & self._held(access))
        return direct

    def _pass_on(self, access: Access, here: int, held: int) -> None:
        on, party = self._stakes.on(access), self._party(access)
        if access.mode is _EFFECT:
            here, held, effect = here & ~on, held & ~on, f"{access.resource} (by {self._lineage.branch(party.event)})"
            self._found[EFFECTS, effect] |= held
            self._found[LATER_EFFECTS, effect] |= here & ~held
        elif (mask := held & ~on) and access.mode in _WRITES and mask & ~self._written.get(access.resource, 0):
            self._found[RESOURCES, access.resource] |= mask
            for key in (access.resource, *(folder + "/" for folder in resources.ancestors(access.resource))):
                self._written[key] = self._written.get(key, 0) | mask
        party.branches |= held
        party.later_branches |= here & ~held

    def _hold(self, holder: int, mask: int) -> None:
        self._holders[holder] = self._holders.get(holder, 0) | mask

    def _held(self, access: Access) -> int:
        mask, scopes = 0, self._timeline.scopes[access.scope].upwards()
        for holder in (*(scope.id for scope in scopes), *self._lineage.family(access.strand)):
            mask |= self._holders.get(holder, 0)
        return mask

    def _party(self, event: Access | Enter) -> _Party:
        start = self._lineage.starts.get(event.strand)
        key = (event.scope, event.site, start.name, start.site) if start else (event.scope, event.site)
        return self._parties.get(key) or self._parties.setdefault(key, _Party(event))

    def _by_finding(self) -> Iterator[tuple[int, str, list[str]]]:
        for party in self._parties.values():
            name = self._lineage.branch(party.event)
            for part in (READERS, BRANCHES, LATER_BRANCHES):
                self._found[part, name] |= getattr(party, part)
        alike: dict[tuple[str, int], list[str]] = defaultdict(list)
        for (part, name), mask in self._found.items():
            alike[part, mask].append(name)
        for (part, mask), names in alike.items():
            yield from ((bit, part, names) for bit in range(mask.bit_length()) if mask >> bit & 1)
