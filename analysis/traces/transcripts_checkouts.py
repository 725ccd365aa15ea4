"""What a session's commands leave alone, and what cannot be told of its repositories without the disk."""

import re
from collections.abc import Iterable

from agentsan.model import patterns, resources
from agentsan.model.events import Mode, Trait
from agentsan.shell.reading import Access, Reading

_WORKTREE = re.compile(r".*?/\.?worktrees/[^/]+")
_IN_DOUBT = "whether git, run in a subfolder, acts on the whole project; that folder is taken to be a repository"


class Checkouts:
    def __init__(self, readings: Iterable[Reading], workspace: str) -> None:
        accesses = [one for reading in readings for one in reading.accesses]
        files = (one.pattern for one in accesses if resources.is_file(one.pattern) and not one.traits & Trait.LISTING)
        self._touched, self._below = sorted(set(files)), patterns.escape(workspace.rstrip("/")) + "/"
        made = (one.checkout for one in accesses if one.mode is Mode.APPEND and one.checkout)
        named = (_WORKTREE.match(_path(one), len(self._below) - 1) for one in accesses)
        self._nested = {*map(patterns.escape, made), *(one.string[: one.end()] for one in named if one)}

    def settled(self, reading: Reading) -> Reading:
        """A span has no way to leave something out, so such a delete becomes one of each other path that is used."""
        doubts = [_IN_DOUBT] if any(map(self._is_in_doubt, reading.accesses)) else []
        accesses = [part for one in reading.accesses for part in self._parts(one)]
        return Reading(accesses, reading.blind_spots + doubts)

    def _is_in_doubt(self, access: Access) -> bool:
        is_whole = access.checkout and _path(access) == patterns.escape(access.checkout)
        if not is_whole and not access.pattern.startswith(resources.GIT):
            return False
        top = _path(access) if is_whole else resources.parent(_path(access))
        return top.startswith(self._below) and top not in self._nested

    def _parts(self, access: Access) -> list[Access]:
        if access.mode is not Mode.DELETE or not (access.spares or access.checkout):
            return [access]
        inner = (one for one in self._nested if access.checkout and one.startswith(f"{access.checkout}/"))
        spares = [*access.spares, *(resources.FILE + one for one in inner)]
        reached = [one for one in self._touched if patterns.covers(access.pattern, one)] if spares else []
        if not any(patterns.covers(spare, one) for spare in spares for one in reached):
            return [access]
        rest = (one for one in reached if not any(patterns.overlap(spare, one) for spare in spares))
        return [access._replace(pattern=one) for one in rest]


def _path(access: Access) -> str:
    """A `git:` resource has no slash before its path."""
    return "/" + access.pattern.partition(":")[2].lstrip("/")
