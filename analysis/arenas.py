"""Sorts accesses into arenas: the sets within which a conflict is possible at all."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cache
from itertools import chain
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from agentsan.analysis.events import Access
from agentsan.model import patterns, resources
from agentsan.model.events import Mode, Trait
from agentsan.model.resources import NOT_HIDDEN

by_id = attrgetter("id")
FAR = Trait.WIDE | Trait.GLOB | Trait.LISTING  # By these, an access reaches beyond its own resource.
_READ = Mode.READ  # Looking up a member is slow in Python 3.11.


class Reach(Enum):
    SAME = auto()  # Both sides are the accesses to one resource.
    BELOW = auto()  # Accesses to a whole tree, and accesses to what is in it.
    NAMES = auto()  # Listings of a folder, and whatever adds or removes a name in it.


class Arena(Struct, frozen=True, eq=False, gc=False):
    resource: str
    reach: Reach
    left: list[Access]
    right: list[Access]

    @property
    def accesses(self) -> list[Access]:
        return self.left if self.left is self.right else sorted(self.left + self.right, key=by_id)

    def without(self, unwanted: set[Access]) -> "Arena":
        left = [access for access in self.left if access not in unwanted]
        right = left if self.right is self.left else [access for access in self.right if access not in unwanted]
        return Arena(self.resource, self.reach, left, right)


def arenas_of(by_resource: dict[str, list[Access]], traits: int) -> list[Arena]:
    """`traits` has each of the `FAR` traits that some access has."""
    globs, listings = (_having(by_resource, trait) if traits & trait else {} for trait in (Trait.GLOB, Trait.LISTING))
    below = _below(by_resource) if traits & Trait.WIDE else ()
    reaching = chain(below, _globbed(by_resource, globs), _names(by_resource, listings))
    same = Reach.SAME
    return [
        *(Arena(name, same, some, some) for name, some in by_resource.items() if _contended(some)),
        *(arena for arena in reaching if arena.left and arena.right and _contended(arena.left + arena.right)),
    ]


def working_directory(accesses: Sequence[Access], by_resource: dict[str, list[Access]]) -> list[Access]:
    """The accesses that went through a relative path, if the working directory ever changed."""
    if not any(access.mode is Mode.WRITE for access in by_resource.get(resources.CWD, ())):
        return []
    return [access for access in accesses if access.traits & Trait.RELATIVE]


def as_cwd_arena(relative: list[Access], direct: list[Access]) -> Arena:
    reads = [replace(access, mode=Mode.READ, resource=resources.CWD, traits=0) for access in relative]
    everything = sorted(direct + reads, key=by_id)
    return Arena(resources.CWD, Reach.SAME, everything, everything)


def _contended(accesses: list[Access]) -> bool:
    """Whether several strands are there, and one of them changes something."""
    strand = accesses[-1].strand
    for access in accesses:
        if access.strand != strand:
            break
    else:
        return False
    for access in accesses:  # Most resources come through here, and `any` takes three times as long.
        if access.mode is not _READ:
            return True
    return False


def _below(by_resource: dict[str, list[Access]]) -> Iterator[Arena]:
    wide = cache(lambda folder: [access for access in by_resource[folder] if access.traits & Trait.WIDE])
    below: dict[str, list[Access]] = defaultdict(list)
    for resource, accesses in by_resource.items():
        for ancestor in resources.ancestors(resource) if "/" in resource else ():
            if ancestor in by_resource and (whole := wide(ancestor)) and not whole[0].traits & Trait.GLOB:
                below[ancestor] += accesses
    for resource, accesses in below.items():
        accesses.sort(key=by_id)
        yield Arena(resource, Reach.BELOW, [one for one in wide(resource) if one.pattern != NOT_HIDDEN], accesses)
        if choosy := [one for one in wide(resource) if one.pattern == NOT_HIDDEN]:
            yield Arena(resource, Reach.BELOW, choosy, _matching(accesses, NOT_HIDDEN))


def _globbed(by_resource: dict[str, list[Access]], globs: dict[str, list[Access]]) -> Iterator[Arena]:
    ordered = sorted(by_resource) if globs else []
    for glob, accesses in globs.items():
        others = (other for other in near(glob, ordered) if other != glob)
        reached = [one for other in others for one in by_resource[other] if _reaches(glob, one)]
        yield Arena(glob, Reach.BELOW, accesses, sorted(reached, key=by_id))


def near(pattern: str, ordered: list[str]) -> list[str]:
    """Of these sorted resources, those that begin as the pattern does."""
    stem = patterns.unescape(patterns.stem(pattern)) or pattern.partition(":")[0]
    return ordered[bisect_left(ordered, stem) : bisect_left(ordered, stem + "\U0010ffff")]


def _reaches(glob: str, access: Access) -> bool:
    if access.traits & Trait.GLOB:
        return patterns.overlap(glob, access.resource)
    if access.traits & Trait.WIDE:
        return patterns.overlap(glob, patterns.escape(access.resource))
    return patterns.covers(glob, access.resource)


def _names(by_resource: dict[str, list[Access]], listings: dict[str, list[Access]]) -> Iterator[Arena]:
    changes: dict[str, list[Access]] = defaultdict(list)
    for resource, accesses in by_resource.items() if listings else ():
        if (folder := resources.parent(resource)) in listings and not is_private(accesses):
            changes[folder] += [one for one in accesses if _changes_names(one)]
    for folder, accesses in changes.items():
        accesses.sort(key=by_id)
        by_pattern = defaultdict(list)
        for listing in listings[folder]:
            by_pattern[listing.pattern].append(listing)
        for pattern, alike in by_pattern.items():
            yield Arena(folder, Reach.NAMES, alike, _matching(accesses, pattern))


def _having(by_resource: dict[str, list[Access]], trait: int) -> dict[str, list[Access]]:
    found = defaultdict(list)
    for access in chain.from_iterable(by_resource.values()):
        if access.traits & trait:
            found[access.resource].append(access)
    return dict(found)


def _changes_names(access: Access) -> bool:
    return access.mode is Mode.DELETE or (access.mode is Mode.WRITE and bool(access.traits & Trait.CREATES))


def private_files(by_resource: dict[str, list[Access]]) -> set[str]:
    """With all that lies in a private folder."""
    private = {resource for resource, accesses in by_resource.items() if is_private(accesses)}
    return private | {resource for resource in by_resource if not private.isdisjoint(resources.ancestors(resource))}


def is_private(accesses: list[Access]) -> bool:
    """A temporary file: `tempfile` made it, or one strand both made it and removed it."""
    first, last = accesses[0], accesses[-1]
    if first.traits & Trait.TEMPORARY:
        return True
    came_and_went = bool(first.traits & Trait.CREATES) and last.mode is Mode.DELETE
    return came_and_went and all(access.strand == first.strand for access in accesses)


def _matching(accesses: list[Access], pattern: str) -> list[Access]:
    try:
        matches = re.compile(pattern).match
    except re.error:
        return accesses
    return [access for access in accesses if matches(resources.basename(access.resource))] if pattern else accesses
