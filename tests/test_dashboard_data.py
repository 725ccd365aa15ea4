"""What the pages show, worked out from programs that really ran."""

import csv
import html
import io
import socket
import sqlite3
import sys

import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from agentsan import plan
from agentsan.analysis.audit.lanes import Activity
from agentsan.dashboard import excerpts, recurrence, replay, snapshot, spreadsheet, trends, waves
from agentsan.dashboard.measures import BUDGET, FINDINGS
from agentsan.dashboard.selection import Filters, Selection, select
from agentsan.model.findings import Evidence
from agentsan.store import index, runs, triage
from agentsan.store.decisions import Decision, Problem

RACY = "async def job(): write()\nasync def main(): await asyncio.gather(job(), job())\nasyncio.run(main())"


def replayed(workspace):
    with index.opened(str(workspace.store)) as database:
        report = runs.find(database, "last")
        return replay.of_run(database.location.traces / runs.source_of(database, report.id), report)


def selected(workspace, **filters):
    return select(snapshot.read(str(workspace.store)), Filters(**filters))


def test_a_race_joins_the_two_unordered_branches_and_no_namesake(workspace):
    workspace.run(
        "async def job(): write()\nasync def main():\n await asyncio.create_task(job())\n await asyncio.gather(job(), job())\nasyncio.run(main())"
    )
    played = replayed(workspace)
    jobs, (race,) = [lane for lane in played.lanes if lane.name == "job"], played.races
    assert len(jobs) == 3
    assert {side.lane for side in race.sides} == set(jobs[1:])
    assert set(replay.leading(played)[:2]) == set(jobs[1:])


@pytest.mark.parametrize(
    ("work", "names"),
    [
        ("together(edit, edit)", ["edit", "edit"]),
        ("together(write, write)", ["write", "write"]),
        ("together(search, search); thread(search).join()", ["search", "search"]),
        ("thread(edit).join(); thread(edit).join()", []),
    ],
)
def test_what_runs_side_by_side_in_one_branch_is_drawn_apart(workspace, work, names):
    workspace.run(f"""
        import agentsan
        @agentsan.tool
        def search(): time.sleep(0.2)
        @agentsan.tool
        def edit(): write(); time.sleep(0.2)
        with agentsan.branch("tools"): agentsan.spend(tokens=1); {work}
    """)
    played = replayed(workspace)
    assert [lane.name for lane in played.lanes] == ["app.py", "tools", *names]
    assert all(race.sides[0].lane is not race.sides[1].lane for race in played.races)
    assert not any(lane.spend for lane in played.lanes[2:])


def test_lanes_hold_their_calls_waits_and_spending(workspace):
    workspace.run("""
        import agentsan
        @agentsan.tool
        async def search(): await asyncio.sleep(0.1)
        async def work(name, tokens, lock):
            with agentsan.branch(name):
                async with lock: await search()
                agentsan.spend(tokens=tokens)
        async def main():
            lock = asyncio.Lock()
            with agentsan.run("inner"): await asyncio.gather(work("first", 5, lock), work("second", 7, lock))
        asyncio.run(main())
    """)
    lanes = {lane.name: lane for lane in replayed(workspace).lanes}
    assert list(lanes) == ["inner", "first", "second"]
    assert {bar.activity for bar in lanes["second"].bars} == set(Activity) - {Activity.MODEL}
    assert Activity.WAIT not in {bar.activity for bar in lanes["first"].bars}
    assert [lanes[name].spend["tokens"] for name in lanes] == [0, 5, 7]


def test_a_fixed_finding_that_comes_back_is_flagged_whatever_the_filters(workspace):
    (finding,) = workspace.run(RACY, flags=["--prompt-version", "v1"]).findings
    with index.opened(str(workspace.store)) as database:
        triage.mark(database, finding["fingerprint"], triage.State.FIXED)
        marks = triage.marks(database)
    assert list(recurrence.groups(selected(workspace), marks)["state"]) == ["fixed"]
    workspace.run(RACY, flags=["--prompt-version", "v2"])
    for versions, count in [((), 2), (("v1",), 1), (("v2",), 1)]:
        (group,) = recurrence.groups(selected(workspace, prompt_versions=versions), marks).itertuples()
        assert (group.state, group.introduced_by, group.runs) == ("came back", "v1", count)


def test_tables_of_the_first_version_get_their_budget_use(workspace):
    workspace.run("import agentsan; agentsan.spend(tokens=30)", flags=["--budget", "tokens=20"])
    assert list(selected(workspace).samples(BUDGET, ())[()]) == [1.5]
    connection = sqlite3.connect(workspace.store / "index" / "agentsan.db")
    for table in ("bundles", "parcels", "links", "tallies", "counted"):
        connection.execute(f"drop table {table}")
    for table, column in (("sources", "received"), ("runs", "count_at"), ("decisions", "count_at")):
        connection.executescript(f"drop index ix_{table}_{column}; alter table {table} drop {column}")
    connection.execute("drop index ix_runs_name_started")
    connection.executescript("alter table runs drop budget_use; update agentsan_version set version_num = '0001'")
    connection.close()
    assert list(selected(workspace).samples(BUDGET, ())[()]) == [1.5]
    assert selected(workspace, until=0).samples(FINDINGS, ()) == {}


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\r=1"])
def test_no_csv_cell_is_a_formula(name):
    frame = pd.DataFrame({name: pd.Categorical([name]), "count": [-3], "plain": ["a,=b"]})
    rows = list(csv.reader(io.StringIO(spreadsheet.as_csv(frame), newline="")))
    assert rows == [[f"'{name}", "count", "plain"], [f"'{name}", "-3", "a,=b"]]


