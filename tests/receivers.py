"""Starts real receivers and Dask clusters on loopback, and makes runs to send to them."""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import psutil
from programs import AGENTSAN
from prometheus_client.parser import text_string_to_metric_families

from agentsan.model import otlp
from agentsan.store import index, runs

EPOCH, SECOND = 1_750_000_000 * 10**9, 10**9


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def has_ended(child):
    try:
        return not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def span(trace, own, parent=0, start=0, end=1, name="work", **values):
    """In the names of attributes, `_` stands for a dot and `__` for itself."""
    named = {"_".join(part.replace("_", ".") for part in key.split("__")): value for key, value in values.items()}
    times = {"start": EPOCH + int(start * SECOND), "end": EPOCH + int(end * SECOND)}
    line = otlp.line([otlp.span(name, trace_id=trace, span_id=own, parent_id=parent, values=named, **times)], {})
    return json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]


def run_of(trace, *, racy=True, name="job", **labels):
    """Two writers and then their root, as an exporter would send them."""
    second = (0.2, 0.8) if racy else (0.6, 0.8)
    writers = [
        span(trace, 2, 1, 0.1, 0.5, "a", agentsan_writes="crm:1"),
        span(trace, 3, 1, *second, "b", agentsan_writes="crm:1"),
    ]
    return [*writers, span(trace, 1, name=name, **labels)]


def request(spans):
    """The spans are JSON objects, so that a test can spoil them."""
    return otlp.line([], {}).replace(b'"spans":[]', b'"spans":' + otlp.compact(list(spans)).encode())


def stored(store):
    with index.opened(store) as database:
        return runs.newest(database)


class Receiver:
    def __init__(self, process, url, log):
        self.process, self.url, self._log, self.headers = process, url, log, {}

    @property
    def log(self):
        return os.pread(self._log.fileno(), 2**24, 0).decode()  # To seek would move the receiver's place too.

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", urlsplit(self.url).port, timeout=120)

    def ask(self, method, path, body=None, headers=None):
        connection = self.connect()
        try:
            connection.request(method, path, body, self.headers | (headers or {}))
            response = connection.getresponse()
            response.body = response.read()
            return response
        finally:
            connection.close()

    def post(self, body, kind="application/json", encoding="identity"):
        return self.ask("POST", "/v1/traces", body, {"Content-Type": kind, "Content-Encoding": encoding})

    def send(self, spans):
        response = self.post(request(spans))
        assert (response.status, json.loads(response.body)) == (200, {})

    def samples(self):
        text = self.ask("GET", "/metrics").body.decode()
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def total(self, name, **labels):
        return sum(one.value for one in self.samples() if one.name == name and labels.items() <= one.labels.items())

    def settle(self):
        """Until all that was acknowledged is analysed."""
        until(lambda: any(one.name == "agentsan_backlog" and not one.value for one in self.samples()))

    def counts(self, runs):
        until(lambda: self.total("agentsan_runs_total") >= runs)
        assert self.total("agentsan_runs_total") == runs


@contextmanager
def process(command, workspace, **options):
    # uv installs no bytecode, and compiling SQLAlchemy or Dask afresh would be most of each process's time.
    environment = os.environ | workspace.environment | {"PYTHONDONTWRITEBYTECODE": ""}
    with subprocess.Popen(list(map(str, command)), cwd=workspace.path, env=environment, text=True, **options) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def serving(workspace, *flags):
    command = [*AGENTSAN, "serve", "--port", 0, "--quiet", "0.1s", "--workers", 1, *flags]
    with tempfile.TemporaryFile("a+") as log, process(command, workspace, stdout=subprocess.PIPE, stderr=log) as child:
        words = child.stdout.readline().split()
        receiver = Receiver(child, words[3] if words else None, log)
        assert words, receiver.log
        yield receiver
        assert "Traceback" not in receiver.log


@contextmanager
def scheduler(workspace):
    file = workspace.root / "scheduler.json"
    workspace.environment["DASK_DISTRIBUTED__LOGGING__DISTRIBUTED"] = "error"
    flags = ["--host", "127.0.0.1", "--port", 0, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with process([sys.executable, "-m", "distributed.cli.dask_scheduler", *flags, "--scheduler-file", file], workspace):
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        yield json.loads(file.read_text())["address"]


def worker(workspace, address, *flags):
    alone = [
        "--no-nanny",
        "--nthreads",
        1,
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *alone, *flags]
    return process([*command, "--local-directory", workspace.root], workspace)
