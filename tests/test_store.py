"""Runs in the store: `runs`, `report`, `analyze --save` and `prune`."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from programs import AGENTSAN, Workspace
from store_fixtures import in_a_folder

from agentsan.cli import main
from agentsan.model import otlp
from agentsan.store import approvals, index, pruning, runs, tables, triage, workflows
from agentsan.store.decisions import Decision, record_decision

DAY = 86400

SERVER = """\
import sys, agentsan
from agentsan.instrument.recorder import Recorder
def pause():
    Recorder.current.sink.flush(); print(flush=True); sys.stdin.readline()
with agentsan.run("first"): pass
with agentsan.run("second"): pause()
pause()
assert "sqlalchemy" not in sys.modules
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A clean run and then a racy one, in a store that nobody has read yet."""
    place = Workspace(tmp_path_factory.mktemp("recorded").resolve())
    clean = place.run("pass", flags=["--name", "calm", "--model", "m1"])
    return place.store, clean.run, place.run("together(write, write)").run


@pytest.fixture
def filled(workspace, store, recorded):
    shutil.copytree(recorded[0], workspace.store)
    return recorded[1:]


@pytest.fixture
def cli(store, capsys, monkeypatch):
    """The command in this process, which spares each call the import of SQLAlchemy."""
    monkeypatch.setattr("gc.disable", lambda: None)
    return lambda *words: (main(list(map(str, words))), *capsys.readouterr())


def listed(cli, *words):
    status, out, error = cli("runs", "--format", "json", *words)
    assert status == 0, error
    return json.loads(out)["runs"]


def names(cli, *words):
    return [run["name"] for run in listed(cli, *words)]


def foreign(workspace, number, *, age=0, name="job"):
    start = time.time_ns() - age * 10**9
    span = otlp.span(name, trace_id=number, span_id=1, start=start, end=start + 10**8, values={})
    return workspace.write(f"{number}.json", otlp.line([span], {}).decode())


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def started(workspace, *command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = os.environ | workspace.environment
    with subprocess.Popen(list(map(str, command)), cwd=workspace.path, env=environment, text=True, **pipes) as child:
        yield child


def test_runs_and_report_give_back_what_run_reported(cli, filled):
    clean, racy = filled
    assert listed(cli) == [racy, clean]
    assert listed(cli, "--limit", 1) == [racy]
    assert listed(cli, "--model", "m1") == listed(cli, "--name", "calm") == [clean]
    heading, first, second = (line.split() for line in cli("runs")[1].splitlines())
    assert (heading[0], first[0], second[0]) == ("ID", racy["id"], clean["id"])
    assert first[3:6] == ["app.py", "findings", "1"]

    status, out, _ = cli("report", "last", "--format", "json")
    assert (status, json.loads(out)["runs"]) == (66, [racy])
    status, out, _ = cli("report", clean["id"][:-2])
    assert status == 0 and "clean (calm" in out


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["report", "nope"], "no run whose id starts with 'nope'"),
        (["report", "2"], "several runs"),
        (["runs", "--limit", "-1"], "--limit -1: expected a whole number"),
        (["prune"], "say what to prune"),
        (["prune", "--older-than", "30"], "expected a number and a unit"),
        (["runs", "--store", "mysql://nobody"], "not mysql://"),
        (["runs", "--store", "postgresql://ada:secret@:port/x"], "URL cannot be read"),
        (["runs", "--store", "sqlite:///no/such/folder.db"], "unable to open"),
        (["runs", "--store", "file"], "file cannot be used"),
        (["analyze", "--save", "file"], "not an OTLP trace"),
        (["analyze", "--save", "absent"], "absent: No such file"),
    ],
)
@in_a_folder
def test_bad_input_gets_one_line(workspace, cli, filled, words, complaint):
    workspace.write("file", "text")
    status, out, error = cli(*words)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert complaint in error and "secret" not in error


def test_an_empty_store_says_how_to_fill_it(workspace, cli):
    assert "agentsan run" in cli("runs")[2]
    assert cli("report", "last")[0] == 2
    assert (listed(cli), cli("prune", "--keep", 0)[0], workspace.store.exists()) == ([], 0, False)


@in_a_folder
def test_neither_run_nor_its_program_imports_sqlalchemy_or_minds_a_damaged_store(workspace, cli, filled):
    before = listed(cli)
    damaged = [*workspace.store.glob("index/*"), *workspace.store.glob("history/*"), *workspace.store.rglob("*.saved")]
    for path in damaged:
        path.write_text("rubbish " * 100)
    workspace.write("app.py", "import sys; print('sqlalchemy' in sys.modules)")
    source = "import sys; from agentsan.cli import main; print(main(['run', 'app.py']), 'sqlalchemy' in sys.modules)"
    assert workspace.execute(sys.executable, "-c", source).stdout == "False\n0 False\n"

    status, _, error = cli("runs")
    assert status == 2 and "agentsan.db is damaged" in error
    damaged[0].unlink()
    assert listed(cli)[1:] == before


def test_run_starts_its_program_before_it_loads_the_trace_readers(workspace):
    probe = "import sys, agentsan.runner.record; print('agentsan.analysis.traces.files' in sys.modules)"
    assert workspace.execute(sys.executable, "-c", probe).stdout == "False\n"


def test_one_unreadable_source_does_not_hide_the_rest(workspace, cli, filled, caplog):
    for path in (workspace.store / "traces" / filled[1]["id"]).iterdir():
        path.write_text("rubbish")
    assert listed(cli) == [filled[0]]
    assert f"{filled[1]['id']} is left out" in caplog.text


def test_the_tables_follow_the_traces_and_reindexing_keeps_what_people_said(workspace, store, cli, filled):
    clean, racy = filled
    fingerprint = racy["findings"][0]["fingerprint"]
    record_decision(None, Decision(plan_id="p", decision="escalated"))
    approvals.record_answer(None, "p", approved=True)
    with index.opened(None) as database:
        triage.mark(database, fingerprint, triage.State.FIXED)
        mark = triage.mark(database, fingerprint[:6], triage.State.ACCEPTED, why="known\0")
    assert listed(cli, "--reindex") == [racy, clean]
    if "://" in store:  # A team's tables keep the rows of a folder that is gone.
        with index.opened(None) as database:
            pruning.prune(database, pruning.Selection(frozenset([racy["id"]]), (), 0, 0, 0))
    else:
        shutil.rmtree(workspace.store / "traces" / racy["id"])
    with index.opened(None) as database:
        assert [run.id for run in runs.newest(database)] == [clean["id"]]
        assert database.rows(tables.findings.select()) == []
        assert (triage.marks(database)[fingerprint].state, mark.fingerprint) == ("accepted", fingerprint)
    assert approvals.is_approved(None, "p")


def test_the_migrations_make_the_tables_and_a_newer_store_is_refused(workspace, cli, filled):
    with index.opened(None) as database, database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "agentsan_version"})
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == tables.VERSION
    with index.opened(None) as database, database.writing() as connection:
        connection.exec_driver_sql("update agentsan_version set version_num = '9999'")
    assert "needs a newer agentsan" in cli("runs")[2]


def test_a_growing_trace_is_indexed_again_and_is_not_pruned(workspace, cli):
    def verdicts():
        return {run["name"]: run["verdict"] for run in listed(cli)}

    with started(workspace, sys.executable, workspace.write("server.py", SERVER)) as server:
        server.stdout.readline()
        assert verdicts() == {"first": "clean", "second": "incomplete"}
        assert cli("report", "last")[0] == 67
        assert "Kept 2 old runs" in cli("prune", "--keep", 0)[1]
        print(file=server.stdin, flush=True)
        server.stdout.readline()
        assert verdicts() == {"first": "clean", "second": "clean"}
        assert server.communicate("\n")[1] == ""
    assert "Deleted 0 runs" in cli("prune", "--keep", 1)[1]  # The two share a file.
    assert "Deleted 2 runs" in cli("prune", "--keep", 0)[1]


def test_a_command_that_is_still_running_is_not_pruned(workspace, cli):
    with started(workspace, *AGENTSAN, "run", "--", "sh", "-c", "echo; read line; exit 3") as command:
        command.stdout.readline()
        assert "Kept 1 old run" in cli("prune", "--keep", 0)[1]
        command.communicate("\n")
    assert [run["exit_status"] for run in listed(cli)] == [3]


@in_a_folder
def test_a_source_is_finished_despite_a_killed_child_but_not_while_one_outlives_it(workspace, cli):
    source = """
        import subprocess
        code = "import agentsan.instrument.recorder as r, time; r.Recorder.current.sink.flush(); print(flush=True); time.sleep(600)"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        child = subprocess.Popen([sys.executable, "-c", code], start_new_session=True, **pipes)
        assert child.stdout.readline()
        print(child.pid) if "leave" in sys.argv else (child.kill(), child.wait())
    """
    killed, left = workspace.run(source), workspace.run(source, "leave")
    try:
        with index.opened(None) as database:
            finished = {row.name: row.final for row in database.rows(tables.sources.select())}
        assert finished == {killed.run["id"]: True, left.run["id"]: False}
        assert "Kept 1 old run" in cli("prune", "--keep", 0)[1]
    finally:
        os.kill(int(left.stdout.split()[0]), 9)


def test_importing_twice_changes_nothing(workspace, cli, recorded):
    source, _, racy = recorded
    folder = shutil.copytree(source / "traces" / racy["id"], workspace.path / "incoming")
    assert cli("analyze", folder)[0] == 66 and not workspace.store.exists()
    first = cli("analyze", "--save", folder)
    before = snapshot(workspace.store)
    assert cli("analyze", "--save", folder) == cli("analyze", "--save", workspace.store) == first
    assert snapshot(workspace.store) == before

    whole = b"".join(path.read_bytes() for path in sorted(folder.glob("*.jsonl")))
    (workspace.path / "all.gz").write_bytes(gzip.compress(whole))
    assert cli("analyze", "--save", "all.gz")[0] == 66
    assert cli("analyze", "--save", folder / "command.otlp.jsonl")[0] == 67  # A part never displaces the whole.
    shutil.rmtree(folder)
    assert listed(cli) == listed(cli, "--reindex") == [racy]


def test_an_import_from_a_pipe_keeps_its_labels_and_names_stay_text(workspace, cli):
    trace = foreign(workspace, 1, name="\x1b[2Jjob").read_text()
    assert workspace.agentsan("analyze", "--save", "--model", "m2", "-", input=trace).returncode == 0
    assert [run["model"] for run in listed(cli, "--reindex")] == ["m2"]
    assert "\x1b" not in cli("runs")[1]


def test_importing_a_store_brings_its_plan_decisions(workspace, cli, filled):
    record_decision(None, Decision(plan_id="p", decision="escalated"))
    cli("analyze", "--save", "--store", "team", workspace.store)
    assert listed(cli, "--store", "team") == listed(cli)
    assert [one.plan_id for one in approvals.waiting("team")] == ["p"]


def test_many_processes_create_and_fill_one_store_at_once(workspace, cli):
    source = "import sys, alembic.command; from agentsan.cli import main; print(flush=True); input(); sys.exit(max(main(['analyze', '--save', path]) for path in sys.argv[1:]))"
    paths = [foreign(workspace, number) for number in range(1, 8)]

    def launch(remaining, children):
        if remaining:
            with started(workspace, sys.executable, "-c", source, paths[0], *remaining[:2]) as child:
                return launch(remaining[2:], [*children, child])
        for child in children:
            child.stdout.readline()
        for child in children:
            print(file=child.stdin, flush=True)
        return [(child.communicate()[1], child.returncode) for child in children]

    assert launch(paths[1:], []) == [("", 0)] * 3
    assert len(listed(cli)) == len(os.listdir(workspace.store / "traces")) == 7


@pytest.mark.parametrize("statement", ["CREATE TABLE findings", "INSERT INTO findings"])
def test_a_crash_leaves_no_half_written_run(workspace, cli, filled, statement):
    source = f"""
        import os, sqlalchemy
        from agentsan.cli import main
        @sqlalchemy.event.listens_for(sqlalchemy.Engine, "before_cursor_execute")
        def crash(connection, cursor, statement, *rest):
            if {statement!r} in statement: os.kill(os.getpid(), 9)
        main(["runs"])
    """
    assert workspace.execute(sys.executable, workspace.write("crash.py", source)).returncode == -9
    with index.opened(None, plans_only=True) as database:
        assert runs.newest(database) == []
    assert listed(cli) == [filled[1], filled[0]]


def test_prune_by_age_and_by_count(workspace, cli):
    for days in (1, 10, 20, 30):
        cli("analyze", "--save", foreign(workspace, days, age=days * DAY, name=f"{days}d"))
    record_decision(None, Decision(plan_id="old", decision="escalated", time=time.time() - 9 * DAY))
    (mine := workspace.store / "traces" / "mine").mkdir()
    oldest = listed(cli)[-1]["id"]

    assert cli("prune", "--older-than", "25d", "--dry-run")[1].startswith(f"{oldest}\nWould delete 1 run and 0 plan")
    assert names(cli) == ["1d", "10d", "20d", "30d"]
    assert "Deleted 1 run and 0 plan decisions" in cli("prune", "--keep", 3)[1]
    assert "Deleted 1 run and 1 plan decision" in cli("prune", "--older-than", "1w", "--keep", 2)[1]
    assert names(cli, "--reindex") == ["1d", "10d"]
    assert len(os.listdir(workspace.store / "traces")) == 3 and mine.exists()

    cli("prune", "--keep", 0)
    cli("analyze", "--save", "30.json")
    assert names(cli) == ["30d"]


@in_a_folder
def test_prune_takes_what_plans_and_workflows_left_and_nothing_of_the_users(workspace, cli):
    def files(folder):
        return sorted(path.name for path in (workspace.store / folder).iterdir() if path.name != ".gitignore")

    tasks = workspace.write("tasks.json", json.dumps({"subtasks": [{"id": "a", "command": "true"}]}))
    workspace.agentsan("plan", "run", tasks)
    (log,) = files("plans")
    (source,) = workspace.store.glob("traces/2*")
    workflows.begin(source, "order-7", "run")
    record_decision(None, Decision(plan_id="a" * 20, decision="escalated"))
    for name in (waiting := "a" * 20 + ".json", "b" * 20 + ".json", "mine.json"):
        (path := workspace.store / "plans" / name).touch()
        os.utime(path, (0, 0))

    cli("prune", "--older-than", "0s", "--dry-run")
    assert len(files("plans")) == 4
    cli("prune", "--keep", 1)
    assert files("plans") == [log, waiting, "mine.json"] and files("history")[-1].startswith("workflow-")
    cli("prune", "--keep", 0)
    assert files("plans") == [waiting, "mine.json"] and not files("history")[-1].startswith("workflow-")
    cli("prune", "--older-than", "0s")
    assert files("plans") == ["mine.json"]


@in_a_folder
def test_a_guarded_session_that_goes_on_after_a_prune_is_listed_again(workspace, cli):
    event = json.dumps({"session_id": "s", "cwd": str(workspace.path), "hook_event_name": "Stop"})
    workspace.agentsan("hook", "claude-code", input=event)
    assert "Deleted 1 run" in cli("prune", "--keep", 0)[1]
    workspace.agentsan("hook", "claude-code", input=event)
    assert names(cli) == ["claude-code"]


def test_a_database_is_shared_by_folders_and_a_pruned_run_stays_pruned(workspace, store, cli, monkeypatch):
    url = store if "://" in store else f"sqlite:///{workspace.root}/team.db"
    cli("analyze", "--save", "--store", url, foreign(workspace, 1, age=DAY, name="mine"))
    assert (workspace.path / ".agentsan" / ".gitignore").read_text() == "*\n"
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(workspace.root)
        cli("analyze", "--save", "--store", url, foreign(workspace, 2, name="theirs"))
        assert names(cli, "--store", url) == ["theirs", "mine"]
        cli("prune", "--store", url, "--keep", 1)
    assert names(cli, "--store", url, "--reindex") == ["theirs"]
    cli("analyze", "--save", "--store", url, "1.json")
    assert names(cli, "--store", url) == ["theirs", "mine"]


@in_a_folder
def test_git_ignores_our_files_and_not_the_users(workspace, cli):
    workspace.write("kept/notes.txt", "")
    workspace.execute("git", "init", "-q")
    trace = foreign(workspace, 1).rename(workspace.root / "trace.json")
    for store in ("kept", "fresh"):
        cli("analyze", "--save", "--store", store, trace)
    assert workspace.execute("git", "status", "--porcelain", "-uall").stdout == "?? kept/notes.txt\n"
