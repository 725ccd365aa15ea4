"""Narrows the arenas of rows and documents to the pairs that their service does not keep safe.

A service applies each statement or request whole. So atomic updates commute with each other and with reads,
writes to different fields do not meet, and an insert matters only to those who look for the row or clear the table.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from agentsan.analysis.arenas import Arena, Reach
from agentsan.analysis.events import Access
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.order import Order
from agentsan.analysis.shields import loop_step
from agentsan.model import attributes, services
from agentsan.model.events import Kind, Mode, Trait
from agentsan.model.services import Role

REDIS = "redis:"
_ATOMIC = "atomic"


def narrowed(arenas: list[Arena], order: Order, lineage: Lineage) -> list[Arena]:
    found, schemes = [], (*services.SCHEMES, REDIS) if lineage.inferred else services.SCHEMES
    for arena in arenas:
        if arena.resource.startswith(schemes):
            found += [part for part in _parts(arena, order, lineage) if part.left and part.right]
        else:
            found.append(arena)
    return found


def _parts(arena: Arena, order: Order, lineage: Lineage) -> Iterator[Arena]:
    same = arena.left is arena.right
    steps = _updating_steps(arena)
    left = _prepared(arena.left, steps, order, lineage)
    right = left if same else _prepared(arena.right, steps, order, lineage)
    for fields in _written_together(left if same else left + right):
        mine = _touching(left, fields)
        yield Arena(arena.resource, arena.reach, mine, mine if same else _touching(right, fields))
    if inserts := [one for one in right if _role(one) == Role.INSERT and not one.traits & Trait.ATOMIC]:
        yield Arena(arena.resource, Reach.NAMES if same else arena.reach, list(filter(_minds_inserts, left)), inserts)
        if same and (early := [one for one in arena.left if one.traits & (Trait.MISSED | Trait.MATCHED)]):
            yield Arena(arena.resource, Reach.NAMES, early, inserts)


def _updating_steps(arena: Arena) -> set[int]:
    """The steps of a loop that look and then change, as in get-or-create, with no other task in between."""
    accesses = [one for one in (*arena.left, *arena.right) if one.step]
    changing = {one.step for one in accesses if one.mode is not Mode.READ}
    reads = [one for one in accesses if one.mode is Mode.READ]
    lines = {one.site for one in reads if one.step in changing}  # The same look may also find nothing to do.
    return {one.step for one in reads if one.site in lines}


def _role(access: Access) -> str:
    return access.pattern.partition(" ")[0]


def _fields(access: Access) -> frozenset[str]:
    return frozenset(access.pattern.split()[1:])


def _minds_inserts(access: Access) -> bool:
    if access.mode is Mode.READ:
        return _role(access) != Role.FOUND
    return access.mode is Mode.DELETE and access.traits & (Trait.WIDE | Trait.ATOMIC) == Trait.WIDE


def _touching(accesses: Sequence[Access], fields: frozenset[str]) -> list[Access]:
    return [
        one
        for one in accesses
        if _role(one) != Role.INSERT and (not (own := _fields(one)) or not own.isdisjoint(fields))
    ]


def _written_together(accesses: Sequence[Access]) -> set[frozenset[str]]:
    """The fields, in groups that no write tells apart."""
    written = {_fields(one) for one in accesses if one.mode is not Mode.READ and _role(one) != Role.INSERT}
    groups = defaultdict(set)
    for field in frozenset[str]().union(*written):
        groups[frozenset(fields for fields in written if field in fields)].add(field)
    found = {frozenset(group) for group in groups.values()}
    if frozenset() in written:  # Whoever writes all fields also writes those that only readers name.
        found.add(frozenset[str]().union(*map(_fields, accesses)).difference(*found) | {"*"})
    return found


def _prepared(accesses: Sequence[Access], steps: set[int], order: Order, lineage: Lineage) -> list[Access]:
    polls = () if lineage.inferred else _polls(accesses, order, lineage)  # A span seldom tells its line.
    return [_shielded(one, one.step in steps, lineage) for one in accesses if one.id not in polls]


def _shielded(access: Access, in_one_step: bool, lineage: Lineage) -> Access:
    """A pseudo-lock with a hold of its own keeps its holders apart, and never spans a read and a write-back."""
    role, mode, locks = _role(access), access.mode, []
    if access.traits & Trait.ATOMIC:
        # It does not rest on an earlier read, or else the service checks that read. So it is no write-back.
        mode, locks = Mode.APPEND if mode is Mode.WRITE else mode, [_ATOMIC]
    elif role == Role.CLAIMED or (mode is Mode.READ and role in (Role.PLAIN, Role.FOUND, Role.UNSURE)):
        locks = [_ATOMIC]
    if mode is not Mode.READ and (key := lineage.scopes[access.scope].values.get(attributes.IDEMPOTENCY_KEY)):
        locks += [f"idempotency:{key}"] if role and key != services.IDEMPOTENT else []
    added = (*((lock, access.id, 0) for lock in locks), *(loop_step(access) if in_one_step else ()))
    return replace(access, mode=mode, grips=access.grips + added) if added else access


def _polls(accesses: Sequence[Access], order: Order, lineage: Lineage) -> set[int]:
    """A branch that reads again and again at one line, and overwrites nothing, is waiting for a change."""
    reads: dict[tuple[int, object, str], list[Access]] = defaultdict(list)
    writes: dict[int, list[Access]] = defaultdict(list)
    for access in accesses:
        start = lineage.starts.get(access.strand)
        # A task may hand each of its requests to a pool.
        for asker in (access.strand, start.parent) if start and start.kind is Kind.JOB else (access.strand,):
            if access.mode is Mode.READ and access.pattern:
                reads[asker, access.site, access.resource].append(access)
            elif access.mode is Mode.WRITE and not access.traits & Trait.ATOMIC:
                writes[asker].append(access)
    polls: set[int] = set()
    for (asker, _, _), series in reads.items():
        if len(series) > 1 and all(map(order.before, series, series[1:])):
            if not any(order.ordered(write, series[-1]) for write in writes.get(asker, ())):
                polls.update(one.id for one in series)
    return polls
