"""`agentsan serve`, as a sender sees it."""

import gzip
import json
import shutil
import signal
import socket
import sys

import psutil
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from programs import Workspace
from receivers import has_ended, request, run_of, serving, span, stored, until

from agentsan.cli import main

JSON, PROTOBUF = "application/json", "application/x-protobuf"
MIB = 2**20


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("serve").resolve())


@pytest.fixture(scope="module")
def receiver(place):
    with serving(place, "--max-request-mib", 4, "--max-requests", 2) as started:
        yield started


def run_named(place, receiver, name):
    receiver.settle()
    (run,) = [run for run in stored(str(place.store)) if run.name == name]
    return run


def as_protobuf(*spans):
    message = ExportTraceServiceRequest()
    scope = message.resource_spans.add().scope_spans.add()
    for fields in spans:
        scope.spans.add(**{"trace_id": b"t" * 16, "start_time_unix_nano": 1, "end_time_unix_nano": 2} | fields)
    return message.SerializeToString()


def nested(depth):
    value = {"stringValue": "x"}
    for _ in range(depth):
        value = {"arrayValue": {"values": [value]}}
    return [{"key": "deep", "value": value}]


@pytest.mark.parametrize(
    ("body", "kind", "answer"),
    [(b"{}", JSON, b"{}"), (b'{"resourceSpans":[],"new":1}', f"{JSON}; charset=utf-8", b"{}"), (b"", PROTOBUF, b"")],
)
def test_an_empty_request_is_answered_in_its_own_type(receiver, body, kind, answer):
    response = receiver.post(body, kind)
    assert (response.status, response.body, response.headers["Content-Type"]) == (200, answer, kind.partition(";")[0])


def test_a_run_may_come_in_any_of_the_forms_that_the_specification_allows(place, receiver):
    first, second, root = run_of(0xABC, name="forms")
    first |= {"traceId": first["traceId"].upper(), "startTimeUnixNano": int(first["startTimeUnixNano"]), "new": [1]}
    body = request([second, root])
    members = gzip.compress(body[:50]) + gzip.compress(body[50:])
    assert receiver.post(iter([request([first])[:9], request([first])[9:]])).status == 200  # Chunked.
    assert receiver.post(members, encoding="gzip").status == 200
    assert [one.rule for one in run_named(place, receiver, "forms").findings] == ["race"]


