"""Exclusion: finds two events that neither order nor a common lock keeps apart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from agentsan.analysis.events import Access, Acquire, Held, Release
from agentsan.analysis.order import One, Order
from agentsan.model.events import Grip, Mode

#: Critical sections, each like a `Held`. The lock may also be an event loop, which goes by its number.
Sections = tuple[tuple[str | int, int, int], ...]
#: Those that an event lies in, for the purpose of one rule.
Shield = Callable[[Any], Sections]

_LOCKS_BEFORE_HALVING, _FEW = 4, 8

locks_held: Shield = attrgetter("grips")


def no_shield(event: Access) -> Sections:
    return ()


def loop_step(access: Access) -> Sections:
    """An event loop runs one step at a time, so a step is a critical section among the tasks of that loop."""
    return ((access.loop, access.step, 0),) if access.step else ()


def locks_and_step(access: Access) -> Sections:
    return access.grips + ((access.loop, access.step, 0),) if access.step else access.grips  # noqa: RUF005


def settle(events: Iterable[Access | Acquire], releases: dict[int, Release], order: Order) -> None:
    """Keep only the grips that protect: a lent lock if its owner waited, a reader's lock for a read."""
    for event in filter(locks_held, events):
        for _, _, bits in event.grips:
            if bits:
                event.grips = tuple(held for held in event.grips if _protects(held, event, releases, order))
                break


def _protects(held: Held, event: Access | Acquire, releases: dict[int, Release], order: Order) -> bool:
    _, hold, bits = held
    if bits & Grip.SHARED and getattr(event, "mode", None) is not Mode.READ:
        return False
    return not bits & Grip.LENT or hold not in releases or order.before(event, releases[hold])


def unshielded_pair(
    order: Order, left: Sequence[One], right: Sequence[One], left_shield: Shield, right_shield: Shield
) -> tuple[One, One] | None:
    """Each time a lock excuses the pair found, the search goes on among the pairs that this lock cannot excuse.

    Round after round may each have a lock of its own. So after a few locks the sides are halved instead: an early half
    and a late one are then mostly ordered, which takes one pass to see.
    """
    work = [(left, right, _LOCKS_BEFORE_HALVING)]
    while work:
        left, right, patience = work.pop()
        if (pair := order.unordered_pair(left, right)) is None:
            continue
        lock = common_lock(left_shield(pair[0]), right_shield(pair[1]))
        if lock is None:
            return pair
        if patience > 0 or min(len(left), len(right)) < _FEW:
            sides = _unexcused(_Split(left, left_shield, lock), _Split(right, right_shield, lock))
            work += [(one, other, patience - 1) for one, other in sides]
        else:
            work += [(one, other, 1) for one in _halves(left) for other in _halves(right)]
    return None


def _halves(events: Sequence[One]) -> tuple[Sequence[One], Sequence[One]]:
    return events[len(events) // 2 :], events[: len(events) // 2]


def common_lock(one: Sections, other: Sections) -> str | int | None:
    """Two children inside one and the same critical section are not kept apart by it."""
    for lock, _, _ in one:
        if _hold_of(lock, other) not in (-1, _hold_of(lock, one)):
            return lock
    return None


def _hold_of(lock: str | int, sections: Sections) -> int:
    return next((hold for name, hold, _ in sections if name == lock), -1)


class _Split:
    def __init__(self, events: Sequence[Any], shield: Shield, lock: str | int) -> None:
        self.events, self._shield, self._lock = events, shield, lock
        self.free: list[Any] = []
        self.locked: list[Any] = []
        self.lent: set[int] = set()
        free, locked = self.free, self.locked
        for event in events:
            for name, hold, bits in shield(event):
                if name == lock:
                    locked.append(event)
                    if bits and bits & Grip.LENT:
                        self.lent.add(hold)
                    break
            else:
                free.append(event)

    def inside(self, wanted: set[int]) -> dict[int, list[Any]]:
        groups = defaultdict(list)
        for event in self.locked:
            if (hold := _hold_of(self._lock, self._shield(event))) in wanted:
                groups[hold].append(event)
        return groups


def _unexcused(left: _Split, right: _Split) -> Iterator[tuple[Sequence[Any], Sequence[Any]]]:
    yield left.free, right.events
    yield left.locked, right.free
    if lent := left.lent | right.lent:
        theirs = right.inside(lent)
        yield from ((events, theirs[hold]) for hold, events in left.inside(lent).items() if hold in theirs)
