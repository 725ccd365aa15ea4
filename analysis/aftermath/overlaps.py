"""For one access, the others that reach the same state."""

from bisect import bisect_right
from collections.abc import Iterator
from heapq import merge

from agentsan.analysis.arenas import by_id, near
from agentsan.analysis.events import Access
from agentsan.model import patterns, resources
from agentsan.model.events import Trait


class Overlaps:
    def __init__(self, touches: dict[str, list[Access]]) -> None:
        self._touches, self._names = touches, sorted(touches)
        wide = {name: [one for one in accesses if one.traits & Trait.WIDE] for name, accesses in touches.items()}
        self._wide = {name: accesses for name, accesses in wide.items() if accesses}
        self._globs = [name for name, accesses in self._wide.items() if accesses[0].traits & Trait.GLOB]
        self._found: dict[tuple[str, bool], list[Access]] = {}

    def of(self, access: Access) -> list[Access]:
        """Sorted by id, and with the access itself."""
        key = name, wide = access.resource, bool(access.traits & Trait.WIDE)
        if key not in self._found:
            pattern = name if name in self._globs else patterns.escape(name)
            groups = {above: self._wide[above] for above in resources.ancestors(name) if above in self._wide}
            groups |= {glob: self._wide[glob] for glob in self._globs if patterns.overlap(glob, pattern)}
            groups |= {other: self._touches[other] for other in (name, *(self._below(pattern) if wide else ()))}
            self._found[key] = list(merge(*groups.values(), key=by_id))
        return self._found[key]

    def between(self, access: Access, first: int, last: float = float("inf")) -> Iterator[Access]:
        """Those with ids after `first`, up to and with `last`."""
        found = self.of(access)
        return map(found.__getitem__, range(*(bisect_right(found, bound, key=by_id) for bound in (first, last))))

    def _below(self, pattern: str) -> list[str]:
        return [name for name in near(pattern, self._names) if patterns.covers(pattern, name)]