REFUSED = {
    "not json": (b"{", JSON, "identity", 400, "not an OTLP export request"),
    "an array": (b"[]", JSON, "identity", 400, "not an OTLP export request"),
    "snake case": (b'{"resource_spans":[{}]}', JSON, "identity", 400, "lowerCamelCase"),
    "very deep": (b'{"x":' + b"[" * 10**6, JSON, "identity", 400, "not an OTLP export request"),
    "not protobuf": (b"\x0a\x7f\x12", PROTOBUF, "identity", 400, "not valid protobuf"),
    "json as protobuf": (request(run_of(1)), PROTOBUF, "identity", 400, "not valid protobuf"),
    "not gzip": (b"{}", JSON, "gzip", 400, "not valid gzip"),
    "gzip cut off": (gzip.compress(b"{}")[:-3], JSON, "gzip", 400, "cut off"),
    "gzip bomb": (gzip.compress(bytes(64 * MIB), 1), PROTOBUF, "gzip", 413, "4,194,304 bytes after decompression"),
    "bomb in members": (gzip.compress(bytes(MIB)) * 50, JSON, "gzip", 413, "after decompression"),
    "endless members": (gzip.compress(b"") * 1000, JSON, "gzip", 413, "100 gzip members"),
    "many spans": (
        b"\x0a\x84\xb5\x18\x12\x80\xb5\x18" + b"\x12\x00" * 200_000,
        PROTOBUF,
        "identity",
        413,
        "100,000 spans",
    ),
    "many in json": (request([{}] * 100_001), JSON, "identity", 413, "100,000 spans"),
    "many objects": (b"{" * 3_000_001, JSON, "identity", 413, "JSON objects"),
    "text": (b"{}", "text/plain", "identity", 415, "Content-Type"),
    "brotli": (b"{}", JSON, "br", 415, "Content-Encoding"),
    "own parent": (request([span(2, 7, 7)]), JSON, "identity", 400, "is its own parent"),
    "no ids": (request([{"name": "x"}]), JSON, "identity", 400, "lacks a trace id"),
    "nested": (request([span(2, 7) | {"attributes": nested(33)}]), JSON, "identity", 400, "nested more than 32"),
    "huge number": (request([span(2, 7, n=10**30)]), JSON, "identity", 400, "beyond 64 bits"),
    "before 1970": (request([span(2, 7, start=-2e9)]), JSON, "identity", 400, "negative"),
    "long run id": (request([span(2, 7, agentsan_run_id="x" * 257)]), JSON, "identity", 400, "more than 256"),
    "wide": (request([span(2, 7, **{f"k{n}": 1 for n in range(10_001)})]), JSON, "identity", 400, "10,000 attributes"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_is_a_status_that_names_the_cause(receiver, case):
    body, kind, encoding, status, cause = REFUSED[case]
    response = receiver.post(body, kind, encoding)
    message = Status.FromString(response.body).message if kind == PROTOBUF else json.loads(response.body)["message"]
    assert response.status == status and cause in message


def test_a_body_that_is_too_long_is_refused_whether_or_not_it_says_so(receiver):
    assert receiver.ask("POST", "/v1/traces", None, {"Content-Type": JSON, "Content-Length": 5 * MIB}).status == 413
    assert receiver.post(iter([b" " * MIB] * 4 + [b"{}"])).status == 413


def test_other_addresses(receiver):
    assert receiver.ask("GET", "/healthz").status == 200
    assert (receiver.ask("GET", "/v1/traces").status, receiver.ask("POST", "/v1/logs").status) == (405, 404)


def test_a_rejected_span_is_a_partial_success_and_its_run_is_not_clean(place, receiver):
    body = as_protobuf({"span_id": b"1" * 8, "name": "partial"}, {"span_id": b"2" * 8, "parent_span_id": b"2" * 8})
    response = receiver.post(body, PROTOBUF)
    partial = ExportTraceServiceResponse.FromString(response.body).partial_success
    assert (response.status, partial.rejected_spans) == (200, 1) and "its own parent" in partial.error_message
    run = run_named(place, receiver, "partial")
    assert (run.verdict, run.losses) == ("incomplete", ("the receiver rejected a span that is its own parent",))


def test_spans_that_cannot_be_analysed_become_an_incomplete_run_and_hold_up_no_other(place, receiver):
    future = {"agentsan_format": 99, "agentsan_batch_number": 0, "agentsan_process_id": "1-a"}
    batch = span(5, 1, name="agentsan.events", agentsan_run_id="r", agentsan_run_name="future", **future)
    circle = [span(7, 1, 2, end=2, name="circle"), span(7, 2, 1)]
    receiver.send([batch, *run_of(6, name="beside"), *circle])
    run = run_named(place, receiver, "future")
    assert run.verdict == "incomplete" and "needs a newer agentsan" in run.losses[0]
    assert run_named(place, receiver, "beside").verdict == "findings"
    assert run_named(place, receiver, "circle").findings == ()


def test_overload_asks_for_a_retry_and_passes(receiver):
    slow = [receiver.connect() for _ in range(2)]
    for connection in slow:
        connection.request("POST", "/v1/traces", None, {"Content-Type": JSON, "Content-Length": 2})
    until(lambda: receiver.total("agentsan_receiver_in_flight") == 2)
    response = receiver.post(b"{}")
    assert (response.status, response.headers["Retry-After"]) == (429, "1")
    slow[0].send(b"{}")
    assert slow[0].getresponse().status == 200
    for connection in slow:
        connection.close()
    until(lambda: receiver.total("agentsan_receiver_in_flight") == 0)
    assert receiver.post(b"{}").status == 200


def test_a_recorded_program_gets_the_findings_that_run_gave(workspace, place, receiver):
    workspace.environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = receiver.url
    program = workspace.write(
        "inner.py",
        """
        import agentsan, sys, threading
        from pathlib import Path
        def write():
            with agentsan.branch("writer"): Path("f").write_text("x"); agentsan.spend(tokens=8)
        with agentsan.run("recorded-" + sys.argv[1], budget={"tokens": 10}):
            threads = [threading.Thread(target=write) for _ in range(2)]
            [one.start() for one in threads], [one.join() for one in threads]
        """,
    )
    local = workspace.report("run", "--", "sh", "-c", f"{sys.executable} {program} 1 && {sys.executable} {program} 2")
    assert local.summary == ["budget-amplification"] * 2 + ["race f"] * 2
    for run in local.report["runs"]:
        received = run_named(place, receiver, run["name"])
        assert (received.id, received.losses) == (run["id"], ())
        assert [one.fingerprint for one in received.findings] == [one["fingerprint"] for one in run["findings"]]
    assert len([run for run in stored(str(place.store)) if run.workspace == str(workspace.path)]) == 2


def test_an_effect_that_a_later_run_of_the_workflow_repeats_is_found(workspace, place, receiver):
    source = """
        import agentsan
        @agentsan.tool(effect="pay:{order}")
        def charge(order): pass
        charge(7)
    """
    names = {"first": "order-7", "other": "order-8", "again": "order-7"}
    for name, workflow in names.items():
        local = workspace.run(source, flags=["--name", name, "--workflow-id", workflow])
        for path in workspace.store.glob("traces/*/*.jsonl"):
            assert {receiver.post(line).status for line in path.read_bytes().splitlines()} == {200}
        shutil.rmtree(workspace.store)  # As on another machine, so that only the receiver can know.
        assert local.findings == []
        receiver.settle()
    first, other, again = (run_named(place, receiver, name) for name in names)
    assert (first.verdict, other.verdict) == ("clean", "clean")
    assert [(one.rule, one.details["earlier_run"]) for one in again.findings] == [("duplicate-effect", first.id)]
    assert receiver.total("agentsan_findings_total", rule="duplicate-effect") == 1


def test_what_the_tracer_saw_and_how_the_command_ended_arrive_too(workspace, place, receiver):
    workspace.environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = receiver.url
    source = "import subprocess; together(write, lambda: subprocess.run(['cp', 'app.py', 'f'])); sys.exit(3)"
    local = workspace.run(source, flags=["--name", "traced"])
    received = run_named(place, receiver, "traced")
    assert (local.summary, received.exit_status, received.losses) == (["race f"], 3, ())
    assert [one.fingerprint for one in received.findings] == [one["fingerprint"] for one in local.findings]


def test_off_loopback_it_demands_the_token_deletes_what_is_old_and_stops_cleanly(workspace):
    flags = ["--host", "0.0.0.0", "--token-file", workspace.write("token", "s3cret\n"), "--retention", "0.1s"]
    with serving(workspace, *flags) as receiver:
        for wrong in ({}, {"Authorization": "Bearer s3cre"}, {"Authorization": "Basic s3cret"}, {"Authorization": "é"}):
            receiver.headers = wrong
            refusal = receiver.post(request(run_of(1)))
            assert (refusal.status, refusal.headers["WWW-Authenticate"]) == (401, "Bearer")
            assert (receiver.ask("GET", "/metrics").status, receiver.ask("GET", "/healthz").status) == (401, 200)
        receiver.headers = {"Authorization": "bearer s3cret"}
        receiver.send(run_of(2))
        receiver.counts(1)
        until(lambda: not stored(str(workspace.store)))
        receiver.counts(1)
        children = psutil.Process(receiver.process.pid).children()
        receiver.process.send_signal(signal.SIGTERM)
        assert (receiver.process.wait(120), receiver.log) == (0, "")
    until(lambda: all(map(has_ended, children)))


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--host", "0.0.0.0"], "needs a token"),
        (["--token-file", "absent"], "No such file"),
        (["--token-file", "empty"], "one word"),
        (["--retention", "30"], "--retention 30: expected a number and a unit"),
        (["--quiet", "0s"], "more than 0"),
        (["--workers", "-1"], "0 or more"),
        (["--max-requests", "0"], "1 or more"),
        (["--port", "70000"], "65535"),
        (["--store", "empty"], "cannot be written"),
        (["--store", "sqlite://"], "in memory"),
        (["--scheduler", ""], "expected an address"),
    ],
)
def test_bad_usage_gets_one_line(workspace, capsys, monkeypatch, flags, complaint):
    monkeypatch.chdir(workspace.write("empty", "").parent)
    monkeypatch.delenv("AGENTSAN_TOKEN", raising=False)
    assert main(["serve", "--port", "0", *flags]) == 2
    error = capsys.readouterr().err
    assert complaint in error and error.count("\n") == 1


def test_a_busy_port_and_a_missing_extra_are_named(capsys, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert main(["serve", "--port", str(busy.getsockname()[1])]) == 2
    assert "choose another with --port" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main(["serve"]) == main(["analyze", "--scheduler", "tcp://127.0.0.1:1", "x"]) == 2
    error = capsys.readouterr().err
    assert "pip install '.[server]'" in error and "pip install '.[dask]'" in error
