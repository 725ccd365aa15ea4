"""What only a PostgreSQL store does. The other tests of the store run on both databases."""

import json
import os
import subprocess

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from programs import AGENTSAN
from store_fixtures import on_postgres

from agentsan.model import otlp
from agentsan.model.errors import UsageError
from agentsan.store import approvals, index, runs, tables
from agentsan.store.decisions import Decision, Problem, record_decision
from agentsan.store.rejection_rate import rejection_rates

pytestmark = on_postgres


def test_racing_writers_migrate_once_and_store_each_run_once(workspace, store):
    racy = workspace.run("together(write, write)").run
    span = otlp.span("nul\0", trace_id=1, span_id=1, start=10**9, end=2 * 10**9, values={})
    trace = workspace.write("trace.json", otlp.line([span], {}).decode())
    command, environment = [*AGENTSAN, "analyze", "--save", trace], os.environ | workspace.environment
    writers = [subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0] * 3

    newest, imported = json.loads(workspace.agentsan("runs", "--format", "json").stdout)["runs"]
    assert (newest, imported["name"]) == (racy, "nul\0")
    assert "Deleted 1 run" in workspace.agentsan("prune", "--keep", "1").stdout
    with index.opened(store) as database, database.engine.connect() as connection:
        assert [run.id for run in runs.newest(database)] == [runs.find(database, racy["id"][:9]).id]
        context = MigrationContext.configure(connection, opts={"version_table": "agentsan_version"})
        assert compare_metadata(context, tables.metadata) == []


def test_a_plan_is_approved_from_another_folder(workspace, store, monkeypatch):
    record_decision(
        store, Decision(plan_id="abc", decision="escalated", proposed=True, problems=(Problem("conflict"),))
    )
    assert not approvals.is_approved(store, "abc")
    monkeypatch.chdir(workspace.root)
    assert [one.plan_id for one in approvals.waiting(store)] == ["abc"]
    approvals.record_answer(store, "a", approved=True)
    assert approvals.is_approved(store, "abc")
    assert rejection_rates(store)[0].by_decision["escalated"] == 1


def test_an_error_is_one_line_without_the_password(store):
    with pytest.raises(UsageError, match="does not exist") as caught:
        approvals.waiting(store.replace("/postgres?", "/absent?"))
    assert "secret" not in str(caught.value) and "\n" not in str(caught.value)
