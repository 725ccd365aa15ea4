"""Received spans and the totals behind the metrics, step by step, on both databases."""

import json
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest
from receivers import request, run_of, span
from store_fixtures import in_a_folder

from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces import files
from agentsan.cli import main
from agentsan.config.settings import Settings
from agentsan.dashboard import replay
from agentsan.server import intake, jobs, time_limits
from agentsan.server.analyst import file_all, results_of
from agentsan.server.metrics import StoreMetrics
from agentsan.store import approvals, counting, filing, groups, inbox, index, location, retention, runs, tables, tallies
from agentsan.store.database import connect
from agentsan.store.decisions import Decision, Problem, record_decision

QUIET, DAY = 10, 86400


class Desk:
    """A receiver without threads, whose clock the test moves."""

    def __init__(self, database):
        self.database, self.ahead = database, 0

    def send(self, spans):
        self.post(request(spans))

    def post(self, body):
        inbox.deliver(self.database, intake.read(body, intake.JSON).parcels, QUIET)

    def take(self):
        taken = groups.around(self.database, inbox.claim(self.database, 1000, 30), 2**30)
        outcomes = jobs.analyse_all([(group.contents, group.is_whole) for group in taken], Settings())
        return results_of(self.database, taken, outcomes, Settings(), QUIET)

    def after(self, seconds):
        self.ahead += seconds
        filing.file(self.database, self.take())
        return runs.newest(self.database)

    def samples(self):
        index.refresh(self.database)
        counting.count_due(self.database)
        return [one for family in StoreMetrics(self.database).collect() for one in family.samples]

    def total(self, name, **labels):
        named = (one for one in self.samples() if one.name == f"agentsan_{name}")
        return sum(one.value for one in named if labels.items() <= one.labels.items())

    def leftovers(self):
        kept = (tables.parcels, tables.bundles, tables.links, tables.sources, tables.runs)
        return [row for table in kept for row in self.database.rows(table.select())]


@pytest.fixture
def desk(store, monkeypatch):
    monkeypatch.setattr("gc.disable", lambda: None)
    monkeypatch.setattr("agentsan.server.analyst._REST", 0)  # It is a multiple of a measured time.
    location.locate(store).make(location.INDEX)
    with connect(location.locate(store)) as database:
        made, now = Desk(database), time.time()
        monkeypatch.setattr(time, "time", lambda: now + made.ahead)
        yield made


def test_a_run_is_analysed_when_it_ends_or_goes_quiet_or_has_waited_long(desk):
    desk.send(run_of(1, name="ended") + run_of(2)[:2] + [span(3, 2, 1, name="busy")])
    assert [run.name for run in desk.after(2)] == ["ended"]
    for number in range(6):
        desk.send([span(3, 3 + number, 1, name="busy")])
        assert len(desk.after(QUIET - 1)) == 2
    assert len(desk.after(QUIET - 1)) == 3


def test_late_spans_change_the_run_and_repeats_change_nothing(desk):
    first, second, root = run_of(1)
    call = span(1, 4, 1, gen__ai_operation_name="chat", gen__ai_usage_input__tokens=70)
    desk.send([first, root])
    assert ([run.verdict for run in desk.after(2)], desk.total("runs_total")) == (["clean"], 1)
    desk.send([second, call])
    before = desk.after(QUIET), desk.samples()
    assert [run.verdict for run in before[0]] == ["findings"]
    totals = [desk.total(f"{name}_total") for name in ("runs", "findings", "runs_with_findings", "input_tokens")]
    assert totals == [1, 1, 1, 70]
    desk.send([second, call])
    assert inbox.backlog(desk.database) == (0, 0)
    desk.send([call, root, second, first, call])
    assert (desk.after(QUIET), desk.samples()) == before
    with index.opened(None, afresh=True):
        assert inbox.backlog(desk.database)[0] == 1
    assert (desk.after(QUIET), desk.samples()) == before


@pytest.mark.parametrize(("silence", "workflow"), [(QUIET, "nightly"), (100 * QUIET, "b")])
def test_a_run_whose_root_renames_it_counts_once(desk, silence, workflow):
    *writers, root = run_of(1, name="nightly", agentsan_run_id="run-1")
    desk.send(writers)
    desk.after(QUIET), desk.after(silence), desk.samples()
    desk.send([root])
    assert [(run.id, run.name) for run in desk.after(QUIET)] == [("run-1", "nightly")]
    assert desk.total("runs_total") == desk.total("runs_total", workflow=workflow) == desk.total("findings_total") == 1


def test_a_late_span_joins_runs_that_were_stored_apart(desk):
    desk.send([span(1, 1, agentsan_writes="crm:1"), span(2, 1, agentsan_writes="crm:1")])
    assert len(desk.after(2)) == 2
    desk.send([span(trace, 2, 1, agentsan_run_id="one") for trace in (1, 2)])
    assert [(run.id, run.verdict) for run in desk.after(QUIET)] == [("one", "findings")]
    assert len(desk.database.rows(tables.sources.select())) == 1


