"""Why each resource that strands share is safe to share, if anything proves it."""

from collections.abc import Iterator
from enum import Enum

from agentsan.analysis.arenas import Arena
from agentsan.analysis.events import Access
from agentsan.analysis.history import History
from agentsan.analysis.sharing import CHANGES
from agentsan.analysis.shields import Sections, Shield, locks_and_step, locks_held, no_shield, unshielded_pair
from agentsan.analysis.timeline import Timeline
from agentsan.model.events import Mode, Trait


class Guarantee(Enum):
    """From the strongest to none. The value completes a sentence about the resources."""

    READ = "only read by these branches"
    ORDER = "a start, a wait or a message orders every change with every other access"
    APPENDS = "only appended to side by side, and appends commute"
    SET_UP = "set up by the first to come, before any other goes on"
    LOCK = "one lock is held on both sides of every unordered pair of accesses"
    STEP = "each update is one uninterrupted step of the event loop"
    SERVICE = "the service applies each update atomically"
    NONE = "changed side by side, with no order and no common lock"


_RANK = {guarantee: rank for rank, guarantee in enumerate(Guarantee)}


def guarantees_in(timeline: Timeline) -> dict[str, Guarantee]:
    """For each resource that is changed, and that more than one strand reaches."""
    found: dict[str, Guarantee] = {}
    for stretch in timeline.process.stretches:
        history = History(stretch, timeline.lineage)
        for arena in history.arenas:
            parts = history.set_ups.apart(arena)
            best = Guarantee.READ if arena in parts else Guarantee.SET_UP
            guarantee = _weakest(best, *(one for part in parts for one in _of_arena(part, history)))
            for resource in {access.resource for access in (*arena.left, *arena.right)}:
                found[resource] = _weakest(guarantee, found.get(resource, guarantee))
    return found


def _weakest(*some: Guarantee) -> Guarantee:
    return max(some, key=_RANK.__getitem__)


def _of_arena(arena: Arena, history: History) -> Iterator[Guarantee]:
    sides = [(arena.left, arena.right)] + [(arena.right, arena.left)] * (arena.left is not arena.right)
    for mine, theirs in sides:
        for mode in CHANGES:
            if changes := [access for access in mine if access.mode is mode]:
                others = [access for access in theirs if access.mode is not Mode.EFFECT]
                if mode is Mode.APPEND:
                    if history.order.unordered_pair(changes, [one for one in others if one.mode is mode]):
                        yield Guarantee.APPENDS
                    others = [one for one in others if one.mode is not mode]
                yield _between(changes, others, history)


def _between(changes: list[Access], others: list[Access], history: History) -> Guarantee:
    """The first kind of shield that leaves no unordered pair."""
    updates = {access.step for access in others if access.mode is Mode.READ}

    def whole_step(access: Access) -> Sections:
        return locks_and_step(access) if access.step in updates else access.grips

    def service(access: Access) -> Sections:
        return (*access.grips, ("service", access.id, 0)) if access.traits & Trait.ATOMIC else access.grips

    shields: dict[Guarantee, Shield] = {Guarantee.ORDER: no_shield, Guarantee.LOCK: locks_held}
    shields |= {Guarantee.STEP: whole_step, Guarantee.SERVICE: service}
    for guarantee, shield in shields.items():
        if unshielded_pair(history.order, changes, others, shield, shield) is None:
            return guarantee
    return Guarantee.NONE
