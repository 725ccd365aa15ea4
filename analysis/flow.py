"""Follows the damage of all findings through a timeline in one pass, each as one bit of a mask."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from agentsan.analysis.events import Access, Enter, Join, Start
from agentsan.analysis.stakes import Stakes
from agentsan.analysis.timeline import Timeline
from agentsan.model import resources
from agentsan.model.events import Mode, ScopeKind, Trait
from agentsan.model.findings import Finding

#: The parts of what is reached.
READERS, BRANCHES, RESOURCES, EFFECTS = "readers", "branches", "resources", "effects"
LATER_BRANCHES, LATER_EFFECTS = "later_branches", "later_effects"

_HOLDERS = ScopeKind.BRANCH, ScopeKind.AGENT
_READ, _EFFECT, _WRITES, _WIDE = Mode.READ, Mode.EFFECT, (Mode.WRITE, Mode.APPEND), Trait.WIDE
_MOST_REMEMBERED = 4096


class _Party:
    """Those accesses that go by one name, and the findings for which they are in each part."""

    __slots__ = ("branches", "event", "later_branches", "readers")

    def __init__(self, event: Access | Enter) -> None:
        self.event = event
        self.readers = self.branches = self.later_branches = 0


class Flow:
    def __init__(self, timeline: Timeline, findings: Sequence[tuple[int, Finding]]) -> None:
        self._timeline, self._lineage = timeline, timeline.lineage
        self._stakes = Stakes([finding for _, finding in findings], self._lineage)
        self._damaged, self._onsets = self._stakes.onsets(timeline.events.of(Access))
        self._written: dict[str, int] = {}
        self._holders: dict[int, int] = {}  # By id, the named branches and the strands that have read it.
        self._carried: dict[int, int] = {}  # By strand, what it has read or comes after.
        #: A strand that has itself read all that it carries acts like any other that does, and began on the same line.
        #: Once one of a sort has made an access, the same access by the rest adds nothing, until the damage spreads.
        self._sorts: dict[int, int] = {}
        self._numbered: dict[object, int] = {}
        self._done: set[tuple[Any, ...]] = set()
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
        marks, onsets, sorts, done = self._timeline.events.marks(), self._onsets, self._sorts, self._done
        event: Any
        for event in self._timeline.events:
            if (kind := type(event)) is Access:
                if event.id in onsets:
                    self._damaged |= onsets[event.id]
                    done.clear()
                if (sort := sorts.get(event.strand)) is None:
                    self._access(event)
                elif (deed := (sort, event.site, event.resource, event.mode, event.traits, event.scope)) not in done:
                    self._access(event)
                    self._remember(deed, event.strand)
                if event.id not in marks:
                    continue
            elif kind is Start or kind is Join:
                if marks[event.after]:
                    self._carry(event.strand, marks[event.after])
            elif kind is Enter and (called := self._call(event)):
                self._carry(event.strand, called)
            if event.id in marks:
                marks[event.id] = self._carried.get(event.strand, 0)
        return self._by_finding()

    def _access(self, access: Access) -> None:
        if taken := self._read(access) if access.mode is _READ else self._change(access):
            self._carry(access.strand, taken)

    def _remember(self, deed: tuple[Any, ...], strand: int) -> None:
        if len(self._done) > _MOST_REMEMBERED:
            self._done.clear()
        if self._sorts.get(strand) == deed[0]:
            self._done.add(deed)

    def _carry(self, strand: int, taken: int) -> None:
        self._carried[strand] = mask = self._carried.get(strand, 0) | taken
        if self._holders.get(strand) == mask and (start := self._lineage.starts.get(strand)):
            self._sorts[strand] = self._numbered.setdefault((mask, start.name, start.site), len(self._numbered))
        elif strand in self._sorts:
            del self._sorts[strand]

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

    def _change(self, access: Access) -> int:
        within, named = self._places.get(access.scope) or self._places[0]
        if direct := self._stakes.directory and self._stakes.through_directory(access) & self._damaged & within:
            self._hold(named or access.strand, direct)
            self._party(access).readers |= direct
        if here := (self._carried.get(access.strand, 0) | direct) & within:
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
            self._done.clear()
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
