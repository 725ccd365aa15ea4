"""Files that `flock` or `lockf` is called on: either a mere lock, or data that carries its own lock."""

from bisect import bisect_left
from collections.abc import Sequence

from agentsan.analysis.arenas import by_id
from agentsan.analysis.events import Access, FileLock
from agentsan.analysis.lineage import Lineage
from agentsan.model.events import Grip, Mode, Trait
from agentsan.model.resources import looks_like_lock

#: How far back to look for the opening that a lock belongs to, in accesses to that one file.
_LOOK_BACK = 1024


def apply(locks: Sequence[FileLock], by_resource: dict[str, list[Access]], lineage: Lineage) -> None:
    unread = set()
    for resource in {lock.lock for lock in locks} & by_resource.keys():
        if looks_like_lock(resource):
            del by_resource[resource]
        elif all(access.mode is not Mode.READ for access in by_resource[resource]):
            unread.add(resource)
    for lock in locks:
        if lock.lock in by_resource:
            _cover_opening(lock, by_resource[lock.lock], lineage, lock.lock in unread)


def _cover_opening(lock: FileLock, accesses: list[Access], lineage: Lineage, unread: bool) -> None:
    """A file has to be opened before it can be locked. That is harmless, unless it empties a file that is read."""
    start = lineage.starts.get(lock.strand)
    openers = {lock.strand, start.parent if start else 0}
    end = bisect_left(accesses, lock.id, key=by_id)
    for index in range(end - 1, max(end - _LOOK_BACK, 0) - 1, -1):
        access = accesses[index]
        if access.strand in openers and access.traits & Trait.OPENING:
            if unread or not access.traits & Trait.TRUNCATES:
                kept = tuple(held for held in access.grips if held[0] != lock.lock)
                access.grips = (*kept, (lock.lock, lock.hold or lock.id, lock.shared * Grip.SHARED))
            if access.mode is not Mode.WRITE or access.traits & Trait.TRUNCATES:
                return
