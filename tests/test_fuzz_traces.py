"""Spoilt traces and transcripts, from their bytes to a report in every format."""

import argparse
import copy
import gzip
import json
from pathlib import Path

import pytest
from foreign_spans import ROOT, span, tool
from fuzzing import spoilt, spoilt_bytes, survives
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from test_foreign_traces import CONVENTIONS
from test_transcripts import session

from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces import files, transcripts
from agentsan.cli import rendering
from agentsan.config.settings import Settings
from agentsan.model import attributes, otlp

FORMATS = Path(__file__).with_name("formats")
OURS = [FORMATS / "trace-1.otlp.jsonl", *FORMATS.glob("store-3/traces/2*")]
FOREIGN = [
    ROOT,
    *(span(10 + n, 1, n, 50, **values) for n, values in enumerate(one for row in CONVENTIONS.values() for one in row)),
    tool(2, 1, 0, 9, "bash", command="rm -r notes.md; ls *"),
    span(3, 2, 0, 9, db__system="sqlite", db__statement="update t set a = 1 where id = $1", db__query__parameter__0=7),
    span(4, 1, 0, 9, http__method="DELETE", http__url="https://shop.example/a?b=c", http__status_code=200),
    span(5, 1, 0, 9, agentsan__writes=["a/**"], agentsan__locks="l", agentsan__budget__tokens=1, agentsan__spend__cost=2),
]  # fmt: skip


def report_on(chance, read):
    """An audit analyses the trace again, so only one input in three gets one."""
    report = analyse([read()])
    skipped = chance.sample(rendering.AUDITS, chance.choice((1, 2, 2)))
    for form in (one for one in rendering.FORMATS if report.runs and one not in skipped):
        traces = ([read()], Settings()) if form in rendering.AUDITS else None
        text = rendering.renderer(report, argparse.Namespace(format=form, baseline=None), traces)(False)
        assert "\x1b" not in text
        if form in ("json", "sarif"):
            json.loads(text, parse_constant=pytest.fail)


def report_on_bytes(chance, data):
    report_on(chance, lambda: files.parse("trace", data))


def as_protobuf(line):
    return ParseDict(json.loads(line), ExportTraceServiceRequest()).SerializeToString()


@pytest.mark.parametrize("encode", [bytes, as_protobuf, lambda line: gzip.compress(line, mtime=0)], ids=["json", "protobuf", "gzip"])  # fmt: skip
def test_spoilt_bytes(encode):
    data = encode(otlp.line(FOREIGN, {}))
    survives(lambda chance: report_on_bytes(chance, spoilt_bytes(chance, data)), 100)


def test_spoilt_spans():
    document = json.loads(otlp.line(FOREIGN, {}))
    survives(lambda chance: report_on_bytes(chance, json.dumps(spoilt(chance, document)).encode()), 100)


def test_spoilt_attributes():
    trace = files.parse("trace", otlp.line(FOREIGN, {}))
    survives(lambda chance: report_on_spans(chance, with_spoilt_attributes(chance, trace.spans)), 60)


def with_spoilt_attributes(chance, spans):
    spans = copy.deepcopy(spans)
    for one in chance.sample(spans, 2):
        one.values = spoilt(chance, one.values)
    return spans


def report_on_spans(chance, spans):
    written = [
        otlp.span(one.name, trace_id=1, span_id=int(one.id, 16), parent_id=int(one.parent_id or "0", 16), start=one.start, end=one.end, values=one.values)
        for one in spans
    ]  # fmt: skip
    report_on_bytes(chance, otlp.line(written, {}))


@pytest.fixture(params=OURS, ids=["one-process", "family"])
def our_spans(request):
    return [one for file in files.read_paths([str(request.param)]) for one in file.spans]


def test_spoilt_labels(our_spans):
    survives(lambda chance: report_on_spans(chance, with_spoilt_attributes(chance, our_spans)), 25)


def test_spoilt_events(our_spans):
    def attempt(chance):
        spans = copy.deepcopy(our_spans)
        batches = [one.values for one in spans if one.name == attributes.BATCH_SPAN]
        (batch,) = chance.choices(batches, [len(one[attributes.BATCH_EVENTS]) for one in batches])
        key = attributes.BATCH_EVENTS if chance.random() < 0.9 else attributes.BATCH_SITES
        batch[key] = otlp.compact(spoilt(chance, json.loads(batch[key])))
        report_on_spans(chance, spans)

    survives(attempt, 60)


def test_spoilt_values_of_scopes_and_notes(our_spans):
    """Their types are not checked when a batch is decoded, and they are too few for chance to find."""

    def attempt(chance):
        spans = copy.deepcopy(our_spans)
        for batch in (one.values for one in spans if one.name == attributes.BATCH_SPAN):
            events = json.loads(batch[attributes.BATCH_EVENTS])
            for event in events:
                if isinstance(event[-1], dict) and chance.random() < 0.15:
                    event[-1] = spoilt(chance, event[-1])
            batch[attributes.BATCH_EVENTS] = otlp.compact(events)
        report_on_spans(chance, spans)

    survives(attempt, 25)


def test_spoilt_transcripts(tmp_path):
    main = session(tmp_path)
    originals = {path: path.read_bytes() for path in sorted(tmp_path.rglob("*.jsonl"))}

    def attempt(chance):
        path, data = chance.choice(list(originals.items()))
        records = spoilt(chance, [json.loads(line) for line in data.splitlines()])
        path.write_bytes(spoilt_bytes(chance, data) if chance.random() < 0.2 else "\n".join(map(json.dumps, records)).encode())  # fmt: skip
        try:
            transcripts.as_otlp(files.read_file(main).spans)
            report_on(chance, lambda: files.read_file(main))
        finally:
            path.write_bytes(data)

    survives(attempt, 80)
