"""The paths that each agent was launched to work on, or has touched."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from agentsan.harness.guard.roster import Agent
from agentsan.model import patterns, resources
from agentsan.model.events import Mode, Trait
from agentsan.shell.reading import Access, checkout_of


class Claim(NamedTuple):
    agent: Agent
    pattern: str
    wide: bool  # It reaches all that is below it.
    named: bool  # It comes from the prompt.
    at: float = 0.0  # When it was last made.


class Claims:
    def __init__(self, database: sqlite3.Connection, now: float) -> None:
        self._database, self._now = database, now

    def add(self, agent: Agent, accesses: Iterable[Access], *, named: bool = False) -> None:
        """To look through a folder, or to delete it, does not claim whatever is later put in it."""
        for access in accesses:
            if named or access.mode is not Mode.DELETE:
                wide = bool(access.traits & Trait.WIDE and not access.traits & Trait.LISTING)
                unsifted = patterns.ANY_DEPTH in access.pattern or access.pattern.endswith("/*")
                searched = access.traits & Trait.LISTING and unsifted
                stem = patterns.stem(access.pattern)
                self._database.execute(
                    "INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (agent, stem, pattern, named) "
                    "DO UPDATE SET wide = max(wide, excluded.wide), at = excluded.at",
                    (agent.key, stem, stem if searched else access.pattern, wide, named, self._now),
                )

    def harmed(self, agent: Agent, delete: Access) -> Claim | None:
        """One claim of this agent's that the delete would harm: by preference, one that it has touched."""
        found = (Claim(agent, *row) for row in self._near(agent, delete.pattern))
        return next((claim for claim in found if harms(delete, claim)), None)

    def _near(self, agent: Agent, pattern: str) -> Iterable[tuple[str, bool, bool, float]]:
        """Narrows thousands of claims down by index, and by a piece of text that any match must contain."""
        stem = patterns.stem(pattern).rstrip("/")
        above = [stem, *resources.ancestors(stem)]
        piece = "" if "[" in pattern else max(pattern[len(stem) :].replace("?", "*").split("*"), key=len).strip("/")
        select = "SELECT pattern, wide, named, at FROM claims WHERE agent = ? AND at >= ? AND "
        whose = agent.key, agent.since if agent.is_main else 0
        below = "stem > ? AND stem < ? AND (wide OR stem != pattern OR instr(pattern, ?))"
        yield from self._database.execute(select + below, (*whose, stem + "/", stem + "0", piece))
        marks = ", ".join("?" * len(above))
        yield from self._database.execute(f"{select} stem IN ({marks}) ORDER BY named", (*whose, *above))


def harms(delete: Access, claim: Claim) -> bool:
    if any(patterns.covers(spare, patterns.unescape(claim.pattern)) for spare in delete.spares):
        return False
    if claim.wide or patterns.is_glob(claim.pattern):
        hit = patterns.overlap(delete.pattern, claim.pattern)
    else:  # To empty a folder is as bad as to delete it.
        hit = patterns.covers(delete.pattern.removesuffix("/*"), patterns.unescape(claim.pattern))
    return hit and not (delete.checkout and _is_nested(claim.pattern, delete.checkout))


def _is_nested(pattern: str, top: str) -> bool:
    """Whether the path is in another checkout, such as a worktree, that lies inside this one."""
    own = checkout_of(patterns.unescape(patterns.stem(pattern)).removeprefix(resources.FILE))
    return own is not None and own.startswith(top + "/")
