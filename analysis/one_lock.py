"""Sees in one pass that a lock keeps a resource safe. That is the usual cure, and the rules take several passes."""

from agentsan.analysis.arenas import Arena, Reach
from agentsan.analysis.events import Access
from agentsan.analysis.order import Order
from agentsan.analysis.shields import locks_held
from agentsan.analysis.spells import has_updates
from agentsan.analysis.watched import is_watched
from agentsan.model.events import Mode, Trait


def keeps_safe(arena: Arena, order: Order) -> bool:
    """False only means that the rules have to look.

    After any setting up, every change must lie in a critical section of one lock, which one strand has to itself and
    begins with a read. Each write is then an update that the lock guards. Whatever holds no lock must be ordered.
    """
    if arena.reach is not Reach.SAME or not has_updates(arena.resource) or is_watched(arena.left[0]):
        return False
    if not any(map(locks_held, arena.left)):
        return False
    set_up: list[Access] = []
    onlookers: list[Access] = []
    changes: list[Access] = []
    openings: dict[int, Access] = {}  # The first access of each critical section, by hold.
    opening, locks, read, delete = None, set(), Mode.READ, Mode.DELETE
    for access in arena.left:
        if not access.grips:
            if access.mode is not read and openings:
                return False
            opening = None
            (onlookers if access.mode is read else set_up).append(access)
        elif opening is None or access.grips != opening.grips or access.strand != opening.strand:
            lock, hold, bits = access.grips[0]
            locks.add(lock)
            if bits or hold in openings or len(locks) > 1 or access.mode is not read or access.traits & Trait.LISTING:
                return False
            opening = openings[hold] = access
        elif access.mode is not read:
            if access.mode is delete or access.id == opening.id:
                return False
            changes.append(access)
    pairs = (set_up, set_up), (set_up, list(openings.values())), (set_up + changes, onlookers)
    return not any(order.unordered_pair(*sides) for sides in pairs)
