"""What git leaves alone in a session, and what cannot be told of its repositories without the disk."""

import re
from collections.abc import Iterable
from functools import cache

from agentsan.model import patterns, resources
from agentsan.model.events import Trait
from agentsan.shell.git import checkouts_made
from agentsan.shell.reading import Access, Reading

_WORKTREE = re.compile(r".*/\.(?:claude/)?worktrees/[^/]+")
_IN_DOUBT = "whether git, run in a subfolder, acts on the whole project; that folder is taken to be a repository"
_MOST_PARTS = 50


class Checkouts:
    def __init__(self, readings: Iterable[Reading], workspace: str) -> None:
        accesses = [one for reading in readings for one in reading.accesses]
        self._touched = {one.pattern for one in accesses if _is_use(one)}
        self._below = patterns.escape(workspace.rstrip("/")) + "/"
        named = (found[0] for one in accesses if (found := _WORKTREE.match(_path(one))))
        self._nested = {*map(patterns.escape, checkouts_made(accesses)), *named}
        self._parts = cache(self._parts_of)

    def settled(self, reading: Reading) -> Reading:
        doubts = [_IN_DOUBT] if any(map(self._is_in_doubt, reading.accesses)) else []
        accesses = [
            one._replace(pattern=part)
            for one in reading.accesses
            for part in (self._parts(one.pattern) if one.discards else [one.pattern])
        ]
        return Reading(accesses, reading.blind_spots + doubts)

    def _is_in_doubt(self, access: Access) -> bool:
        is_whole = access.discards and _path(access) == patterns.escape(access.checkout)
        if not is_whole and not access.pattern.startswith(resources.GIT):
            return False
        top = _path(access) if is_whole else resources.parent(_path(access))
        return top.startswith(self._below) and top not in self._nested

    def _parts_of(self, tree: str) -> list[str]:
        """A span cannot leave a nested checkout out, so it names what the session uses beside that."""
        nested = {one for path in self._nested if (one := resources.FILE + path).startswith(f"{tree}/")}
        used = {above for one in self._touched for above in (one, *resources.ancestors(one))} if nested else set()
        way = {above for one in nested & used for above in resources.ancestors(one) if len(above) >= len(tree)}
        parts = sorted(one for one in used - way - nested if resources.parent(one) in way)
        is_used_whole = not self._touched.isdisjoint(way) and not parts
        return parts if way and len(parts) <= _MOST_PARTS and not is_used_whole else [tree]


def _is_use(access: Access) -> bool:
    return resources.is_file(access.pattern) and not access.checkout and not access.traits & Trait.LISTING


def _path(access: Access) -> str:
    """A `git:` resource has no slash before its path."""
    return "/" + access.pattern.partition(":")[2].lstrip("/")
