"""When each agent last saw each file, and when each changed it."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice

from agentsan.harness.guard.roster import Agent
from agentsan.model import patterns, resources
from agentsan.model.events import Mode, Trait
from agentsan.shell.reading import Access

#: A write that was let through counts as made for this long. If the user refuses it, no event says so.
WRITE_SECONDS = 30.0
_MOST_PRIVATE = 200


class Versions:
    def __init__(self, database: sqlite3.Connection, now: float) -> None:
        self._database, self._now = database, now

    def _set(self, agent: Agent, path: str, **values: object) -> None:
        columns = ", ".join(f"{column} = ?" for column in values)
        self._database.execute("INSERT OR IGNORE INTO versions (path, agent) VALUES (?, ?)", (path, agent.key))
        self._database.execute(
            f"UPDATE versions SET {columns} WHERE path = ? AND agent = ?", (*values.values(), path, agent.key)
        )

    def begin(self, agent: Agent, accesses: list[Access]) -> None:
        for access in _on_files(accesses):
            if access.mode is Mode.READ:
                self._read(agent, access, accesses)
            elif access.mode is not Mode.DELETE:
                if self._is_new(access.pattern):
                    self._set(agent, access.pattern, created=1)
                self._set(agent, access.pattern, changing=self._now)

    def _is_new(self, path: str) -> bool:
        known = self._database.execute("SELECT 1 FROM versions WHERE path = ?", (path,)).fetchone()
        return not known and not os.path.lexists(patterns.unescape(path).removeprefix(resources.FILE))

    def new_files(self, accesses: list[Access]) -> set[str]:
        """Those that are not there yet, and that the call makes before it does anything else with them."""
        first = {one.pattern: one.mode for one in reversed(list(_on_files(accesses)))}
        return {path for path, mode in first.items() if mode in (Mode.WRITE, Mode.APPEND) and self._is_new(path)}

    def finish(self, agent: Agent, accesses: list[Access], *, done: bool) -> None:
        accesses = [one._replace(pattern=path) for one in accesses for path in self._known(one)]
        for access in _on_files(accesses):
            if access.mode is Mode.READ and done:
                self._read(agent, access, accesses)
            elif access.mode in (Mode.WRITE, Mode.APPEND):
                self._set(agent, access.pattern, changing=None, **({"changed": self._now} if done else {}))
                if done and access.traits & Trait.TRUNCATES:
                    self._set(agent, access.pattern, seen=self._now)

    def _known(self, access: Access) -> list[str]:
        """A glob stands for the files that match it and that some agent has touched."""
        pattern = access.pattern
        if access.mode is Mode.DELETE or access.traits & Trait.LISTING or not patterns.is_glob(pattern):
            return [pattern]
        query = "SELECT DISTINCT path FROM versions WHERE path GLOB ?"
        rows = self._database.execute(query, (pattern.replace("**/", "*").replace("[!", "[^"),))
        return [path for (path,) in rows if "**" in pattern or path.count("/") == pattern.count("/")]

    def _read(self, agent: Agent, read: Access, accesses: list[Access]) -> None:
        """An edit in place or a count of lines reads the file, but does not show it to the agent."""
        edits = Access(Mode.WRITE, read.pattern, background=read.background) in accesses
        self._set(agent, read.pattern, has_read=1, **({"seen": self._now} if read.shown and not edits else {}))

    def changer(self, agent: Agent, path: str) -> int | None:
        """The key of an agent that changed the file after this one saw it. Two blind writers lose no update."""
        row = self._database.execute(
            """SELECT theirs.agent FROM versions mine JOIN versions theirs USING (path)
            WHERE path = ? AND mine.agent = ? AND theirs.agent != mine.agent AND (mine.has_read OR theirs.has_read)
            AND (theirs.changed > mine.seen OR theirs.changing > max(mine.seen, ?))""",
            (path, agent.key, self._now - WRITE_SECONDS),
        ).fetchone()
        return row[0] if row else None

    def holds_only_own(self, agent: Agent, pattern: str, since: float) -> bool:
        """Whether each file of a folder or a glob is private to this agent, and was written after that time."""
        files = list(islice(_files_under(pattern), _MOST_PRIVATE + 1))
        query = "SELECT 1 FROM versions WHERE path = ? AND changed > ?"
        return 0 < len(files) <= _MOST_PRIVATE and all(
            self.is_private(agent, file) and self._database.execute(query, (file, since)).fetchone() for file in files
        )

    def is_private(self, agent: Agent, path: str) -> bool:
        """Whether this agent made the file, and no other has touched it."""
        rows = self._database.execute("SELECT agent, created FROM versions WHERE path = ?", (path,)).fetchall()
        return rows == [(agent.key, 1)]


def _files_under(pattern: str) -> Iterator[str]:
    """On disk. A search at any depth could take long, and gives none."""
    import glob

    for path in glob.iglob(pattern.removeprefix(resources.FILE)) if patterns.ANY_DEPTH not in pattern else ():
        below = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
        yield from (resources.FILE + patterns.escape(one) for one in (below if os.path.isdir(path) else [path]))


def _on_files(accesses: list[Access]) -> Iterable[Access]:
    whole = (one for one in accesses if resources.is_file(one.pattern) and not one.traits & Trait.LISTING)
    return (one for one in whole if not patterns.is_glob(one.pattern))
