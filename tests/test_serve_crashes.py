"""Nothing that was acknowledged is lost, and no run counts twice, whatever dies."""

import http.client
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from receivers import has_ended, request, run_of, scheduler, serving, stored, until, worker
from store_fixtures import in_a_folder, on_postgres

from agentsan.cli import main

#: Stops a worker in the middle of a job, until it is killed.
STALL = """
import pathlib, time
from agentsan.server import jobs
jobs._attempt = lambda *arguments: (pathlib.Path("stalled").touch(), time.sleep(3600))
"""
#: Kills any worker that meets one run.
POISON = """
import os, sys
if "--multiprocessing-fork" in sys.argv:
    from agentsan.server import jobs
    analyse = jobs._analyse
    jobs._analyse = lambda job, settings: os._exit(1) if f"trace:{2:032x}" in job[0] else analyse(job, settings)
"""


class Load:
    """Sends runs without pause. What is not acknowledged is sent again, as an exporter would."""

    def __init__(self, receiver):
        self.receiver, self.acknowledged, self.refusals = receiver, [], []
        self._stop, self._numbers, self._threads = threading.Event(), itertools.count(1), ThreadPoolExecutor(3)

    def __enter__(self):
        self._senders = [self._threads.submit(self._send) for _ in range(3)]
        return self

    def __exit__(self, error, *rest):
        self._failed = error is not None
        self._stop.set()
        for sender in self._senders:
            sender.result()

    def _send(self):
        while not self._stop.wait(0.1):
            number = next(self._numbers)
            for one in run_of(number):
                until(lambda one=one: self._accepts(one) or (self._stop.is_set() and self._failed))
            self.acknowledged.append(number)

    def _accepts(self, one):
        try:
            response = self.receiver.post(request([one]))
        except (OSError, http.client.HTTPException):
            return False
        if response.status != 200:
            self.refusals.append((response.status, response.headers["Retry-After"]))
        return response.status == 200

    def wait_for(self, more):
        goal = len(self.acknowledged) + more
        until(lambda: len(self.acknowledged) >= goal)

    def check(self, store):
        """A run's race shows only if both writers were kept, and its name only if its root was."""
        self.receiver.settle()
        found = {int(run.id, 16): (run.name, run.verdict) for run in stored(store)}
        assert found == dict.fromkeys(self.acknowledged, ("job", "findings"))
        self.receiver.counts(len(found))
        assert self.receiver.total("agentsan_findings_total", rule="race") == len(found)


def test_a_killed_receiver_or_database_loses_nothing_and_leaves_no_worker(workspace, store, request):
    with serving(workspace) as first, serving(workspace) as second:
        with Load(first) as load:
            until(lambda: first.total("agentsan_receiver_analyses_total"))
            if "://" in store:
                crash_database(request.getfixturevalue("postgres_server"), load)
            children = psutil.Process(first.process.pid).children()
            load.wait_for(5)
            first.process.kill()
            load.receiver = second
            load.wait_for(5)
        load.check(store)
    until(lambda: all(map(has_ended, children)))


def crash_database(server, load):
    receiver = load.receiver
    until(lambda: receiver.total("agentsan_runs_total"))
    server.crash()
    try:
        until(lambda: load.refusals)
        assert receiver.ask("GET", "/healthz").status == 503
        names = {one.name: one.value for one in receiver.samples()}
        assert names["agentsan_store_up"] == 0 and "agentsan_runs_total" not in names
    finally:
        server.start()
    load.wait_for(5)
    assert set(load.refusals) == {(503, "1")}
    assert "cannot be used" in receiver.log and "secret" not in receiver.log


@on_postgres
def test_a_run_split_over_two_receivers_is_as_if_sent_to_one(workspace, store, capsys, monkeypatch):
    monkeypatch.setattr("gc.disable", lambda: None)
    spans = [one for trace in range(1, 21) for one in run_of(trace, racy=trace % 2, name=f"job {trace}")]
    with serving(workspace) as first, serving(workspace) as second:
        for one, receiver in zip(reversed(spans), itertools.cycle([first, second])):
            receiver.send([one])
        first.settle()
        first.counts(20), second.counts(20)
    whole = workspace.report("analyze", workspace.write("all.json", request(spans).decode())).report["runs"]
    assert main(["runs", "--format", "json"]) == 0
    received = json.loads(capsys.readouterr().out)["runs"]
    assert sorted(received, key=lambda run: run["id"]) == whole


@pytest.fixture
def cluster(workspace):
    with scheduler(workspace) as address:
        yield address


@on_postgres
def test_a_killed_dask_worker_loses_nothing_and_analyze_can_use_the_cluster(workspace, store, cluster):
    stall = workspace.write("stall.py", STALL)
    with (
        worker(workspace, cluster, "--preload", stall) as doomed,
        serving(workspace, "--scheduler", cluster) as receiver,
    ):
        with Load(receiver) as load:
            until((workspace.path / "stalled").exists)
            doomed.kill()
            load.wait_for(5)
        with worker(workspace, cluster):
            load.check(store)
            trace = workspace.write("all.json", request(run_of(1) + run_of(2, racy=False)).decode())
            spread = workspace.report("analyze", "--scheduler", cluster, trace)
    assert (spread.status, spread.report) == (66, workspace.report("analyze", trace).report)
    assert "1/1" in spread.stderr


@in_a_folder
def test_a_run_that_kills_every_worker_is_reported_and_spares_the_others(workspace, store):
    workspace.environment["PYTHONPATH"] = str(workspace.write("site/sitecustomize.py", POISON).parent)
    with serving(workspace) as receiver:
        receiver.send(run_of(1) + run_of(2))
        receiver.settle()
    found = {int(run.id, 16): run for run in stored(store)}
    assert (found[1].verdict, found[2].verdict) == ("findings", "incomplete")
    assert "the worker died" in found[2].losses[0]
