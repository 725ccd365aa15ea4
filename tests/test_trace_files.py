"""The forms in which a trace comes, whole or damaged."""

import gzip
import json
import random

import pytest
from foreign_spans import ROOT, report_of, span, tool
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agentsan.analysis.traces import files
from agentsan.model import otlp
from agentsan.model.errors import UsageError

RACY = [
    ROOT,
    span(2, 1, 0, 500),
    tool(3, 2, 0, 100, "write", path="a"),
    tool(4, 2, 50, 150, "write", path="a"),
    tool(5, 1, 600, 700, "read", path="a"),
]
LINES = [otlp.line([one], {}) for one in RACY]
WHOLE = json.loads(otlp.line(RACY, {}))
FORMS = {
    "shuffled_and_repeated": b"".join(random.Random(0).sample(LINES * 2, 10)),
    "parent_missing": b"".join(LINES[:1] + LINES[2:]),
    "root_missing": b"".join(LINES[1:]),
    "gzip": gzip.compress(b"".join(LINES)),
    "indented": json.dumps(WHOLE, indent=2).encode(),
    "indented_twice": b"\n".join(json.dumps(json.loads(line), indent=2).encode() for line in LINES),
    "array": json.dumps([WHOLE]).encode(),
    "bom_and_crlf": b"\xef\xbb\xbf\r\n" + b"".join(LINES).replace(b"\n", b"\r\n"),
    "leading_blank_line": b"\n" + b"".join(LINES),
    "not_a_number": otlp.line([*RACY, span(9, 1, 0, 1, score=float("nan"))], {}),
    "utf_16": b"".join(LINES).decode().encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_finding(form):
    run = report_of(data=FORMS[form])
    assert ([one.rule for one in run.findings], run.usage.tool_calls, run.losses) == (["race"], 3, ())


def test_a_tools_arguments_may_be_in_an_event():
    content = {"key": "content", "value": {"stringValue": '{"path": "a"}'}}
    request = json.loads(otlp.line([span(n, 0, 0, 9, **{"gen_ai.tool.name": "write"}) for n in (1, 2)], {}))
    calls = request["resourceSpans"][0]["scopeSpans"][0]["spans"]
    for call in calls:
        call["events"] = [{"name": "gen_ai.choice"}, {"name": "gen_ai.tool.message", "attributes": [content]}]
        del call["traceId"], call["spanId"]  # Protobuf's own JSON spells them otherwise.
    binary = ParseDict(request, ExportTraceServiceRequest(), ignore_unknown_fields=True).SerializeToString()
    for data in (json.dumps(request).encode(), binary):
        assert [one.rule for one in report_of(data=data).findings] == ["race"]
    calls[0]["events"] = 7
    assert report_of(data=json.dumps(request).encode()).usage.tool_calls == 2


def test_one_damaged_line_does_not_lose_the_rest():
    assert [one.rule for one in report_of(data=b"".join([*LINES[:2], b'{"resourceSp\n', *LINES[2:]])).findings] == [
        "race"
    ]
    run = report_of(data=b"".join(LINES[:3]) + LINES[3][:50])
    assert run.verdict == "incomplete" and "line 4" in run.losses[0]


def test_damaged_gzip_keeps_what_came_before():
    data = bytearray(FORMS["gzip"])
    data[-6] ^= 1
    run = report_of(data=bytes(data))
    assert [one.rule for one in run.findings] == ["race"] and "damaged gzip" in run.losses[0]


def test_a_ruined_trace_in_a_folder_is_a_loss(workspace):
    workspace.write("traces/a.json", b"".join(LINES[:3]).decode())
    workspace.write("traces/b.json", LINES[3][:-20].decode())
    assert workspace.report("analyze", "traces").status == 67


@pytest.mark.parametrize(
    "data", [b" \n", b"{}", b"[1]", b'{"resourceSpans": []}', b"\x1f\x8bxx", b"\n\xff\xff", b"\0\0\0\1"]
)
def test_what_is_no_trace_gets_one_line_naming_the_file(data):
    with pytest.raises(UsageError, match=r"\Abad\.json: [^\n]+\Z"):
        files.parse("bad.json", data)


def test_standard_input_and_folders(workspace):
    workspace.write("traces/notes.json", "{}")
    for number, line in enumerate(LINES):
        workspace.write(f"traces/{number}/part.jsonl", line.decode())
    assert workspace.report("analyze", "traces").summary == ["race a"]
    assert workspace.report("analyze", "-", input=b"".join(LINES).decode()).summary == ["race a"]