def test_runs_of_one_workflow_go_to_one_analysis(desk):
    killed = span(
        3, 1, name="agentsan.events", agentsan_process_id="p", agentsan_batch_events='[{"agentsan.workflow.id":"w"}]'
    )
    desk.send([*run_of(1, agentsan_workflow_id="w"), *run_of(4, agentsan_workflow_id="other"), killed])
    desk.after(QUIET)
    desk.send(run_of(2, agentsan_workflow_id="w"))
    desk.ahead += QUIET
    (result,) = desk.take()
    assert sorted(result.group.versions) == ["process:p", f"trace:{1:032x}", f"trace:{2:032x}"]


@in_a_folder
def test_no_workflow_and_threads_in_different_memories_join_nothing(desk):
    threads = [{"agentsan.workflow.id": "1", "agentsan.workflow.memory": memory} for memory in "aab"]
    desk.send([span(trace, 1, **values) for trace, values in enumerate(threads, 1)])
    desk.send([span(4, 1, agentsan_process_id="p", agentsan_batch_events=json.dumps(threads[2:]))])
    desk.send([span(trace, 1, agentsan_workflow_id="") for trace in (5, 6)])
    desk.ahead += QUIET
    joined = sorted(sorted(bundle[-1] for bundle in result.group.versions) for result in desk.take())
    assert joined == [["1", "2"], ["3", "p"], ["5"], ["6"]]


def test_an_analysis_that_was_overtaken_is_dropped(desk):
    first, second, root = run_of(1)
    desk.send([first, root])
    desk.ahead += 2
    stale = desk.take()
    assert len(stale) == 1 and desk.take() == []  # It is claimed.
    desk.send([second])
    assert [run.verdict for run in desk.after(60)] == ["findings"]
    filing.file(desk.database, stale)
    assert [run.verdict for run in desk.after(60)] == ["findings"]


def test_a_span_that_comes_during_an_analysis_brings_another(desk):
    first, second, root = run_of(1)
    desk.send([first, root])
    desk.ahead += 2
    results = desk.take()
    desk.send([second])
    filing.file(desk.database, results)
    assert [run.verdict for run in desk.after(QUIET)] == ["findings"]


def test_any_order_and_split_of_a_recording_gives_what_analyze_gives(desk, request):
    path = request.path.with_name("formats") / "trace-1.otlp.jsonl"
    lines = path.read_bytes().splitlines() * 2
    random.Random(1).shuffle(lines)
    for line in lines:
        desk.post(line)
        desk.after(QUIET), desk.samples()
    (run,) = desk.after(QUIET)
    (expected,) = analyse([files.read_file(path)]).runs
    assert [(one.fingerprint, one.evidence) for one in run.findings] == [
        (one.fingerprint, one.evidence) for one in expected.findings
    ]
    assert (run.losses, desk.total("runs_total")) == ((), 1)
    assert replay.of_traces(groups.traces_of(desk.database, runs.source_of(desk.database, run.id)), run).races


def test_a_run_that_is_both_recorded_here_and_received_counts_once(workspace, desk):
    local = workspace.run("together(write, write); sys.exit(3)").run
    assert desk.total("runs_total") == 1
    for path in workspace.store.glob("traces/*/[0-9]*.jsonl"):
        for line in path.read_bytes().splitlines():
            desk.post(line)
    assert [(run.id, run.exit_status) for run in desk.after(QUIET)] == [(local["id"], 3)]
    assert (desk.total("runs_total"), desk.total("findings_total", rule="race")) == (1, 1)


def test_a_group_too_large_to_analyse_is_not_clean(desk, monkeypatch):
    monkeypatch.setattr(groups, "MOST_BYTES", 100)
    for one in run_of(1):
        desk.send([one])
        desk.ahead += 0.1
    (run,) = desk.after(QUIET)
    assert run.verdict == "incomplete" and "only the newest part" in run.losses[0]


def test_a_report_that_the_tables_refuse_holds_up_no_other(desk):
    desk.send(run_of(1) + run_of(2))
    desk.ahead += 2
    taken = [result.group for result in desk.take()]
    good, bad = jobs.analyse_all([(group.contents, True) for group in taken], Settings())
    bad = replace(bad, runs=(replace(bad.runs[0], wall_seconds=None),))
    file_all(desk.database, taken, [good, bad], Settings(), QUIET)
    assert sorted(run.verdict for run in runs.newest(desk.database)) == ["findings", "incomplete"]
    assert inbox.backlog(desk.database) == (0, 0)


