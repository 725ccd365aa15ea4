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

_VALUE = r'":\s*("(?:[^"\\]|\\.)*"|-?\d{1,100})'
#: The recorder writes a workflow's memory, if it has one, straight after its id.
_WORKFLOW_IN_EVENTS = re.compile(
    rf'"{re.escape(attributes.WORKFLOW_ID)}{_VALUE}(?:,\s*"{re.escape(attributes.WORKFLOW_MEMORY)}{_VALUE})?'
)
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
    yield from _workflow_key(values.get(attributes.WORKFLOW_ID), values.get(attributes.WORKFLOW_MEMORY))
    if isinstance(events := values.get(attributes.BATCH_EVENTS), str):  # A run that was killed has no span.
        for texts in _WORKFLOW_IN_EVENTS.findall(events):
            yield from _workflow_key(*map(_literal, texts))


def _workflow_key(workflow: object, memory: object) -> Iterator[str]:
    """Every process may have a thread "1" in its memory. To join them all would make one group without end."""
    if workflow:
        yield _key("workflow", f"{workflow} in {memory}" if memory else workflow)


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
