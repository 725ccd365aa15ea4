"""What shell commands that were left running may still be reading.

No event marks the end of such a command. So its hold is short, ends when its agent looks at it, and objects only once.
"""

import sqlite3
from collections.abc import Iterable

from agentsan.harness.guard.claims import Claim, harms
from agentsan.harness.guard.roster import Agent
from agentsan.model.events import Mode, Trait
from agentsan.shell.reading import Access

BACKGROUND_SECONDS = 120.0


class Background:
    def __init__(self, database: sqlite3.Connection, now: float) -> None:
        self._database, self._now = database, now

    def add(self, agent: Agent, accesses: Iterable[Access]) -> None:
        for access in accesses:
            source = access.mode is Mode.READ or (access.mode is Mode.DELETE and access.traits & Trait.MOVE)
            if access.background and source and not access.traits & Trait.LISTING:
                values = agent.key, access.pattern, bool(access.traits & Trait.WIDE), self._now
                self._database.execute("REPLACE INTO background VALUES (?, ?, ?, ?)", values)

    def end(self, agent: Agent) -> None:
        self._database.execute("DELETE FROM background WHERE agent = ?", (agent.key,))

    def harmed(self, agent: Agent, delete: Access) -> Claim | None:
        query = "SELECT pattern, wide FROM background WHERE agent = ? AND at > ?"
        rows = self._database.execute(query, (agent.key, self._now - BACKGROUND_SECONDS)).fetchall()
        return next((claim for row in rows if harms(delete, claim := Claim(agent, row[0], row[1], False))), None)
