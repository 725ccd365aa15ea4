"""A file that only ever exists inside one critical section at a time is private, whatever its name."""

from collections.abc import Sequence

from agentsan.analysis.events import Access
from agentsan.analysis.spells import guard
from agentsan.model.events import Mode


def scratch_files(by_resource: dict[str, list[Access]]) -> list[str]:
    delete = Mode.DELETE
    return [
        resource
        for resource, accesses in by_resource.items()
        if (last := accesses[-1]).mode is delete and len(accesses) > 1
        if (last.grips or last.step == accesses[-2].step) and is_scratch(accesses)
    ]


def is_scratch(accesses: Sequence[Access]) -> bool:
    """Whether each use goes from creation to removal, with one and the same lock or loop keeping them apart."""
    first: Access | None = None
    common: set[str | int] | None = None
    owners: dict[tuple[str | int, int], int] = {}
    for access in accesses:
        if first is None and access.mode is not Mode.WRITE:
            return False
        first = first or access
        sections = {(lock, hold) for lock, hold, _ in guard((first, access))}
        # Two children of one critical section are not kept apart by it.
        locks = {lock for lock, hold in sections if owners.setdefault((lock, hold), first.strand) == first.strand}
        common = locks if common is None else common & locks
        if not common:
            return False
        if access.mode is Mode.DELETE:
            first = None
    return True
