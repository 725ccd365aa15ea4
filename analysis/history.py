"""One unbroken stretch of one process's events, replayed and ready for the rules."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import chain
from operator import or_

from agentsan.analysis import arenas, holder_arenas, lock_files, lock_graph, shields
from agentsan.analysis.events import WANTED, Access, Acquire, FileLock, Note, Release, Stamped
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.order import Order
from agentsan.analysis.scratch_files import scratch_files
from agentsan.analysis.services import guarantees, guesses
from agentsan.analysis.set_ups import SetUps
from agentsan.analysis.stopped_tasks import StoppedTasks
from agentsan.analysis.stretches import Stretch
from agentsan.model.events import Mode, Trait
from agentsan.model.resources import CWD, is_per_process
from agentsan.model.services import Role

_EFFECT = Mode.EFFECT


class History:
    def __init__(self, events: Stretch, lineage: Lineage, also: Iterable[Stamped] = ()) -> None:
        """`also` need a stamp even if no other strand contends for them. So does every effect."""
        self.lineage = lineage
        self.accesses = sorted(events.of(Access), key=arenas.by_id)
        by_resource, notable = _sorted_out(self.accesses)
        self.by_resource, self.effects = by_resource, [access for access in notable if access.mode is _EFFECT]
        lock_files.apply(file_locks := events.of(FileLock), by_resource, lineage)
        for resource in scratch_files(by_resource):
            del by_resource[resource]
        spaces = _by_space(self.accesses, by_resource, lineage.spaces)
        places = [(arenas.working_directory(accesses, own), own.pop(CWD, [])) for accesses, own in spaces]
        traits = reduce(or_, {access.traits for access in notable}, 0)
        self.arenas = [arena for _, own in spaces for arena in arenas.arenas_of(own, traits)]
        reaches_inside = lineage.holders.databases or traits & (Trait.WIDE | Trait.GLOB)
        held = list(holder_arenas.holdings(by_resource, lineage.holders)) if reaches_inside else []
        self.nested = sorted(lock_graph.on_cycles(events.of(Acquire)), key=arenas.by_id)

        sides = [arena.left for arena in self.arenas]
        sides += [arena.right for arena in self.arenas if arena.right is not arena.left]
        sides += [side for holding in held for side in (holding.threats, holding.work)]
        contended: list[Sequence[Access | Acquire]] = [*sides, *chain.from_iterable(places), self.nested]
        for event in chain(*contended, also, self.effects, events.of(Release)):
            event.segment = WANTED
        self.order = Order(events)
        if file_locks or self.nested or any(map(shields.locks_held, notable)):
            shields.settle(chain(*contended), {release.hold: release for release in events.of(Release)}, self.order)
        if guessed := [access for access in notable if access.pattern == Role.GUESSED]:
            self.arenas = guesses.without_needless(self.arenas, guessed, self.accesses, self.order, lineage)
        self.arenas = guarantees.narrowed(self.arenas, self.order, lineage)
        self.stopped = StoppedTasks(events.of(Note), self.order, lineage)
        self.set_ups = SetUps(events, self.order, lineage)
        self.arenas += [arenas.as_cwd_arena(relative, direct) for relative, direct in places if direct]
        if answered := {write for holding in held for write in holding.answered(self.order, lineage.scopes)}:
            left_over = (arena.without(answered) for arena in self.arenas)
            self.arenas = [arena for arena in left_over if arena.left and arena.right]
        self.arenas += [arena for holding in held for arena in holding.arenas(answered)]


def _sorted_out(accesses: Sequence[Access]) -> tuple[dict[str, list[Access]], list[Access]]:
    """By resource; and those that are more than a plain touch of one resource, which spares several searches."""
    groups, notable, far = defaultdict(list), [], arenas.FAR
    for access in accesses:
        groups[access.resource].append(access)
        if access.grips or access.pattern or access.traits & far or access.mode is _EFFECT:
            notable.append(access)
    return dict(groups), notable


def _by_space(
    accesses: list[Access], by_resource: dict[str, list[Access]], spaces: dict[int, int]
) -> list[tuple[list[Access], dict[str, list[Access]]]]:
    """Each process has memory, variables and a working directory of its own. Those of children are taken out."""
    if not spaces:
        return [(accesses, by_resource)]
    local = set(filter(is_per_process, by_resource))
    # A working directory bears on any access with a relative path.
    wanted = accesses if CWD in by_resource else sorted(chain(*(by_resource[one] for one in local)), key=arenas.by_id)
    groups: dict[int, list[Access]] = defaultdict(list, {0: []})
    for access in wanted:
        groups[spaces.get(access.strand, 0)].append(access)
    own = {space: _sorted_out([one for one in group if one.resource in local])[0] for space, group in groups.items()}
    for resource, found in list(by_resource.items()):
        if resource in local or found[0].traits & Trait.PRIVATE:
            del by_resource[resource]
    by_resource |= own[0]
    return [(group, own[space] if space else by_resource) for space, group in groups.items()]
