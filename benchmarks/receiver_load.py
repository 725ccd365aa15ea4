"""How many spans a second does one receiver take, does its memory stay flat, and what does a second worker add?

python benchmarks/receiver_load.py [--spans N] [--postgres]

Intake and analysis are timed apart: a receiver with no workers fills a store, and receivers with one worker and with
two then analyse a store each. Run it on an idle machine; the sender and PostgreSQL need processor time too.
"""

import argparse
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import postgres
from programs import Workspace
from receivers import EPOCH, SECOND, serving, until

from agentsan.server.workers import cores
from agentsan.store import index, tables

SPANS_A_RUN, RUNS_A_REQUEST, SENDERS = 20, 25, 3
TARGET, RUNS_A_DAY, PEAK = 20_000, 1_000_000, 3


def add_run(spans, number, dice):
    """A root, and below it model calls and tool calls, four at a time. One run in ten has a race."""
    trace, began = dice.randbytes(16), EPOCH + number * SECOND
    ids = [dice.randbytes(8) for _ in range(SPANS_A_RUN)]
    for at in reversed(range(SPANS_A_RUN)):
        values = {"agentsan.prompt.version": f"v{number % 3}", "agentsan.budget.tokens": 50_000}
        if at % 2:
            values = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.response.id": ids[at].hex()}
            values |= {"gen_ai.usage.input_tokens": dice.randrange(4000), "gen_ai.usage.output_tokens": 200}
        elif at:
            values = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "write_file"}
            values["gen_ai.tool.call.arguments"] = f'{{"path": "notes/{at if number % 10 else 0}.md"}}'
        start, end = (began + at // 4 * SECOND, began + (at // 4 + 1) * SECOND) if at else (began, began + 6 * SECOND)
        span = spans.add(trace_id=trace, span_id=ids[at], parent_span_id=ids[0] if at else b"", name="step")
        span.start_time_unix_nano, span.end_time_unix_nano = start, end
        for key, value in values.items():
            span.attributes.add(key=key, value={"int_value" if isinstance(value, int) else "string_value": value})


def requests(spans):
    dice = random.Random(0)
    for first in range(0, spans // SPANS_A_RUN, RUNS_A_REQUEST):
        message = ExportTraceServiceRequest()
        scope = message.resource_spans.add().scope_spans.add()
        for number in range(first, first + RUNS_A_REQUEST):
            add_run(scope.spans, number, dice)
        yield message.SerializeToString()


def cpu(process):
    return sum(process.cpu_times()[:2])


def fill(workspace, bodies):
    """Seconds on the clock and on the processor, and the receiver's memory after each quarter."""
    with serving(workspace, "--workers", 0) as receiver, ThreadPoolExecutor(SENDERS) as senders:
        process, memory = psutil.Process(receiver.process.pid), []
        receiver.ask("GET", "/healthz")
        began, used = time.perf_counter(), cpu(process)
        for done, reply in enumerate(senders.map(lambda body: receiver.post(body, "application/x-protobuf"), bodies)):
            assert reply.status == 200, reply.body
            if 4 * (done + 1) // len(bodies) > len(memory):
                memory.append(process.memory_info().rss / 1e6)
        return time.perf_counter() - began, cpu(process) - used, memory


def drain(workspace, workers, runs):
    """Runs a second, and a run's processor seconds in the receiver and in its workers, once all have started."""
    with serving(workspace, "--workers", workers) as receiver:
        process = psutil.Process(receiver.process.pid)

        def reading():
            time.sleep(0.2)
            done = receiver.total("agentsan_receiver_analyses_total")
            return done, time.perf_counter(), cpu(process), sum(map(cpu, process.children()))

        first = until(lambda: (now := reading())[0] and now, 3600)
        last = until(lambda: (now := reading())[0] >= runs and now, 3600)
        receiver.counts(runs)
        memory = process.memory_info().rss / 1e6
    done, seconds, own, theirs = (after - before for before, after in zip(first, last, strict=True))
    return done / seconds, own / done, theirs / done, memory


def bytes_stored(store):
    with index.opened(store) as database, database.engine.connect() as connection:
        if database.is_sqlite:
            return connection.exec_driver_sql("SELECT * FROM pragma_page_count, pragma_page_size").one()
        sizes = " + ".join(f"pg_total_relation_size('{name}')" for name in tables.metadata.tables)
        return connection.exec_driver_sql(f"SELECT {sizes}, 1").one()


def measure(workspace, workers, bodies):
    runs = len(bodies) * RUNS_A_REQUEST
    seconds, taking, memory = fill(workspace, bodies)
    spans = runs * SPANS_A_RUN
    print(f"Intake: {spans / seconds:,.0f} spans a second (aim: {TARGET:,}), {spans / taking:,.0f} a processor second")
    print(f"  MB after each quarter: {', '.join(f'{one:.0f}' for one in memory)} ({memory[-1] / memory[0]:.2f}x)")
    rate, filing, analysing, memory = drain(workspace, workers, runs)
    print(f"Analysis by {workers}: {rate:,.0f} runs a second; the receiver ends at {memory:.0f} MB")
    pages, size = bytes_stored(workspace.environment["AGENTSAN_STORE"])
    return rate, taking / runs + filing, analysing, pages * size / runs


def size_for(receiving, analysing, disk):
    print(f"\n{RUNS_A_DAY:,} runs a day, at a peak of {PEAK} times the mean:\n")
    print("| Spans a run | Spans a second | Receiver cores | Worker cores | GB a day |\n|---|---|---|---|---|")
    for spans in (SPANS_A_RUN, 100, 1000):
        scale, rate = spans / SPANS_A_RUN, PEAK * RUNS_A_DAY / 86400
        needs = f"{rate * scale * receiving:.2f} | {rate * scale * analysing:.2f}"
        print(f"| {spans:,} | {rate * spans:,.0f} | {needs} | {RUNS_A_DAY * scale * disk / 1e9:,.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=400_000)
    parser.add_argument("--postgres", action="store_true", help="start a PostgreSQL server, with fsync on")
    options = parser.parse_args()
    if options.spans < 40_000:
        parser.error("--spans: fewer than 40000 are analysed before the clock starts")
    bodies, results = list(requests(options.spans)), []
    print(f"{options.spans:,} spans on {'PostgreSQL' if options.postgres else 'SQLite'}, with {cores()} cores")
    with ExitStack() as stack:
        server = stack.enter_context(postgres.running(settings="")) if options.postgres else None
        for workers in (1, 2):
            workspace = Workspace(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            workspace.environment["AGENTSAN_STORE"] = server.new_store() if server else str(workspace.store)
            results.append(measure(workspace, workers, bodies))
    print(f"A second worker: {results[1][0] / results[0][0]:.2f}x")
    size_for(*results[0][1:])


if __name__ == "__main__":
    main()
