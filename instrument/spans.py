"""Scopes and batches as OpenTelemetry spans. The program's provider, sampler and limits play no part."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

from agentsan.instrument.scopes import Scope
from agentsan.instrument.sites import NOWHERE
from agentsan.model import attributes, otlp
from agentsan.model.events import ScopeKind

_LONGEST_REPEATED = 256
_IDS = (attributes.BRANCH_ID, attributes.ARGUMENTS)
RESOURCE = {"service.name": "agentsan"}

#: The GenAI conventions' operation, and the attribute that holds the name.
_CONVENTIONS = {
    ScopeKind.RUN: ("invoke_workflow", attributes.RUN_NAME),
    ScopeKind.BRANCH: ("invoke_agent", attributes.AGENT_NAME),
    ScopeKind.AGENT: ("invoke_agent", attributes.AGENT_NAME),
    ScopeKind.TOOL: ("execute_tool", attributes.TOOL_NAME),
    ScopeKind.MODEL: ("chat", None),
}


class Span(NamedTuple):
    """A finished span. The SDK's class costs more to build than all else that a decorated call does."""

    name: str
    trace_id: int
    span_id: int
    parent_id: int
    start: int
    end: int
    values: dict[str, Any]


def of_scope(scope: Scope, process: str) -> Span:
    operation, name_key = _CONVENTIONS.get(scope.kind, (None, None))
    file, line, function = NOWHERE[:3] if scope.run.probed else scope.site[:3]  # Otherwise the events have the site.
    values = {
        attributes.RUN_ID: scope.run.id,
        attributes.BRANCH_ID: f"{scope.branch_id:016x}",
        attributes.KIND: scope.kind.value,
        # It tells a reader that this process's batches say all that the span does, and more.
        attributes.PROCESS_ID: process if scope.run.probed else None,
        attributes.OPERATION: operation,
        **(
            {attributes.CODE_FILE: file, attributes.CODE_LINE: line, attributes.CODE_FUNCTION: function} if file else {}
        ),
        **({name_key: scope.name} if name_key else {}),
        **scope.values,
    }
    if scope.run.probed:
        values.pop(attributes.ARGUMENTS, None)  # Only our rules read it, and they have it from the events.
    name = f"{operation} {scope.name}".rstrip() if operation else scope.name
    return Span(name, scope.trace_id, scope.span_id, scope.parent_span_id, scope.start, scope.end, values)


def encode(spans: Iterable[Span]) -> bytes:
    """As `otlp.line` would, at a third of the cost: most attributes repeat, and are encoded once."""
    head, _, tail = otlp.line([], RESOURCE).rpartition(b"[]")
    return b"%s[%s]%s" % (head, ",".join(map(_as_json, spans)).encode(), tail)


def _as_json(span: Span) -> str:
    name, trace, own, parent, start, end, values = span
    pairs = ",".join([_as_pair(key, value) for key, value in values.items() if value is not None])
    status = ',"status":{"code":2}' if attributes.ERROR_TYPE in values else ""
    return (
        f'{{"traceId":"{trace:032x}","spanId":"{own:016x}","parentSpanId":"{f"{parent:016x}" if parent else ""}",'
        f'"name":{_repeated_name(name)},"kind":1,"startTimeUnixNano":"{start}","endTimeUnixNano":"{end}",'
        f'"attributes":[{pairs}]{status}}}'
    )


def _as_pair(key: str, value: object) -> str:
    if type(value) is not str or len(value) >= _LONGEST_REPEATED:
        return _pair(key, value)
    if key in _IDS and value.isalnum():  # New each time, and in no need of escaping.
        return f'{{"key":"{key}","value":{{"stringValue":"{value}"}}}}'
    return _repeated_pair(key, value)


def _pair(key: str, value: object) -> str:
    return otlp.compact(otlp.pairs({key: value})[0])


_repeated_pair = functools.lru_cache(maxsize=1024)(_pair)
_repeated_name = functools.lru_cache(maxsize=1024)(otlp.compact)
