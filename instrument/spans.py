"""Scopes as OpenTelemetry spans. The program's provider, sampler and limits play no part."""

from collections.abc import Iterable

from agentsan.instrument.scopes import Scope
from agentsan.model import attributes, otlp
from agentsan.model.events import ScopeKind
from agentsan.model.otlp import Span

#: The GenAI conventions' operation, and the attribute that holds the name.
_CONVENTIONS = {
    ScopeKind.RUN: ("invoke_workflow", attributes.RUN_NAME),
    ScopeKind.BRANCH: ("invoke_agent", attributes.AGENT_NAME),
    ScopeKind.AGENT: ("invoke_agent", attributes.AGENT_NAME),
    ScopeKind.TOOL: ("execute_tool", attributes.TOOL_NAME),
    ScopeKind.MODEL: ("chat", None),
}


def of_scope(scope: Scope, process: str) -> Span:
    operation, name_key = _CONVENTIONS.get(scope.kind, (None, None))
    values: dict[str, object] = {
        attributes.RUN_ID: scope.run.id,
        attributes.BRANCH_ID: f"{scope.branch_id:016x}",
        attributes.KIND: scope.kind.value,
        # It tells a reader that this process's batches say all that the span does, and more.
        attributes.PROCESS_ID: process if scope.run.probed else None,
        attributes.OPERATION: operation,
    }
    if not scope.run.probed and scope.site[0]:  # Otherwise the events have the site.
        values[attributes.CODE_FILE], values[attributes.CODE_LINE], values[attributes.CODE_FUNCTION] = scope.site[:3]
    if name_key:
        values[name_key] = scope.name
    values.update(scope.values)
    if scope.run.probed:
        values.pop(attributes.ARGUMENTS, None)  # Only our rules read it, and they have it from the events.
    name = f"{operation} {scope.name}".rstrip() if operation else scope.name
    return Span(name, scope.trace_id, scope.span_id, scope.parent_span_id, scope.start, scope.end, values)


def encode(spans: Iterable[Span]) -> bytes:
    return otlp.line(spans, otlp.OURS)
