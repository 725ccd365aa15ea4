"""Builds the spans of another producer, and analyses them."""

import json
import re

from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces import files
from agentsan.model import otlp


def span(number, parent, start, end, name="span", **values):
    values = {key.replace("__", "."): value for key, value in values.items()}
    start, end = (1_700_000_000 * 10**9 + time * 10**6 for time in (start, end))
    return otlp.span(name, trace_id=1, span_id=number, parent_id=parent, start=start, end=end, values=values)


def tool(number, parent, start, end, name, **arguments):
    values = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.arguments": json.dumps(arguments)}
    return span(number, parent, start, end, f"execute_tool {name}", **values)


ROOT = span(1, 0, 0, 1000, "workflow")


def report_of(*spans, config=None, data=None):
    (run,) = analyse([files.parse("trace", data or otlp.line([ROOT, *spans], {}))], config).runs
    return run


def found(*spans, config=None):
    return [f"{one.rule} {one.resource}" for one in report_of(*spans, config=config).findings]


def outcome(*spans):
    """The findings, and a `?` if there is a blind spot."""
    run = report_of(*spans)
    return [undigested(f"{one.rule} {one.resource}") for one in run.findings] + ["?"] * bool(run.blind_spots)


def undigested(text):
    return re.sub(r"(?<=[~=])[0-9a-f]{8}\b", "", text)
