"""What a rule consists of."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from agentsan.analysis import callers, own_updates
from agentsan.analysis.arenas import Arena, Reach
from agentsan.analysis.events import Access
from agentsan.analysis.history import History
from agentsan.analysis.shields import Shield
from agentsan.analysis.spells import Spell, Spells, spells_in
from agentsan.analysis.watched import is_watched
from agentsan.model.events import Mode
from agentsan.model.findings import Severity
from agentsan.model.memory import MEMORY


@dataclass(frozen=True)
class Rule:
    name: str
    summary: str
    explanation: str  # Markdown. `agentsan explain` and docs/rules.md both print it.


@dataclass(frozen=True, slots=True)
class Search:
    """Any unordered pair from these two sides that their shields do not keep apart breaks the rule."""

    left: Sequence[Access]
    right: Sequence[Access]
    left_shield: Shield
    right_shield: Shield
    severity: Severity = Severity.ERROR
    #: The accesses to show for a pair. The last two are the two lines at fault.
    witness: Callable[[Access, Access], tuple[Access, ...]] = lambda left, right: (left, right)


@dataclass(frozen=True, slots=True)
class Party:
    """One access of a witness, in the words that a message needs."""

    branch: str
    place: str
    access: Access


@dataclass(frozen=True, slots=True, kw_only=True)
class Prose:
    message: str
    failure_mode: str
    fix: str
    proof: str


class Contest:
    """An arena, with what several rules want to know about it."""

    def __init__(self, arena: Arena, history: History) -> None:
        self.arena, self._history = arena, history
        self.watched = is_watched(arena.left[0]) or is_watched(arena.right[0])
        self.left = _by_mode(arena.left)
        self.right = self.left if arena.reach is Reach.SAME else _by_mode(arena.right)
        self._has_spells = arena.reach is Reach.SAME and bool(self.left[Mode.READ] and self.left[Mode.WRITE])

    @cached_property
    def spells(self) -> Spells:
        return spells_in(self.arena.left, self._history.order, self._history.lineage) if self._has_spells else Spells()

    @cached_property
    def updates(self) -> list[Spell]:
        found = own_updates.find(self.arena.left, self._history.lineage) if self._has_spells else []
        return self.spells.updates if found is None else found

    @cached_property
    def updaters(self) -> frozenset[str]:
        return callers.updaters(self.updates, self._history.lineage)

    @cached_property
    def checking_steps(self) -> set[int]:
        """The steps that run a line like `if key not in seen: seen.add(key)`, whether or not they had to add."""
        if not self.arena.resource.startswith(MEMORY):
            return set()
        reads = self.left[Mode.READ]
        last_change = {one.step: one.id for one in self.arena.left if one.mode in (Mode.WRITE, Mode.APPEND)}
        checks = {read.site for read in reads if read.step and read.id < last_change.get(read.step, 0)}
        return {read.step for read in reads if read.site in checks}

    def still_open(self, uses: list[Access], deletes: Sequence[Access]) -> list[Access]:
        return self._history.stopped.still_open(uses, deletes)

    def facing(self, mine: Mode, *theirs: Mode) -> Iterator[tuple[list[Access], list[Access]]]:
        """The accesses of one mode against those of others, from either side of the arena."""
        sides = [(self.left, self.right, self.arena.right)]
        if self.arena.reach is not Reach.SAME:
            sides.append((self.right, self.left, self.arena.left))
        for own, others, everything in sides:
            if own[mine] and (groups := [others[mode] for mode in theirs if others[mode]]):
                if len(groups) == 1:
                    yield own[mine], groups[0]
                elif sum(map(len, groups)) == len(everything):
                    yield own[mine], everything
                else:
                    yield own[mine], [access for access in everything if access.mode in theirs]


def _by_mode(accesses: Sequence[Access]) -> dict[Mode, list[Access]]:
    groups: dict[Mode, list[Access]] = {mode: [] for mode in _MODES}
    for access in accesses:
        groups[access.mode].append(access)
    return groups


_MODES = tuple(Mode)


@dataclass(frozen=True)
class StateRule(Rule):
    """A rule about two strands and one resource."""

    searches: Callable[[Contest], Iterator[Search]]
    describe: Callable[[str, Sequence[Party]], Prose]  # The resource as shown, and the witness.
    judges_watched: bool = False  # Whether it applies to memory that nobody asked to have checked.


def _bare(party: Party) -> str:
    """A branch with no name is "a process" or "a thread"."""
    return party.branch.removeprefix("a ")


def both(one: Party, other: Party) -> str:
    return f"two {_bare(one)} branches" if one.branch == other.branch else f"{one.branch} and {other.branch}"


def another(one: Party, other: Party) -> str:
    """How to name `other` in a sentence that has named `one`."""
    return f"another {_bare(other)} branch" if one.branch == other.branch else other.branch


def in_turn(first: Party, then: Party) -> str:
    """The advice to order two branches."""
    if first.branch == then.branch:
        return f"run the {both(first, then)} one after the other"
    return f"make {then.branch} wait for {first.branch}"
