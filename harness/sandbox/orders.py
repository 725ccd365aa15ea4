"""Works out the two orders of a finding's accesses, and the pauses that force each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from agentsan.analysis.arenas import Reach, by_id
from agentsan.analysis.events import Access
from agentsan.analysis.history import History
from agentsan.harness.sandbox.recorded import Recorded
from agentsan.instrument.steering.script import Pause
from agentsan.instrument.steering.survey import Sighting, Stop
from agentsan.model.events import Mode, Trait
from agentsan.model.findings import Finding
from agentsan.model.memory import Part


class CannotForce(Exception):
    """Says why."""


@dataclass(frozen=True)
class Order:
    text: str
    pauses: tuple[Pause, ...]
    suspect: bool  # The one that the rule warns of.
    is_crowded: bool  # Others race for the same resource, and are left free.


def orders_of(finding: Finding, recorded: Recorded) -> tuple[Order, Order]:
    """First the order that the recorded run did not take, then the one that it did."""
    if (found := recorded.behind(finding)) is None:
        raise CannotForce("its accesses cannot be found again in the trace")
    conflict, history = found
    planner = _Planner(recorded, history, conflict.witness[-2:])
    return planner.of_spell(*conflict.witness) if len(conflict.witness) == 3 else planner.of_pair(*conflict.witness)


class _Planner:
    def __init__(self, recorded: Recorded, history: History, sides: Sequence[Access]) -> None:
        self._recorded, self._history = recorded, history
        self._sides = sorted(sides, key=lambda access: access.strand)

    def of_pair(self, one: Access, other: Access) -> tuple[Order, Order]:
        first, second = sorted((one, other), key=lambda access: access.time)
        as_seen_is_bad = first.mode is Mode.DELETE and second.mode is not Mode.DELETE
        return self._order([second, first], not as_seen_is_bad), self._order([first, second], as_seen_is_bad)

    def of_spell(self, one_end: Access, other_end: Access, intruder: Access) -> tuple[Order, Order]:
        """The intruder comes inside the spell, or else keeps out of it with all of its own."""
        start, end = sorted((one_end, other_end), key=lambda access: access.id)
        if start.mode is Mode.READ:
            first, last = self._furthest_read(intruder, end, backwards=True), intruder
        else:
            first, last = intruder, self._furthest_read(intruder, start, backwards=False)
        goes_first = self._began(first) < self._began(start) or self._history.order.before(intruder, end)
        inside = self._order([start, intruder, end], True)
        outside = self._order([last, start] if goes_first else [end, first], False)
        overlapped = self._began(start) < last.time and self._began(first) < end.time
        return (outside, inside) if overlapped else (inside, outside)

    def _began(self, access: Access) -> int:
        if access.traits & Trait.WATCHED and (start := self._history.lineage.starts.get(access.strand)) is not None:
            return start.time if access.pattern == Part.BASE else access.time
        return self._history.lineage.scopes[access.scope].start if access.traits & Trait.DECLARED else access.time

    def _furthest_read(self, write: Access, rival: Access, *, backwards: bool) -> Access:
        """The other end of the write's own spell, if it has one. Left free, that would suffer the same race."""
        order, furthest = self._history.order, write
        arenas = (arena.left for arena in self._history.arenas if arena.reach is Reach.SAME)
        accesses = next(
            (one for one in arenas if one[0].resource == write.resource and write.id in map(by_id, one)), []
        )
        for access in reversed(accesses) if backwards else accesses:
            if access.id != write.id and order.before(*((access, write) if backwards else (write, access))):
                if access.mode is not Mode.READ or order.ordered(access, rival):
                    break
                furthest = access
        return furthest

    def _order(self, chain: Sequence[Access], suspect: bool) -> Order:
        sightings, pauses = [self._sighting(access) for access in chain], []
        if len({one.point for one in sightings}) < len(chain):
            raise CannotForce("it would take a pause inside a command that is not Python")
        # A declared read is logged when its call ends. To come between it and the write, take the call's start for it.
        if len(chain) == 3 and (opening := sightings[0].opening) is not None and opening == sightings[2].opening:
            sightings[0] = sightings[0]._replace(point=opening.point, turn=opening.turn)
        for index, (awaited, held) in enumerate(pairwise(sightings)):
            if not self._history.order.before(chain[index], chain[index + 1]):
                pauses.append(_pause(held, awaited, not_before=sightings[0].turn if index else 0))
        if len(pauses) == 2 and sightings[0].late:  # The read shows only in that its branch has come to the write.
            pauses[0] = pauses[0]._replace(after=pauses[1].gate)
        return Order(", then ".join(map(self._words, chain)), tuple(pauses), suspect, self._is_crowded)

    @cached_property
    def _is_crowded(self) -> bool:
        order, arenas = self._history.order, self._history.arenas
        contested = {side.resource for side in self._sides}
        others = (one for arena in arenas if arena.resource in contested for one in arena.accesses)
        return any(
            one.mode is not Mode.READ and not any(order.ordered(one, side) for side in self._sides) for one in others
        )

    def _sighting(self, access: Access) -> Sighting:
        if (sighting := self._recorded.sighting(access, self._history)) is None:
            raise CannotForce(f"{self._words(access)} is made where no pause can be put")
        return sighting

    def _words(self, access: Access) -> str:
        lineage, (one, other) = self._history.lineage, self._sides
        branch = lineage.branch(access)
        if lineage.branch(one) == lineage.branch(other):
            elder = access.strand != other.strand and self._history.order.ordered(access, one)
            branch += " #1" if elder or access.strand == one.strand else " #2"
        return f"the {access.mode.value} by {branch} at {lineage.place(access)}"


def _pause(held: Sighting, awaited: Sighting, not_before: int) -> Pause:
    """Wait outside any lock that the other side needs, and after starting or signalling whatever it may wait for."""
    same_loop, needed = bool(held.loop) and held.loop == awaited.loop, {stop.lock for stop in awaited.stops} - {""}

    def suits(stop: Stop) -> bool:
        if stop.blocks:
            return not same_loop
        return stop.quiet or stop.lock in needed or (same_loop and not stop.lock)

    gate = next((stop for stop in held.stops if stop.turn > not_before and suits(stop)), None)
    if gate is None:
        raise CannotForce("there is no `await` or other point at which to pause between them")
    return Pause(gate.point, held.point, awaited.point, may_block=not same_loop)