@in_a_folder
@pytest.mark.parametrize("in_thread", [False, True])
def test_an_endless_analysis_is_stopped_and_holds_up_no_other(desk, monkeypatch, in_thread):
    def analyse_or_spin(job, settings):
        while f"trace:{1:032x}" in job[0]:
            with suppress(Exception):
                sum(range(100))
        return jobs.Outcome(())

    monkeypatch.setattr(jobs, "_analyse", analyse_or_spin)
    desk.send(run_of(1))
    desk.ahead += QUIET
    (group,) = groups.around(desk.database, inbox.claim(desk.database, 1, 30), 0)
    work = partial(jobs.analyse_all, [(group.contents, True), ({}, True)], Settings(), 0.2)
    with ThreadPoolExecutor(1) as pool:
        stopped, other = pool.submit(work).result() if in_thread else work()
    (run,) = stopped.runs
    assert run.verdict == "incomplete" and "more than 0.2 s" in run.losses[0]
    assert stopped.seconds and not other.runs


@in_a_folder
def test_an_endless_trace_in_the_stores_folder_is_left_out(desk, monkeypatch, caplog):
    record_decision(None, Decision(plan_id="p", decision="accepted"))
    monkeypatch.setattr("agentsan.store.contents.of_source", lambda *_, **__: re.match("(a+)+b", "a" * 100))
    index.refresh(desk.database, limit=partial(time_limits.within, 0.01))
    assert "left out of the store's tables: it took more than" in caplog.text


def test_received_runs_are_predicted_from_the_tables(desk):
    for number in range(1, 7):
        desk.send([span(number, 1, start=10 * number, end=10 * number + (5 if number == 6 else 1))])
        newest = desk.after(2)[0]
    assert (newest.predicted_seconds, [one.severity for one in newest.findings]) == (1, ["note"])
    assert (desk.total("wall_time_ratio_sum"), desk.total("wall_time_ratio_bucket", le="3.0")) == (5, 0)


def test_retention_and_prune_delete_the_spans_and_keep_the_totals(desk):
    desk.send(run_of(1, agentsan_run_id="old"))
    desk.after(2), desk.after(DAY)
    desk.send(run_of(2, agentsan_run_id="new"))
    desk.after(2)
    retention.expire(desk.database, DAY / 2)
    assert [run.id for run in desk.after(0)] == ["new"]
    assert main(["prune", "--keep", "0"]) == 0
    assert (desk.leftovers(), desk.total("runs_total"), desk.total("findings_total")) == ([], 2, 2)
    desk.send(run_of(1, agentsan_run_id="old"))
    assert (len(desk.after(2)), desk.total("runs_total")) == (1, 2)


def test_retention_spares_a_run_that_has_just_grown(desk):
    first, second, root = run_of(1)
    desk.send([first, root])
    desk.after(2), desk.after(DAY)
    desk.send([second])
    retention.expire(desk.database, DAY / 2)
    assert [run.verdict for run in desk.after(QUIET)] == ["findings"]


def test_labels_are_bounded_hold_no_run_id_and_make_room_in_time(desk, monkeypatch):
    monkeypatch.setattr(tallies, "MOST_WORKFLOWS", 3)
    monkeypatch.setattr(tallies, "MOST_LABEL_SETS", 6)
    noise = random.Random(1).randbytes(4000).hex()
    desk.send([span(1, 1, name=f"job {1:032x}"), span(2, 1, name=noise + "\0")])
    desk.after(2), desk.samples()
    desk.send([span(n, 1, name=f"user {n}", agentsan_prompt_version=f"v{n}") for n in range(3, 21)])
    desk.after(2)
    labels = [one.labels for one in desk.samples() if one.name == "agentsan_runs_total"]
    assert (len(labels), len({one["workflow"] for one in labels}), desk.total("runs_total")) == (7, 4, 20)
    assert {"job ID", noise[:100], "(other)"} < {one["workflow"] for one in labels}

    desk.ahead += 31 * DAY
    with desk.database.writing() as connection:
        counting.forget_old(connection)
    desk.send([span(99, 1, name="tomorrow"), span(1, 2, 1)])
    desk.after(QUIET)
    assert desk.total("runs_total") == desk.total("runs_total", workflow="tomorrow") == 1


def test_plans_count_as_the_rejection_rate_defines(desk):
    for plan_id, decision, code in [("a", "serialized", "conflict")] * 2 + [("b", "escalated", "high-risk")]:
        record_decision(None, Decision(plan_id=plan_id, decision=decision, proposed=True, problems=(Problem(code),)))
    record_decision(None, Decision(plan_id="ours", decision="rejected"))
    assert [desk.total(f"plan_{name}_total") for name in ("decisions", "proposals", "rejections")] == [4, 2, 1]
    approvals.record_answer(None, "b", approved=False)
    assert [desk.total(f"plan_{name}_total") for name in ("decisions", "proposals", "rejections")] == [4, 2, 2]
    assert desk.total("plan_rejections_total", decision="refused") == 1
