"""The store on a real PostgreSQL server, which these tests start on a socket of their own."""

import glob
import json
import os
import shutil
import subprocess
import tempfile

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from programs import AGENTSAN

from agentsan.model import otlp
from agentsan.model.errors import UsageError
from agentsan.store import approvals, index, runs, tables
from agentsan.store.decisions import Decision, Problem, record_decision
from agentsan.store.rejection_rate import rejection_rates


@pytest.fixture(scope="module")
def server():
    pytest.importorskip("psycopg")
    control = shutil.which("pg_ctl") or max(glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"), default=None)
    if control is None:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.getuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are too deep for a socket, and private.

        def pg_ctl(*words):
            subprocess.run([control, "-D", f"{folder}/data", "-s", *words], user=user, cwd=folder, check=True)

        if user:
            shutil.chown(folder, user)
        pg_ctl("init", "-o", "-U ada -A trust -E UTF8 --no-locale --no-sync")
        pg_ctl("start", "-l", f"{folder}/log", "-o", f"-k {folder} -h '' -p 5432 -F")
        yield folder
        pg_ctl("stop", "-m", "immediate")


@pytest.fixture
def url(server, workspace, monkeypatch):
    import psycopg

    name = f"store_{os.urandom(4).hex()}"
    with psycopg.connect(host=server, port=5432, user="ada", dbname="postgres", autocommit=True) as connection:
        connection.execute(f"create database {name}")
    monkeypatch.chdir(workspace.path)
    workspace.environment["AGENTSAN_STORE"] = f"postgresql://ada:secret@/{name}?host={server}&port=5432"
    return workspace.environment["AGENTSAN_STORE"]


def test_racing_writers_migrate_once_and_store_each_run_once(workspace, url):
    racy = workspace.run("together(write, write)").run
    span = otlp.span("nul\0", trace_id=1, span_id=1, start=10**9, end=2 * 10**9, values={})
    trace = workspace.write("trace.json", otlp.line([span], {}).decode())
    command, environment = [*AGENTSAN, "analyze", "--save", trace], os.environ | workspace.environment
    writers = [subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0] * 3

    newest, imported = json.loads(workspace.agentsan("runs", "--format", "json").stdout)["runs"]
    assert (newest, imported["name"]) == (racy, "nul\0")
    assert "Deleted 1 run" in workspace.agentsan("prune", "--keep", "1").stdout
    with index.opened(url) as database, database.engine.connect() as connection:
        assert [run.id for run in runs.newest(database)] == [runs.find(database, racy["id"][:9]).id]
        context = MigrationContext.configure(connection, opts={"version_table": "agentsan_version"})
        assert compare_metadata(context, tables.metadata) == []


def test_a_plan_is_approved_from_another_folder(workspace, url, monkeypatch):
    record_decision(url, Decision(plan_id="abc", decision="escalated", proposed=True, problems=(Problem("conflict"),)))
    assert not approvals.is_approved(url, "abc")
    monkeypatch.chdir(workspace.root)
    assert [one.plan_id for one in approvals.waiting(url)] == ["abc"]
    approvals.record_answer(url, "a", approved=True)
    assert approvals.is_approved(url, "abc")
    assert rejection_rates(url)[0].by_decision["escalated"] == 1


def test_an_error_is_one_line_without_the_password(url):
    with pytest.raises(UsageError, match="does not exist") as caught:
        approvals.waiting(url.replace("/store_", "/absent_"))
    assert "secret" not in str(caught.value) and "\n" not in str(caught.value)
