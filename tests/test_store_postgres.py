"""What only a PostgreSQL store does. The other tests of the store run on both databases."""

import pytest
from store_fixtures import on_postgres

from agentsan.config.settings import Settings
from agentsan.model import otlp
from agentsan.model.errors import UsageError
from agentsan.store import approvals, index, runs
from agentsan.store.decisions import Decision, Problem, record_decision
from agentsan.store.importing import analyse_and_save
from agentsan.store.rejection_rate import rejection_rates

pytestmark = on_postgres


def test_a_name_may_hold_what_postgresql_refuses_in_text(workspace, store):
    span = otlp.span("nul\0", trace_id=1, span_id=1, start=10**9, end=2 * 10**9, values={})
    analyse_and_save(store, [str(workspace.write("trace.json", otlp.line([span], {}).decode()))], Settings(), {})
    with index.opened(store) as database:
        assert [run.name for run in runs.newest(database)] == ["nul\0"]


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
