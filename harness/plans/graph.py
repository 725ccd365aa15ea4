"""Who depends on whom, who conflicts with whom, and who shares a limit. Subtasks are numbers here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from agentsan.config.settings import Settings
from agentsan.harness.plans import bitsets, dependencies
from agentsan.harness.plans.bitsets import Bits
from agentsan.harness.plans.index import PatternIndex
from agentsan.harness.plans.rulebook import Rulebook
from agentsan.harness.plans.spelling import Speller
from agentsan.harness.plans.tasks import Subtask, Tasks
from agentsan.model import patterns
from agentsan.model.declarations import Claim
from agentsan.model.events import Mode
from agentsan.model.registry import Registered

_MODES = (Mode.READ, Mode.WRITE, Mode.DELETE)


@dataclass(frozen=True, slots=True)
class Limit:
    entry: Registered
    users: Bits

    @property
    def room(self) -> int:
        """How many may start together. A subtask counts as one call."""
        rate = self.entry.rate_limit
        return min(one for one in (self.entry.max_concurrency, rate and rate.calls) if one)


class Clash(NamedTuple):
    resource: str | None
    text: str


class Graph:
    """Needs dependencies that `dependencies.problems_in` finds no fault with."""

    def __init__(self, tasks: Tasks, settings: Settings, workspace: str) -> None:
        self.subtasks = dependencies.by_urgency(tasks.subtasks)
        self.number = {one.id: number for number, one in enumerate(self.subtasks)}
        self.listed = [(one.id,) for one in tasks.subtasks]  # The steps of running them as listed.
        self.everyone: Bits = (1 << len(self.subtasks)) - 1
        self.speller = Speller(workspace)
        self.rulebook = Rulebook(_entries(tasks, settings, self.speller))
        self.claims = [self._claims_of(one) for one in self.subtasks]
        self.needs = [self.bits(one.dependencies) for one in self.subtasks]
        self.ancestors = self._ancestors()
        self.ambiguous = bitsets.of(n for n, one in enumerate(self.subtasks) if one.resource_access is None)
        self.claimants: dict[Claim, Bits] = defaultdict(int)
        for number, claims in enumerate(self.claims):
            for claim in claims:
                self.claimants[claim] |= 1 << number
        self._indexes = {mode: PatternIndex(one for its, one in self.claimants if its is mode) for mode in _MODES}
        self._doing: dict[Claim, Bits] = {}
        self.conflicts = [self._conflicts_of(number) for number in range(len(self.subtasks))]
        self.limits = self._limits()

    def bits(self, ids: Iterable[str]) -> Bits:
        return bitsets.of(self.number[one] for one in ids)

    def ids(self, bits: Bits) -> tuple[str, ...]:
        return tuple(self.subtasks[number].id for number in bitsets.members(bits))

    def doing(self, mode: Mode, pattern: str) -> Bits:
        """Those who do this to anything that overlaps the pattern."""
        if (mode, pattern) not in self._doing:
            found = 0
            for other in self._indexes[mode].overlapping(pattern):
                found |= self.claimants[mode, other]
            self._doing[mode, pattern] = found
        return self._doing[mode, pattern]

    def meeting(self, number: int, mine: Mode, theirs: Mode) -> Bits:
        """The others who do `theirs` to what this subtask does `mine` to."""
        found = 0
        for mode, pattern in self.claims[number]:
            if mode is mine:
                found |= self.doing(theirs, pattern)
        return found & ~(1 << number) if found else 0

    def clash(self, one: int, other: int) -> Clash:
        """Why two conflicting subtasks conflict."""
        names = self.subtasks[one].id, self.subtasks[other].id
        for number in (one, other):
            if self.ambiguous >> number & 1:
                return Clash(None, f"{self.subtasks[number].id} has no resource_access, so it may touch anything")
        mine = next(claim for claim in self.claims[one] if self._against(claim) >> other & 1)
        theirs = next(claim for claim in self.claims[other] if self._collide(mine, claim))
        shown = [self.speller.shown(pattern) for _, pattern in (mine, theirs)]
        plain = [text.removeprefix("file:") for text in shown]
        text = f"{names[0]} {mine[0]}s {plain[0]} and {names[1]} {theirs[0]}s {plain[1]}"
        return Clash(max(shown, key=len), text)

    def limits_on(self, number: int) -> list[Limit]:
        touched = (one for _, pattern in self.claims[number] for one in self.rulebook.touched_by(pattern))
        return [self.limits[one] for one in dict.fromkeys(touched) if one in self.limits] if self.limits else []

    def _claims_of(self, subtask: Subtask) -> list[Claim]:
        declared = subtask.resource_access.by_mode() if subtask.resource_access else []
        return list(dict.fromkeys((mode, one) for mode, text in declared for one in self.speller.patterns_of(text)))

    def _ancestors(self) -> list[Bits]:
        found: list[Bits] = []
        for subtask, bits in zip(self.subtasks, self.needs, strict=True):
            for name in subtask.dependencies:
                bits |= found[self.number[name]]
            found.append(bits)
        return found

    def _conflicts_of(self, number: int) -> Bits:
        found = self.everyone if self.ambiguous >> number & 1 else self.ambiguous
        for claim in self.claims[number]:
            found |= self._against(claim)
        return found & ~(1 << number)

    def _against(self, claim: Claim) -> Bits:
        mode, pattern = claim
        found = self.doing(Mode.DELETE, pattern) | (0 if mode is Mode.READ else self.doing(Mode.READ, pattern))
        if not self._commutes(claim):
            return found | self.doing(Mode.WRITE, pattern)
        for other in self._indexes[Mode.WRITE].overlapping(pattern):
            if not self.rulebook.writes_commute(other):
                found |= self.claimants[Mode.WRITE, other]
        return found

    def _commutes(self, claim: Claim) -> bool:
        return claim[0] is Mode.WRITE and bool(self.rulebook.entries) and self.rulebook.writes_commute(claim[1])

    def _collide(self, one: Claim, other: Claim) -> bool:
        harmless = one[0] is other[0] is Mode.READ or (self._commutes(one) and self._commutes(other))
        return not harmless and (one[1] == other[1] or patterns.overlap(one[1], other[1]))

    def _limits(self) -> dict[str, Limit]:
        return {
            pattern: Limit(entry, self.users(pattern))
            for pattern, entry in self.rulebook.entries.items()
            if entry.max_concurrency or entry.rate_limit
        }

    def users(self, pattern: str) -> Bits:
        return self.doing(Mode.READ, pattern) | self.doing(Mode.WRITE, pattern) | self.doing(Mode.DELETE, pattern)


def _entries(tasks: Tasks, settings: Settings, speller: Speller) -> Iterator[tuple[str, Registered]]:
    """A task file may tighten what the project registers, but not loosen it."""
    at_root = Speller(settings.root or ".")
    project = Rulebook((pattern, entry) for entry in settings.resources for pattern in at_root.patterns_of(entry.id))
    for entry in tasks.shared_resources:
        for pattern in speller.patterns_of(entry.id):
            # Merely listing one of the project's resources does not take back that its writes commute.
            known = project.entries.get(pattern, entry)
            listed = replace(entry, commutative=known.commutative, idempotent=known.idempotent)
            yield pattern, project.tightened(pattern, listed)
    yield from project.entries.items()
