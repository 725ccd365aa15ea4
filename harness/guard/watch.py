"""Takes one event: judges it, remembers it, and adds it to the run."""

import os
import sqlite3
import sys
import time
from typing import TYPE_CHECKING

from agentsan.harness.guard import state
from agentsan.harness.guard.background import Background
from agentsan.harness.guard.claims import Claims
from agentsan.harness.guard.events import Call, Event, Launch, Moment, Policy
from agentsan.harness.guard.journal import Journal
from agentsan.harness.guard.objections import Judge
from agentsan.harness.guard.roster import Agent, Roster
from agentsan.harness.guard.versions import Versions

if TYPE_CHECKING:
    from agentsan.harness.guard.prompts import Job

_KEPT_SECONDS = 7 * 24 * 3600


def observe(event: Event, policy: Policy, store: str, workspace: str) -> list[str]:
    """The objections to the event. Under `enforce`, a call that draws any is taken not to happen."""

    def decide(database: sqlite3.Connection) -> list[str]:
        now = time.time()  # Read under the lock, so that times follow the order of decisions.
        watch = _Watch(database, event, policy, os.path.realpath(workspace), now)
        objections = watch.take()
        try:
            watch.journal.write(store)
        except OSError as error:  # The decision matters more than its record.
            print(f"agentsan: this event is missing from the trace: {error}", file=sys.stderr)
        return objections

    return state.transact(store, decide)


class _Watch:
    def __init__(self, database: sqlite3.Connection, event: Event, policy: Policy, workspace: str, now: float) -> None:
        self._database, self._event, self._policy, self._workspace, self._now = database, event, policy, workspace, now
        self._roster = Roster(database, event.session, now, policy.expire)
        self._claims, self._versions = Claims(database, now), Versions(database, now)
        self._background = Background(database, now)
        if self._roster.by_id("") is None:
            state.forget(database, now - max(_KEPT_SECONDS, policy.expire))
        self.journal = Journal(workspace, event, self._roster.main(), now)

    def take(self) -> list[str]:
        event, roster, objections = self._event, self._roster, []
        working = event.moment in (Moment.BEFORE_CALL, Moment.AGENT_STARTED)
        caller = roster.hear(event.agent_id, "" if event.call else event.agent_type, working=working)
        if event.call and event.moment is Moment.BEFORE_CALL:
            objections = self._before(caller, event.call)
        elif event.call:
            self._after(caller, event.call, done=event.moment is Moment.AFTER_CALL)
        elif event.moment is Moment.AGENT_STOPPED:
            caller = roster.stop(caller)
        elif event.moment is Moment.SESSION_ENDED:
            roster.end_session()
        self.journal.agents(roster.line(roster.by_key(caller.key)))
        return objections

    def _before(self, caller: Agent, call: Call) -> list[str]:
        if call.launch and self._roster.by_launch(call.id):  # The hook is installed twice.
            return []
        if call.settles:
            self._background.end(caller)
        judge = Judge(self._roster, self._claims, self._versions, self._background, caller, self._workspace)
        job = self._job(call.launch) if call.launch else None
        objections = list(judge.of_launch(job, self._policy) if job else judge.of_call(call.reading.accesses))
        if objections:
            self.journal.objection(caller, objections, self._policy.enforce)
        if objections and self._policy.enforce:
            return objections
        self._database.execute("REPLACE INTO calls VALUES (?, ?, ?)", (self._event.session, call.id, self._now))
        self._claims.add(caller, call.reading.accesses)
        self._versions.begin(caller, call.reading.accesses)
        if call.launch and job:
            self._launch(caller, call.id, call.launch, job)
        return objections

    def _after(self, caller: Agent, call: Call, *, done: bool) -> None:
        key = self._event.session, call.id
        begun = self._database.execute("SELECT at FROM calls WHERE session = ? AND id = ?", key).fetchone()
        self._database.execute("DELETE FROM calls WHERE session = ? AND id = ?", key)
        self._versions.finish(caller, call.reading.accesses, done=done)
        if done:
            self._claims.add(caller, call.reading.accesses)
            self._background.add(caller, call.reading.accesses)
        else:
            call = call._replace(reading=call.reading._replace(accesses=[]))
        self.journal.call(caller, call, begun[0] if begun else self._now)
        if call.launch:
            self._launched(caller, call.id, call.launch, done=done)
        if done and call.stops and (stopped := self._roster.by_id(call.stops)):
            self.journal.agents(self._roster.line(self._roster.stop(stopped)))

    def _launched(self, caller: Agent, launch_id: str, launch: Launch, *, done: bool) -> None:
        agent = self._roster.by_launch(launch_id) or self._launch(caller, launch_id, launch, self._job(launch))
        if launch.agent_id:
            agent = self._roster.match(agent, launch.agent_id)
        if not done or not launch.background:
            agent = self._roster.stop(agent)
        self.journal.agents(self._roster.line(agent))

    def _launch(self, caller: Agent, launch_id: str, launch: Launch, job: "Job") -> Agent:
        agent = self._roster.launch(launch_id, caller, launch.name, self._event.agent_type)
        self._claims.add(agent, job.accesses, named=True)
        return agent

    def _job(self, launch: Launch) -> "Job":
        from agentsan.harness.guard import prompts  # Few events are launches.

        return prompts.job_of(launch, self._event.folder)
