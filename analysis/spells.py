"""Spells: two accesses by one branch, where the second relies on nothing having changed since the first."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agentsan.analysis import watched
from agentsan.analysis.events import Access
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.order import Order
from agentsan.analysis.rounds import Rounds
from agentsan.analysis.shields import Sections, locks_and_step, loop_step
from agentsan.model.events import Mode, Trait
from agentsan.model.memory import Part
from agentsan.model.resources import CWD, GIT

Spell = tuple[Access, Access]


@dataclass(slots=True)
class Spells:
    updates: list[Spell] = field(default_factory=list)  # A read, and the write-back.
    read_backs: list[Spell] = field(default_factory=list)  # A write that no read led to, and a read of it.


def guard(spell: Spell) -> Sections:
    """The critical sections that span the whole spell."""
    first, second = spell
    if (holds := first.grips) == second.grips:
        return locks_and_step(first) if first.step == second.step else holds
    later = {hold for _, hold, _ in second.grips}
    holds = tuple(held for held in holds if held[1] in later)
    return holds + loop_step(first) if first.step == second.step else holds


def has_updates(resource: str) -> bool:
    """A new working directory is not computed from the old one, and git does its own reading."""
    return not resource.startswith((CWD, GIT))


def spells_in(accesses: Sequence[Access], order: Order, lineage: Lineage) -> Spells:
    finder = _WatchedFinder if watched.is_watched(accesses[0]) else _Finder
    return finder(order, lineage).find(accesses)


class _Finder:
    """A branch is a strand with its descendants, so the two accesses may be in different tool calls or pool jobs.

    A strand whose descendants write side by side is their coordinator, and no branch of theirs.
    """

    def __init__(self, order: Order, lineage: Lineage) -> None:
        self._before, self._family, self._has_gaps = order.before, lineage.family, lineage.has_gaps
        self._reads: dict[int, Access] = {}  # For each strand, the latest of its own and its descendants'.
        self._writes: dict[int, Access] = {}
        self._written_back: set[int] = set()  # Both ends of every update.
        self._blind: set[int] = set()  # The strands whose latest write is no update, and so may be read back.
        self._coordinators: set[int] = set()
        self._updates: list[Spell] = []
        self._read_backs: list[Spell] = []
        self._owners: dict[Spell, int] = {}  # Of those whose write is not the owner's own.
        self._derived, self._rounds = True, Rounds(())

    def find(self, accesses: Sequence[Access]) -> Spells:
        self._derived = has_updates(accesses[0].resource)
        self._rounds = Rounds(accesses)
        families: dict[int, tuple[int, ...]] = {}
        strand, family = 0, self._family(0)
        read, write, listing = Mode.READ, Mode.WRITE, Trait.LISTING  # Looking up a member is slow in Python 3.11.
        for access in accesses:
            if access.strand != strand:
                strand = access.strand
                family = families.get(strand) or families.setdefault(strand, self._family(strand))
            if access.mode is write:
                self._write(access, family)
            elif access.mode is read and not access.traits & listing:
                self._read(access, family)
        if self._has_gaps and len({family[-1] for family in families.values()}) > 1:
            self._coordinators.update(self._owners.values())  # A strand whose start is lost may be anyone's child.
        read_backs = [spell for spell in self._read_backs if spell[1].id not in self._written_back]
        return Spells(self._owned(self._updates), self._owned(read_backs))

    def _owned(self, spells: list[Spell]) -> list[Spell]:
        lapsed = {spell for spell, owner in self._owners.items() if owner in self._coordinators}
        return [spell for spell in spells if spell not in lapsed] if lapsed else spells

    def _keep(self, spells: list[Spell], spell: Spell, owner: int, write: Access) -> bool:
        """Whether the spell is a branch's, for all that is known so far."""
        if owner != write.strand:
            if owner in self._coordinators:
                return False
            self._owners[spell] = owner
        spells.append(spell)
        return True

    def _read(self, read: Access, family: tuple[int, ...]) -> None:
        reads = self._reads
        for strand in family:
            reads[strand] = read
        if not self._blind.isdisjoint(family):
            owner, write = self._nearest(self._writes, read, family)
            if write is not None and write.id not in self._written_back:
                self._keep(self._read_backs, (write, read), owner, write)

    def _write(self, write: Access, family: tuple[int, ...]) -> None:
        owner, read, written_back = write.strand, self._reads.get(write.strand), self._written_back
        if read is None or read.strand != owner or read.id >= write.id:
            owner, read = self._nearest(self._reads, write, family)
        if not self._derived:
            read = None
        elif read is not None and (owner in self._blind or read.grips != write.grips):
            read = None if self._starts_afresh(read, write, owner) else read
        # A read is used up by its first write-back.
        derived = read is not None and (read.id not in written_back or guard((read, write)))
        if read is not None and derived and self._keep(self._updates, (read, write), owner, write):
            written_back.add(read.id)
            written_back.add(write.id)
            if self._blind:
                self._blind.difference_update(family)
        else:
            self._blind.update(family)
        self._note(write, family)

    def _starts_afresh(self, read: Access, write: Access, owner: int) -> bool:
        last = self._writes.get(write.strand) if owner in self._blind else None
        return self._rounds.are_apart(last, read, write)

    def _note(self, write: Access, family: tuple[int, ...]) -> None:
        writes, coordinators = self._writes, self._coordinators
        for strand in family:
            if strand not in coordinators and (last := writes.get(strand)) is not None:
                if last.strand != write.strand and not self._before(last, write):
                    coordinators.add(strand)
            writes[strand] = write

    def _nearest(self, latest: dict[int, Access], access: Access, family: tuple[int, ...]) -> tuple[int, Access | None]:
        below = access.id
        for strand in family:
            # Ids grow with time. A sibling that was already running is a peer, not the branch's next step.
            if (found := latest.get(strand)) is not None and found.id < below:
                if found.strand == access.strand or self._before(found, access):
                    return strand, found
            below = strand
        return 0, None


class _WatchedFinder(_Finder):
    """The recorder has paired what it could within each strand, and has said what part each access plays."""

    def __init__(self, order: Order, lineage: Lineage) -> None:
        super().__init__(order, lineage)
        self._bases: dict[int, Access] = {}
        self._misses: dict[int, Access] = {}

    def _read(self, read: Access, family: tuple[int, ...]) -> None:
        if (part := watched.part(read)) == Part.BASE:
            self._bases[read.strand] = read
            return
        if part == Part.MISS:
            self._misses.update(dict.fromkeys(family, read))
            return
        for strand in family if part == Part.FETCHED else ():  # What follows is no filling of an earlier miss.
            self._misses.pop(strand, None)
        owner, write = self._nearest(self._writes, read, family)
        is_own = False  # As opposed to the coordinator's.
        if write is not None and watched.is_set(write) and write.id not in self._written_back:
            self._keep(self._read_backs, (write, read), owner, write)
            is_own = owner == read.strand or watched.part(write) == Part.HANDED_IN
        if part == Part.FETCHED or (part == Part.HANDED_OUT and not is_own):
            self._reads.update(dict.fromkeys(family, read))

    def _write(self, write: Access, family: tuple[int, ...]) -> None:
        if watched.is_set(write) and self._nearest(self._misses, write, family)[1] is not None:
            self._written_back.add(write.id)  # It fills a cache.
            self._note(write, family)
        elif watched.part(write) == Part.HANDED_IN:
            super()._write(write, family)
        elif watched.part(write) != Part.UPDATE:
            self._note(write, family)
        elif (base := self._bases.pop(write.strand, None)) is not None:
            self._updates.append((base, write))
