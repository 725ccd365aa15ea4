"""Turns a Claude Code session into spans: a run, a branch for each subagent, and their model and tool calls."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentsan.analysis.traces import shell_calls
from agentsan.analysis.traces.spans import Span
from agentsan.analysis.traces.transcripts_checkouts import Checkouts
from agentsan.analysis.traces.transcripts_records import Record, Transcript, as_object
from agentsan.model import attributes, otlp
from agentsan.model.events import ScopeKind
from agentsan.shell import claude_tools, span_values
from agentsan.shell.reading import Reading

_NAME = "claude-code"
_ROOT = "session"
_MOST_NAMED = 3
_MOST_DIGITS = 18  # Of a count of tokens. OTLP has room for no more.


@dataclass
class _Call:
    id: str
    tool: str
    arguments: dict[str, Any]
    record: Record
    asked: int  # When its message began. The calls of one message are all asked for before any result is known.
    answer: Record | None = None
    error: str | None = None

    @property
    def end(self) -> int:
        return (self.answer or self.record).time


def spans_of(transcript: Transcript) -> list[Span]:
    distinct = {(one.agent, one.id): one for one in transcript.records}  # A resumed session repeats earlier records.
    records = sorted(distinct.values(), key=lambda one: one.time)
    return list(_Session(transcript, records).spans()) if records else []


def as_otlp(spans: list[Span]) -> bytes:
    """A session in the form to keep: one file for all its agents, with no prompts, arguments or results."""
    return otlp.line(map(_exported, spans), {"service.name": _NAME})


def _exported(span: Span) -> otlp.Span:
    def number(name: str) -> int:
        return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8]) if name else 0

    values = {
        key: one for key, one in span.values.items() if key != attributes.TOOL_ARGUMENTS or one == span_values.NO_PATHS
    }
    ids = {"trace_id": number(span.trace_id), "span_id": number(span.id), "parent_id": number(span.parent_id)}
    failure = {attributes.ERROR_TYPE: "error"} if span.failed else {}
    return otlp.span(span.name, start=span.start, end=span.end, values=values | failure, **ids)


class _Session:
    def __init__(self, transcript: Transcript, records: list[Record]) -> None:
        self._records, self._sidecars, self._calls = records, transcript.sidecars, _calls_in(records)
        self._agents: dict[str, list[Record]] = defaultdict(list)
        for record in records:
            self._agents[record.agent].append(record)
        alone = [] if "" in self._agents else sorted(self._agents)[:_MOST_NAMED]  # Without the session's own file.
        self._id = "-".join([transcript.session or "transcript", *alone])
        # For each record, the id of the span that it falls in: the session's, or that of one stint of a subagent.
        self._holders = {(record.agent, record.id): _ROOT for record in self._agents.pop("", [])}
        self._launches = {agent: self._launch_of(agent) for agent in self._agents}
        self._stints = {agent: _stints(members) for agent, members in self._agents.items()}
        for agent, stints in self._stints.items():
            self._holders |= {(agent, one.id): _stint_id(agent, n) for n, stint in enumerate(stints) for one in stint}

    def spans(self) -> Iterator[Span]:
        first, last = self._records[0], self._records[-1]
        labels = {attributes.RUN_NAME: _NAME, attributes.RUN_ID: self._id, attributes.WORKSPACE: first.folder}
        yield Span(self._id, _ROOT, "", _NAME, first.time, last.time, {attributes.KIND: ScopeKind.RUN.value, **labels})
        for agent in self._agents:
            yield from self._agent_spans(agent)
        yield from self._model_spans()
        yield from self._tool_spans()

    def _holder(self, record: Record) -> str:
        return self._holders[record.agent, record.id]

    def _launch_of(self, agent: str) -> _Call | None:
        """Named by the sidecar, or by the call's result, or failing those known by its prompt."""
        launches = [call for call in self._calls.values() if call.tool in claude_tools.LAUNCHERS]
        first = self._agents[agent][0]
        found = [
            *(call for call in launches if call.id == self._sidecars.get(agent, {}).get("toolUseId")),
            *(call for call in launches if call.answer and call.answer.result.get("agentId") == agent),
            *(one for one in launches[::-1] if one.arguments.get("prompt") == first.text and one.asked <= first.time),
        ]
        return next((call for call in found if call.record.agent != agent), None)

    def _agent_spans(self, agent: str) -> Iterator[Span]:
        launch, sidecar = self._launches[agent], self._sidecars.get(agent, {})
        name = claude_tools.name_of_launch(launch.arguments if launch else sidecar) or f"agent {agent}"
        values = span_values.of_subagent(name)
        parent = self._holder(launch.record) if launch else _ROOT
        for number, stint in enumerate(self._stints[agent]):
            start = min(launch.asked, stint[0].time) if launch and not number else stint[0].time
            end = stint[-1].time + len(stint)  # Room for the nanoseconds that keep its calls apart.
            yield Span(self._id, _stint_id(agent, number), parent, name, start, end, dict(values))

    def _model_spans(self) -> Iterator[Span]:
        """Each block of a reply is a record that repeats the reply's usage, as far as it was known by then."""
        replies: dict[str, list[Record]] = defaultdict(list)
        for record in self._records:
            if record.from_model and record.message.get("model") != "<synthetic>":
                replies[_reply_id(record)].append(record)
        for reply, parts in replies.items():
            values = {attributes.KIND: ScopeKind.MODEL.value, attributes.RESPONSE_MODEL: parts[0].message.get("model")}
            times = parts[0].time, parts[-1].time
            yield Span(self._id, f"reply {reply}", self._holder(parts[0]), "chat", *times, values | _usage(parts))

    def _tool_spans(self) -> Iterator[Span]:
        """The client runs one agent's changes one at a time, so its calls are laid end to end."""
        free: dict[str, int] = defaultdict(int)
        readings = {call.id: self._reading(call) for call in self._calls.values()}
        checkouts = Checkouts(readings.values(), self._records[0].folder)
        for call in sorted(self._calls.values(), key=lambda one: one.end):
            parent = self._holder(call.record)
            start = max(call.record.time, free[call.record.agent])
            free[call.record.agent] = end = max(call.end, start + 1)
            for values in span_values.of_call(call.tool, checkouts.settled(readings[call.id])):
                if call.tool.startswith("mcp__"):  # The settings or its name may say what it touches.
                    values[attributes.TOOL_ARGUMENTS] = json.dumps(call.arguments)
                own = f"{parent} {call.id}"
                yield Span(self._id, own, parent, call.tool, start, end, values, failed=call.error is not None)
                parent = own

    def _reading(self, call: _Call) -> Reading:
        if call.error is not None and not call.error.startswith(claude_tools.RAN_AND_FAILED):
            return Reading([], [])
        if call.tool in claude_tools.LAUNCHERS and not self._was_read(call):
            return Reading([], ["a subagent whose transcript is missing"])
        arguments = shell_calls.with_own_numbers(call.arguments, call.id)
        reading = claude_tools.read_call(call.tool, arguments, call.record.folder, on_disk=False)
        moved = call.answer is not None and call.answer.result.get("backgroundTaskId")  # By a person, or a timeout.
        if reading.accesses and (moved or shell_calls.outlives_its_call(arguments)):
            reading.blind_spots.append(shell_calls.UNFINISHED)
        return reading

    def _was_read(self, launch: _Call) -> bool:
        resumed = launch.answer is not None and str(launch.answer.result.get("agentId")) in self._agents
        return resumed or any(launch is one for one in self._launches.values())


