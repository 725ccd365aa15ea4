"""`OTEL_EXPORTER_OTLP_*`: what a real receiver gets is enough to analyse."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import grpc
import pytest
from model_server import serving
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

PROGRAM = "import agentsan\nwith agentsan.run('r'), agentsan.branch('b'): together(write, write)"


def http_receiver(received):
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *args):
            pass

    return serving(Receiver)


@contextmanager
def grpc_receiver(received):
    class Receiver(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            received.append(request.SerializeToString())
            return trace_service_pb2.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Receiver(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"http://127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


@pytest.mark.parametrize(("protocol", "receiver"), [("http/protobuf", http_receiver), ("grpc", grpc_receiver)])
def test_a_trip_through_a_receiver_loses_nothing(workspace, protocol, receiver):
    received = []
    with receiver(received) as endpoint:
        workspace.environment |= {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}
        local = workspace.run(PROGRAM)
    (workspace.path / "trace.pb").write_bytes(b"".join(received))
    remote = workspace.report("analyze", "trace.pb")
    assert (local.summary, local.stderr) == (["race f"], "")
    assert remote.run == local.run
    assert b"invoke_agent b" in b"".join(received)


def test_a_collector_that_never_answers_changes_nothing(workspace):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        workspace.environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{silent.getsockname()[1]}"
        result = workspace.run(PROGRAM + "\nprint('done')")
    assert (result.summary, result.stdout, result.report["exit_status"]) == (["race f"], "done\n", 0)
