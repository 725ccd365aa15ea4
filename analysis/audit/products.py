"""The files that a run's branches produced."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from agentsan.analysis.audit.branches import Branch, Map
from agentsan.analysis.events import Access
from agentsan.model import resources
from agentsan.model.events import Mode, Trait


@dataclass(frozen=True, slots=True)
class Product:
    path: str
    branches: list[Branch]  # The last of them wrote last.
    removed: bool


def products_of(found: Map) -> Iterator[Product]:
    """Leaves out what one branch made and removed again, which is its scratch."""
    writers: dict[str, list[tuple[Access, Branch]]] = defaultdict(list)
    removals: dict[str, tuple[int, Branch]] = {}
    every = ((access, branch) for branch in found.root.tree() for access in branch.accesses)
    for access, branch in sorted(every, key=lambda pair: pair[0].id):
        if resources.is_file(access.resource) and not access.traits & Trait.GLOB:
            if access.mode in (Mode.WRITE, Mode.APPEND):
                writers[access.resource].append((access, branch))
            elif access.mode is Mode.DELETE:
                removals[access.resource] = access.id, branch
    folders = {folder for resource in writers for folder in resources.ancestors(resource)}
    for resource in sorted(writers.keys() - folders):
        writes = writers[resource]
        branches = list(dict.fromkeys(branch for _, branch in reversed(writes)))[::-1]
        later = (removals[one] for one in (resource, *resources.ancestors(resource)) if one in removals)
        remover = next((branch for at, branch in later if at > writes[-1][0].id), None)
        if branches != [remover]:
            path = resources.shown(resource, found.part.timeline.lineage.workspace).removeprefix(resources.FILE)
            yield Product(path, branches, remover is not None)