def test_only_python_source_is_quoted(tmp_path):
    for name in ("app.py", "notes.txt"):
        (tmp_path / name).write_text("one\ntwo")
    quoted = [
        excerpts.around(Evidence("", "", name, 1, ""), str(tmp_path)) for name in ("app.py", "notes.txt", "gone.py")
    ]
    assert quoted == [{1: "one", 2: "two"}, {}, {}]


@pytest.mark.parametrize("proposal", ["not JSON", {"waves": 3}, {"waves": [None, {"subtask_ids": "a"}]}])
def test_a_malformed_proposal_has_no_picture(proposal):
    assert waves.proposed(Decision(plan_id="p", decision="rejected", tasks={"plan": proposal})).boxes == []


def test_a_conflict_joins_its_subtasks():
    plan = {"waves": [{"subtask_ids": []}, {"subtask_ids": ["a", "b"], "execution_strategy": "sequential"}]}
    problem = Problem("conflict", ("a", "b"), "file:x")
    (clash,) = waves.safe(Decision(plan_id="p", decision="serialized", plan=plan, problems=(problem,))).clashes
    assert (clash.one.column, clash.other.column, clash.about) == (0, 1, "file:x")


def test_a_port_that_cannot_be_used_is_bad_usage(workspace):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for port in (taken.getsockname()[1], 70000):
            done = workspace.agentsan("dashboard", "--port", port)
            assert (done.returncode, "--port" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_an_empty_store_says_how_to_fill_it(workspace, monkeypatch):
    monkeypatch.setenv("AGENTSAN_STORE", str(workspace.store))
    snapshot.of_store.cache_clear()
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # Streamlit leaves its script there.
    app = AppTest.from_string("from agentsan.dashboard.views import frame; frame.show()").run(timeout=60)
    assert "agentsan demo" in app.main.markdown[0].value
    assert not workspace.store.exists()


def page_of(workspace, monkeypatch, name):
    """All the HTML of one page."""
    monkeypatch.setenv("AGENTSAN_STORE", str(workspace.store))
    snapshot.of_store.cache_clear()
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    script = f"""
from agentsan.dashboard import selection, snapshot, views
import agentsan.dashboard.views.{name}
views.{name}.show(selection.select(snapshot.of_store(None).current(), selection.Filters()))
"""
    app = AppTest.from_string(script).run(timeout=60)
    assert not app.exception
    return html.unescape("".join(element.proto.body for element in app.get("html")))


def test_a_name_that_is_not_text_is_spelt_out_on_every_page(workspace, monkeypatch):
    workspace.run(
        """
        import agentsan
        name = os.fsdecode(b"odd\\xff\\n")
        def job():
            with agentsan.branch(name): agentsan.spend(**{name: 1}); write(name)
        together(job, job); sys.exit(3)
        """
    )
    pages = {name: page_of(workspace, monkeypatch, name) for name in ("run", "findings", "resources")}
    assert all("odd\\udcff\\n" in page for page in pages.values())
    assert "<dt>Exit status</dt><dd>3</dd>" in pages["run"]


def test_whoever_approves_sees_all_that_the_approval_covers(workspace, monkeypatch):
    subtasks = [
        {"id": "a", "command": "echo hi #\nrm -r data", "contract": {"authorization": ["may deploy"]}},
        {"id": "b", "command": ["rm", "my file"], "dependencies": ["a"], "resource_access": {}},
    ]
    shared = [{"id": "db:ledger", "commutative": True}]
    plan.check({"risk_level": "high", "subtasks": subtasks, "shared_resources": shared}, store=str(workspace.store))
    page = page_of(workspace, monkeypatch, "plans")
    for shown in (
        "#\\nrm -r data",
        "rm 'my file'",
        "may deploy",
        "anything",
        "After",
        "db:ledger: mutable, commutative",
    ):
        assert shown in page


def test_a_lone_early_run_is_no_point_of_its_own():
    times = [0.0, *range(10_000, 10_044)]
    labels = dict.fromkeys(snapshot.LABELS, "x")
    frame = pd.DataFrame({"time": times, "flagged": 0.0, "budget_use": 1.0, "lateness": [25.0] + [1.0] * 44, **labels})
    summary = trends.summarise(Selection(None, frame, frame[:0], frame[:0], []))
    points = summary.trends[-1].points
    assert (list(points["size"]), set(points["value"])) == ([15, 15, 15], {1.0})
