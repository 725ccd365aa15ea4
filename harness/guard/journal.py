"""Writes what the guard sees as a trace in the store: a run for each session, and in it a span for each agent."""

import os
import time
import zlib
from itertools import pairwise

from agentsan.harness.guard import folders
from agentsan.harness.guard.events import Call, Event
from agentsan.harness.guard.roster import Agent
from agentsan.model import attributes, otlp
from agentsan.model.events import ScopeKind
from agentsan.shell import span_values

SESSION = "session.id"
OBJECTIONS = "agentsan.guard.objections"
DENIED = "agentsan.guard.denied"


class Journal:
    def __init__(self, workspace: str, event: Event, main: Agent, now: float) -> None:
        began = time.strftime("%Y%m%d-%H%M%S", time.gmtime(main.born))
        self._run_id = f"{began}-{_digest(event.session) >> 32:08x}"  # The store takes only names of this form.
        self._client, self._workspace, self._now = event.client, workspace, now
        self._spans: list[otlp.Span] = []

    def _add(self, name: str, id: int, parent: int, start: float, end: float, values: dict[str, object]) -> None:
        times = {"start": int(start * 1e9), "end": int(end * 1e9)}
        values = values | {attributes.RUN_ID: self._run_id}
        trace = _digest(self._run_id)
        self._spans.append(otlp.span(name, trace_id=trace, span_id=id, parent_id=parent, values=values, **times))

    def agents(self, line: list[Agent]) -> None:
        """Each is written again as it grows longer, since no event may mark its end. Readers keep the last."""
        for agent, parent in pairwise(line):
            name = agent.name or f"{agent.type or 'agent'} {agent.agent_id}"
            values = span_values.of_subagent(name)
            if agent.agent_id is not None:
                self._add(name, _span_of(agent), _span_of(parent), agent.since, agent.heard, values)
        main = line[-1]
        labels = {attributes.RUN_NAME: self._client, attributes.WORKSPACE: self._workspace, SESSION: main.session}
        self._add(
            self._client, _span_of(main), 0, main.born, self._now, {attributes.KIND: ScopeKind.RUN.value, **labels}
        )

    def call(self, agent: Agent, call: Call, start: float) -> None:
        parent = _span_of(agent)
        for values in span_values.of_call(call.tool, call.reading):
            own = _digest(f"{parent} {call.id or self._now}")
            self._add(call.tool, own, parent, start, self._now, values)
            parent = own

    def objection(self, agent: Agent, reasons: list[str], denied: bool) -> None:
        values: dict[str, object] = {OBJECTIONS: reasons, DENIED: denied}
        self._add("objection", _digest(f"{agent.key} {self._now}"), _span_of(agent), self._now, self._now, values)

    def write(self, store: str) -> None:
        folder = os.path.join(folders.made(store, folders.TRACES), self._run_id)
        os.makedirs(folder, exist_ok=True)
        with open(os.path.join(folder, "hook" + attributes.TRACE_SUFFIX), "ab", buffering=0) as file:
            file.write(otlp.line(self._spans, {"service.name": self._client}))


def _span_of(agent: Agent) -> int:
    """An agent that is resumed gets a new span: it overlaps nothing that ran while it was stopped."""
    return _digest("main" if agent.is_main else f"{agent.agent_id} {agent.since}")


def _digest(text: str) -> int:
    """64 bits, without hashlib, which takes milliseconds to load."""
    data = text.encode(errors="replace")
    return zlib.crc32(data) << 32 | zlib.crc32(data[::-1]) or 1