def _calls_in(records: list[Record]) -> dict[str, _Call]:
    calls: dict[str, _Call] = {}
    began: dict[str, int] = {}
    for record in records:
        for block in record.blocks("tool_use"):
            asked, call_id = began.setdefault(_reply_id(record), record.time), str(block.get("id"))
            calls.setdefault(
                call_id, _Call(call_id, str(block.get("name")), as_object(block.get("input")), record, asked)
            )
    for record in records:
        for block in record.blocks("tool_result"):
            if (call := calls.get(str(block.get("tool_use_id")))) is not None:
                call.answer, call.error = record, _error_in(block)
    return calls


def _error_in(result: dict[str, Any]) -> str | None:
    content = result.get("content")
    text = as_object(content[0]).get("text") if isinstance(content, list) and content else content
    return str(text) if result.get("is_error") else None


def _stints(records: list[Record]) -> list[list[Record]]:
    """An agent that has given its answer and is then spoken to again was resumed. In between it was not live."""
    stints = [records[:1]]
    for record in records[1:]:
        before = stints[-1][-1]
        if before.from_model and not before.blocks("tool_use") and not record.from_model and record.blocks("text"):
            stints.append([])
        stints[-1].append(record)
    return stints


def _stint_id(agent: str, number: int) -> str:
    return f"{agent} {number}"


def _reply_id(record: Record) -> str:
    return str(record.message.get("id") or record.id)


def _usage(parts: list[Record]) -> dict[str, int]:
    def most(key: str) -> int:
        counts = (str(as_object(part.message.get("usage")).get(key)).removesuffix(".0") for part in parts)
        return max((int(count) for count in counts if count.isdecimal() and len(count) <= _MOST_DIGITS), default=0)

    read, written = most("cache_read_input_tokens"), most("cache_creation_input_tokens")
    return {
        attributes.INPUT_TOKENS: most("input_tokens") + read + written,
        attributes.OUTPUT_TOKENS: most("output_tokens"),
        attributes.CACHE_READ_TOKENS: read,
        attributes.CACHE_WRITE_TOKENS: written,
    }
