"""Which spans must be analysed together.

A span belongs to one bundle: its recorded process, or else its trace. Bundles are linked by a trace, a run or a
workflow that they have in common. This must join at least what the analyser does.
"""

import hashlib
import json
import re
from collections.abc import Iterator

from agentsan.analysis.traces.spans import Span
from agentsan.model import attributes
from agentsan.model.events import ScopeKind

_WORKFLOW_ID = "agentsan.workflow.id"
_WORKFLOW_IN_EVENTS = re.compile(rf'"{re.escape(_WORKFLOW_ID)}":\s*("(?:[^"\\]|\\.)*"|-?\d{{1,100}})')
_LONGEST_KEY = 64


def bundle_of(span: Span) -> str:
    process = span.values.get(attributes.PROCESS_ID)
    return _key("trace", span.trace_id) if process is None else _key("process", process)


def keys_of(span: Span) -> Iterator[str]:
    values = span.values
    if attributes.PROCESS_ID in values:
        yield _key("trace", span.trace_id)
    if attributes.RUN_ID in values:
        yield _key("run", values[attributes.RUN_ID])
    if _WORKFLOW_ID in values:
        yield _key("workflow", values[_WORKFLOW_ID])
    if isinstance(events := values.get(attributes.BATCH_EVENTS), str):  # A run that was killed has no span.
        yield from (_key("workflow", _literal(text)) for text in _WORKFLOW_IN_EVENTS.findall(events))


def _literal(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _key(kind: str, value: object) -> str:
    text = str(value)
    if len(text) > _LONGEST_KEY or not text.isprintable():
        text = hashlib.sha256(ascii(text).encode()).hexdigest()
    return f"{kind}:{text}"


def is_top(span: Span) -> bool:
    """Whatever is above it is no part of its run."""
    return not span.parent_id.strip("0") or span.values.get(attributes.KIND) == ScopeKind.RUN


def is_ending(span: Span) -> bool:
    if span.name == attributes.BATCH_SPAN:
        return span.values.get(attributes.BATCH_LAST) is True
    if span.name == attributes.COMMAND_SPAN:
        return attributes.EXIT_STATUS in span.values
    return is_top(span)
