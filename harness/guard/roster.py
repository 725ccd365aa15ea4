"""Which agents are live, and which launch each came from.

A client may announce a launch and the start of an agent without saying which belongs to which. Until that is
known they are two entries: a launch with no agent id, and an agent with no launch id.
"""

import sqlite3
from typing import NamedTuple

#: A launch that the user refuses is never heard of again, so one that starts no agent lapses after this long.
LAUNCH_SECONDS = 120.0


class Agent(NamedTuple):
    key: int
    session: str
    agent_id: str | None  # Empty for the main agent.
    launch_id: str | None
    parent: int | None
    name: str
    type: str
    born: float
    since: float  # When it last started or resumed.
    heard: float
    stopped: int

    @property
    def is_main(self) -> bool:
        return self.agent_id == ""

    @property
    def lacks_launch(self) -> bool:
        return self.launch_id is None and not self.is_main

    @property
    def label(self) -> str:
        return "the main agent" if self.is_main else f"agent `{self.name or self.agent_id}`"


class Roster:
    def __init__(self, database: sqlite3.Connection, session: str, now: float, expire: float) -> None:
        self._database, self._session, self._now, self._expire = database, session, now, expire

    def _where(self, condition: str, *values: object) -> list[Agent]:
        return [Agent(*row) for row in self._database.execute(f"SELECT * FROM agents WHERE {condition}", values)]

    def _set(self, key: int, **values: object) -> None:
        columns = ", ".join(f"{column} = ?" for column in values)
        self._database.execute(f"UPDATE agents SET {columns} WHERE key = ?", (*values.values(), key))

    def _add(self, agent_id: str | None, launch_id: str | None, parent: int | None, name: str, type: str) -> Agent:
        values = self._session, agent_id, launch_id, parent, name, type, self._now, self._now, self._now
        added = self._database.execute("INSERT INTO agents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)", values)
        return self.by_key(added.lastrowid or 0)

    def by_key(self, key: int) -> Agent:
        return self._where("key = ?", key)[0]

    def by_id(self, agent_id: str) -> Agent | None:
        return next(iter(self._where("session = ? AND agent_id = ?", self._session, agent_id)), None)

    def main(self) -> Agent:
        return self.by_id("") or self._add("", None, None, "", "")

    def by_launch(self, launch_id: str) -> Agent | None:
        return next(iter(self._where("session = ? AND launch_id = ?", self._session, launch_id)), None)

    def line(self, agent: Agent) -> list[Agent]:
        """The agent, the one that launched it, and so on up to the main agent."""
        line = [agent]
        while (parent := line[-1].parent) is not None and all(one.key != parent for one in line):
            line.append(self.by_key(parent))
        return line

    def live(self) -> list[Agent]:
        """In every session that shares the store."""
        agents = self._where("stopped = 0 AND heard > ?", self._now - self._expire)
        return [
            one
            for one in agents
            if one.agent_id is not None
            or one.heard > self._now - LAUNCH_SECONDS
            or any(_may_be(other, one) for other in agents)
        ]

    def launches(self) -> int:
        query = "SELECT count(launch_id) FROM agents WHERE session = ?"
        return int(self._database.execute(query, (self._session,)).fetchone()[0])

    def hear(self, agent_id: str, type: str, *, working: bool) -> Agent:
        """Notes a sign of life. Only new work brings back an agent that has stopped: other events may be late."""
        if (agent := self.by_id(agent_id)) is None:
            self._add(agent_id, None, self.main().key if agent_id else None, "", type)
            self._match_by_elimination()
            return self.hear(agent_id, type, working=working)
        if agent.stopped and working:
            self._set(agent.key, stopped=0, since=self._now)
        if working or not agent.stopped:
            waiting = [one for one in self.live() if _may_be(agent, one)] if agent.lacks_launch else []
            for one in (*self.line(agent), *waiting):
                self._set(one.key, heard=self._now)
        return self.by_key(agent.key)

    def launch(self, launch_id: str, parent: Agent, name: str, type: str) -> Agent:
        return self._add(None, launch_id, parent.key, name, type)

    def match(self, launch: Agent, agent_id: str) -> Agent:
        """Makes one entry of two. It keeps the agent's key, and the launch's claims move to it."""
        if launch.agent_id == agent_id:
            return launch
        agent = self.by_id(agent_id) or self._add(agent_id, None, launch.parent, "", launch.type)
        self._database.execute(
            "UPDATE OR REPLACE claims SET agent = ? WHERE agent = ? AND named", (agent.key, launch.key)
        )
        if launch.agent_id is None:
            self._database.execute("DELETE FROM agents WHERE key = ?", (launch.key,))
        else:  # The match by elimination was wrong.
            self._set(launch.key, launch_id=None, name="")
        self._set(agent.key, launch_id=launch.launch_id, parent=launch.parent, name=launch.name)
        self._match_by_elimination()
        return self.by_key(agent.key)

    def stop(self, agent: Agent) -> Agent:
        self._set(agent.key, stopped=1, heard=agent.heard if agent.stopped else self._now)
        if agent.is_main:  # Its turn is over, so a launch that has started nothing was refused.
            agents = self.live()
            for launch in agents:
                if launch.agent_id is None and launch.parent == agent.key:
                    self._set(launch.key, stopped=not any(_may_be(one, launch) for one in agents))
        elif agent.lacks_launch:
            self._end_spent_launches()
        return self.by_key(agent.key)

    def end_session(self) -> None:
        self._database.execute("UPDATE agents SET stopped = 1 WHERE session = ?", (self._session,))

    def launches_of_last(self, agent: Agent) -> list[Agent]:
        """If every other unmatched agent has ended, each unmatched launch is this agent's own or is over."""
        launches, agents = self._unmatched()
        possible = [launch for launch in launches if _may_be(agent, launch)]
        others = [one for one in agents if one.key != agent.key and any(_may_be(one, launch) for launch in possible)]
        return possible if len(others) + 1 >= len(possible) and all(one.stopped for one in others) else []

    def _unmatched(self) -> tuple[list[Agent], list[Agent]]:
        launches = [one for one in self.live() if one.agent_id is None and one.session == self._session]
        agents = self._where("session = ? AND launch_id IS NULL AND agent_id != ''", self._session) if launches else []
        return launches, [agent for agent in agents if any(_may_be(agent, launch) for launch in launches)]

    def _match_by_elimination(self) -> None:
        launches, agents = self._unmatched()
        for agent in agents:
            possible = [launch for launch in launches if _may_be(agent, launch)]
            if len(possible) == 1 and [one for one in agents if _may_be(one, possible[0])] == [agent]:
                self.match(possible[0], agent.agent_id or "")
                return

    def _end_spent_launches(self) -> None:
        """If as many agents have come and gone as there were launches, it no longer matters which was which."""
        launches, agents = self._unmatched()
        started = [launch for launch in launches if any(_may_be(agent, launch) for agent in agents)]
        if len(agents) >= len(started) and all(agent.stopped for agent in agents):
            for launch in started:
                self._set(launch.key, stopped=1)


def _may_be(agent: Agent, launch: Agent) -> bool:
    alike = agent.type == launch.type or not agent.type or not launch.type
    unmatched = agent.lacks_launch and launch.agent_id is None
    return unmatched and alike and agent.session == launch.session and agent.key > launch.key
