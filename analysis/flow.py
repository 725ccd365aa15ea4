"""Follows the damage of all findings through a timeline in one pass, each as one bit of a mask."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from agentsan.analysis.events import Access, Enter, Join, Site, Start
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


class _Sort:
    """Siblings that began on one line, and carry and hold the same.

    Once one of them has made an access, the same by the rest adds nothing, until the damage spreads. Most accesses are
    passed over so.
    """

    __slots__ = ("carried", "done", "held", "origin")

    def __init__(self, origin: object, carried: int, held: int) -> None:
        self.origin = origin
        self.carried = carried  # What they have read or come after.
        self.held = held  # What they have read outside any named branch.
        self.done: dict[Site, _Deed] = {}


class _Deed(Struct):
    access: Access
    anywhere: bool  # Whether it would have come to the same on any resource.
    becomes: _Sort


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
        self._sound: set[str] = set()  # The resources that have been read, and are not damaged so far.
        #: The traits by which a read takes in more than its resource.
        self._reaching = _WIDE | Trait.GLOB | (Trait.RELATIVE if self._stakes.directory else 0)
        self._holders: dict[int, int] = {}  # By scope, the named branches that have read it.
        self._sorts: dict[int, _Sort] = {}  # By strand.
        self._alike: dict[object, _Sort] = {}
        self._remembering: list[_Sort] = []
        self._parents = {start.parent for start in self._lineage.starts.values()}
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
        marks, onsets, sorts = self._timeline.events.marks(), self._onsets, self._sorts
        sound, reaching = self._sound, self._reaching
        event: Any
        for event in self._timeline.events:
            if (kind := type(event)) is Access:
                if onsets and event.id in onsets:
                    self._damaged |= onsets.pop(event.id)
                    self._forget()
                if event.mode is not _READ or event.resource not in sound or event.traits & reaching:
                    sort = sorts.get(event.strand) or self._sort_of(event.strand)
                    if (
                        (deed := sort.done.get(event.site)) is None
                        or (like := deed.access).mode is not event.mode
                        or like.scope != event.scope
                        or like.traits != event.traits
                        or (like.resource != event.resource and not deed.anywhere)
                    ):
                        self._access(event, sort)
                    elif deed.becomes is not sort:
                        sorts[event.strand] = deed.becomes
                if event.id not in marks:
                    continue
            elif kind is Start or kind is Join:
                if heard := marks[event.after]:
                    sort = sorts.get(event.strand) or self._sort_of(event.strand)
                    if heard & ~sort.carried:
                        sorts[event.strand] = self._sort(sort.origin, sort.carried | heard, sort.held)
            elif kind is Enter:
                self._call(event)
            if event.id in marks and event.strand in sorts:
                marks[event.id] = sorts[event.strand].carried
        self._forget()  # Sorts and their deeds refer to each other.
        return self._by_finding()

    def _sort_of(self, strand: int) -> _Sort:
        if (sort := self._sorts.get(strand)) is None:
            start = self._lineage.starts.get(strand)
            origin = (start.parent, start.name, start.site, strand in self._parents) if start else strand
            self._sorts[strand] = sort = self._sort(origin, 0, 0)
        return sort

    def _sort(self, *key: Any) -> _Sort:
        return self._alike.get(key) or self._alike.setdefault(key, _Sort(*key))

    def _access(self, access: Access, sort: _Sort) -> None:
        if access.mode is _READ:
            self._read(access)
        anywhere = access.mode is not _READ and not self._change(access)
        if len(self._remembering) > _MOST_REMEMBERED:
            self._forget()
        becomes = self._sorts[access.strand]
        if becomes is sort or access.strand not in self._parents:  # What a parent takes in bears on its children.
            sort.done[access.site] = _Deed(access, anywhere, becomes)
            self._remembering.append(sort)

    def _forget(self) -> None:
        while self._remembering:
            self._remembering.pop().done.clear()

    def _call(self, enter: Enter) -> None:
        within, named = self._places[enter.id]
        if called := self._stakes.called_at(enter) & within:
            self._party(enter).readers |= called
            self._take(enter.strand, named, called)

    def _read(self, read: Access) -> None:
        direct, derived = self._stakes.on(read), self._written.get(read.resource, 0)
        if read.traits & self._reaching:
            direct |= self._stakes.through_directory(read)
            derived |= self._written.get(read.resource + "/", 0) if read.traits & _WIDE else 0
        elif not direct and not derived:
            self._sound.add(read.resource)
            return
        within, named = self._places.get(read.scope) or self._places[0]
        direct &= self._damaged & within
        if taken := direct | derived:
            self._take(read.strand, named, taken)
            party = self._party(read)
            party.readers |= direct
            party.branches |= taken & within

    def _change(self, access: Access) -> bool:
        """Whether it matters which resource is changed."""
        within, named = self._places.get(access.scope) or self._places[0]
        if direct := self._stakes.directory and self._stakes.through_directory(access) & self._damaged & within:
            self._take(access.strand, named, direct)
            self._party(access).readers |= direct
        sort = self._sorts[access.strand]
        if not (here := sort.carried & within):
            return False
        party, held = self._party(access), here & (self._holders.get(named, 0) if named else sort.held)
        held = held if held == here else here & self._held(access)
        if access.mode is _EFFECT:
            here, held = here & ~self._stakes.on(access), held & ~self._stakes.on(access)
            effect = f"{access.resource} (by {self._lineage.branch(party.event)})"
            self._found[EFFECTS, effect] |= held
            self._found[LATER_EFFECTS, effect] |= here & ~held
        elif held and access.mode in _WRITES:
            self._spoil(access.resource, held & ~self._stakes.on(access))
        party.branches |= held
        party.later_branches |= here & ~held
        return bool(held) or access.mode is _EFFECT

    def _spoil(self, resource: str, mask: int) -> None:
        if mask & ~self._written.get(resource, 0):
            self._found[RESOURCES, resource] |= mask
            for key in (resource, *(folder + "/" for folder in resources.ancestors(resource))):
                self._written[key] = self._written.get(key, 0) | mask
                self._sound.discard(key)
            self._forget()

    def _take(self, strand: int, named: int, mask: int) -> None:
        """The strand has read something damaged, on behalf of its named branch if it has one."""
        sort = self._sort_of(strand)
        held = self._holders.get(named, 0) if named else sort.held
        if mask & ~(sort.carried & held):
            self._sorts[strand] = self._sort(sort.origin, sort.carried | mask, sort.held if named else held | mask)
            if named:
                self._holders[named] = held | mask
            if mask & ~held and (named or strand in self._parents):
                self._forget()

    def _held(self, access: Access) -> int:
        mask = 0
        for scope in self._timeline.scopes[access.scope].upwards():
            mask |= self._holders.get(scope.id, 0)
        for strand in self._lineage.family(access.strand):
            mask |= self._sorts[strand].held if strand in self._sorts else 0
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
