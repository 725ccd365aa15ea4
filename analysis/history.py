"""One unbroken stretch of one process's events, replayed and ready for the rules."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from agentsan.analysis import arenas, lock_files, lock_graph, shields
from agentsan.analysis.events import WANTED, Access, Acquire, AnyEvent, FileLock, Release
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.order import Order
from agentsan.analysis.scratch_files import is_scratch
from agentsan.model.resources import CWD


class History:
    def __init__(self, events: Sequence[AnyEvent], lineage: Lineage) -> None:
        self.lineage = lineage
        of_type: dict[type, list[Any]] = defaultdict(list)
        for event in events:
            of_type[type(event)].append(event)
        self.accesses: list[Access] = sorted(of_type[Access], key=arenas.by_id)
        self.by_resource = by_resource = _by_resource(self.accesses)
        lock_files.apply(of_type[FileLock], by_resource, lineage)
        for resource in [name for name, accesses in by_resource.items() if is_scratch(accesses)]:
            del by_resource[resource]
        relative = arenas.working_directory(self.accesses, by_resource)
        direct = by_resource.pop(CWD, [])
        self.arenas = arenas.arenas_of(by_resource)
        self.nested: list[Acquire] = sorted(lock_graph.on_cycles(of_type[Acquire]), key=arenas.by_id)

        sides = [side for arena in self.arenas for side in (arena.left, arena.right)]
        wanted = _want([*sides, relative, direct, self.nested])
        self.order = Order(events)
        shields.settle(wanted, {release.hold: release for release in of_type[Release]}, self.order)
        if direct:
            self.arenas.append(arenas.as_cwd_arena(relative, direct))


def _by_resource(accesses: Sequence[Access]) -> dict[str, list[Access]]:
    groups = defaultdict(list)
    for access in accesses:
        groups[access.resource].append(access)
    return dict(groups)


def _want(groups: Sequence[Sequence[Access | Acquire]]) -> list[Access | Acquire]:
    wanted = []
    for group in groups:
        for event in group:
            if event.chain != WANTED:
                event.chain = WANTED
                wanted.append(event)
    return wanted
