"""What the rules may conclude from memory that is watched automatically, and from objects that share a name."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from agentsan.analysis.arenas import Arena, Reach, by_id
from agentsan.analysis.events import Access, Held
from agentsan.model.events import Trait
from agentsan.model.memory import INSTANCE, STORE, THREADS, Part

_AGE = re.compile(r"[0-9]{1,19}")


def is_watched(access: Access) -> bool:
    return bool(access.traits & Trait.WATCHED)


def part(access: Access) -> str:
    return access.pattern.partition(" ")[0]


def is_set(write: Access) -> bool:
    return part(write) in (Part.SET, Part.LITERAL, Part.HANDED_IN)


def clobbering(writes: Sequence[Access], read_back: Sequence[Access]) -> list[Access]:
    """The writes that put one branch's data in place of another's. A constant that is never read back is a signal."""
    own = set(read_back)
    return [write for write in writes if write in own or part(write) in (Part.SET, Part.HANDED_IN)]


def same_value(write: Access) -> tuple[Held, ...]:
    """Writes of equal values cannot harm each other, which is to say that they act as if under one lock."""
    return ((f"value#{write.pattern.partition(' ')[2]}", write.id, 0),) if is_watched(write) else ()


def is_thread_used_in_turn(arena: Arena) -> bool:
    """Whether it is a graph's thread, and no run of the graph saved while another was under way."""
    if not arena.resource.startswith(STORE + THREADS if arena.reach is Reach.SAME else STORE):
        return False
    updates = (one for one in arena.accesses if one.pattern.startswith(f"{Part.UPDATE} "))
    saves = sorted((one.time, int(age)) for one in updates if _AGE.fullmatch(age := one.pattern.partition(" ")[2]))
    return bool(saves) and all(time - age >= before for (before, _), (time, age) in pairwise(saves))


def by_object(arena: Arena) -> Iterator[Arena]:
    """Objects that `shared` gave one name are still not one object. A declaration may mean any of them."""
    lefts, rights = _by_instance(arena.left), _by_instance(arena.right)
    if len(instances := {*lefts, *rights} - {""}) < 2:
        yield arena
        return
    for instance in sorted(instances):
        left, right = (sorted(side[instance] + side[""], key=by_id) for side in (lefts, rights))
        if left and right:
            yield Arena(arena.resource, arena.reach, left, left if arena.left is arena.right else right)


def _by_instance(accesses: Sequence[Access]) -> dict[str, list[Access]]:
    groups = defaultdict(list)
    for access in accesses:
        groups[access.pattern if access.pattern.startswith(INSTANCE) else ""].append(access)
    return groups
