"""Scopes and batches as OpenTelemetry spans. The program's provider, sampler and limits play no part."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from agentsan.instrument.scopes import Scope
from agentsan.model import attributes, otlp
from agentsan.model.events import ScopeKind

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
    file, line, function = scope.site[:3]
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
    name = f"{operation} {scope.name}".rstrip() if operation else scope.name
    return Span(name, scope.trace_id, scope.span_id, scope.parent_span_id, scope.start, scope.end, values)


def encode(spans: Iterable[Span]) -> bytes:
    encoded = (
        otlp.span(name, trace_id=trace, span_id=span, parent_id=parent, start=start, end=end, values=values)
        for name, trace, span, parent, start, end, values in spans
    )
    return otlp.line(encoded, RESOURCE)
