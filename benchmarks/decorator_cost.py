"""What a decorated call costs, beside Logfire, Langfuse, OpenInference and a bare SDK span. `make bench` has them.

Each contender runs in a process of its own and exports over OTLP/HTTP to a receiver in this one. The figure is
the whole process's processor time, exporting threads included, for a long run less a short one.
"""

import os
import subprocess
import sys
import tempfile
import threading
import timeit
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FEW, MANY, REPEATS = 1_000, 11_000, 4
CONTENDERS = ("agentsan", "sdk", "logfire", "langfuse", "openinference")


def work(customer):
    return customer


def contend(name, calls):
    if name == "agentsan":
        import agentsan

        with agentsan.run("benchmark", analyze=False):
            repeat(agentsan.tool(work), calls)
    elif name == "logfire":
        import logfire

        logfire.configure(send_to_logfire=False, console=False, metrics=False)
        repeat(logfire.instrument()(work), calls)
        logfire.shutdown()
    elif name == "langfuse":
        import langfuse

        address = os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"].removesuffix("/v1/traces")
        client = langfuse.Langfuse(public_key="benchmark", secret_key="benchmark", base_url=address)
        repeat(langfuse.observe(as_type="tool")(work), calls)
        client.shutdown()
    else:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider, export

        provider = TracerProvider()
        provider.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter()))
        tracer = provider.get_tracer("benchmark")
        if name == "openinference":
            from openinference.instrumentation import OITracer, TraceConfig

            repeat(OITracer(tracer, TraceConfig()).tool(work), calls)
        else:
            repeat(tracer.start_as_current_span("work")(work), calls)
        provider.shutdown()


def repeat(function, calls):
    for number in range(calls):
        function(number)


class Receiver(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


def seconds(name, calls, environment):
    child = subprocess.Popen([sys.executable, __file__, name, str(calls)], env=environment)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    return usage.ru_utime + usage.ru_stime


def outside_a_run():
    import agentsan

    plain, decorated = (min(timeit.repeat(lambda f=f: f(1), number=100_000)) for f in (work, agentsan.tool(work)))
    return (decorated - plain) * 10


def main():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server, tempfile.TemporaryDirectory() as store:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = os.environ | {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"http://127.0.0.1:{server.server_port}/v1/traces",
            "OTEL_BSP_MAX_QUEUE_SIZE": str(MANY),  # So that nobody saves time by dropping spans.
            "AGENTSAN_STORE": store,
        }
        cost = {}
        trials = [(name, calls) for name in CONTENDERS for calls in (FEW, MANY)] * REPEATS  # In turn, to share noise.
        timed = [(trial, seconds(*trial, environment)) for trial in trials]
        for name in CONTENDERS:
            few, many = (min(time for trial, time in timed if trial == (name, calls)) for calls in (FEW, MANY))
            cost[name] = (many - few) / (MANY - FEW) * 1e6
    print("| Contender | µs a call | Ratio to Logfire |\n|---|---|---|")
    for name, micros in cost.items():
        print(f"| {name} | {micros:.0f} | {micros / cost['logfire']:.2f} |")
    print(f"| agentsan, outside a run | {(idle := outside_a_run()):.2f} | |")
    return 0 if cost["agentsan"] <= cost["logfire"] / 2 and idle < 1 else 1


if __name__ == "__main__":
    sys.exit(contend(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else main())
