"""`duplicate-effect` across the runs of a workflow, and what excuses a repeated payment."""

import shutil
import sys
from dataclasses import replace

import pytest
from batches import summary
from leaks import files_holding
from programs import WarmWorkspace, twins

from agentsan.analysis.aftermath.workflows import Known
from agentsan.config.settings import Settings
from agentsan.model.findings import Deed, Evidence, RunReport
from agentsan.model.workflows import Done

PAYS = """
    import agentsan
    @agentsan.tool(effect="pay:{order}", idempotency_key="{order}" if SAFE else None)
    def charge(order, card): pass
    def checkout(): charge(7, {"number": "4111-secret"})
"""


@pytest.fixture
def workspace(tmp_path):
    return WarmWorkspace(tmp_path.resolve())


def test_a_restart_under_the_command_pays_twice(workspace):
    def start(*flags, mode="racy"):
        return workspace.run(PAYS + "    checkout()", mode, flags=flags)

    first, again = (start("--workflow-id", "order-7") for _ in range(2))
    (finding,) = again.findings

    assert (first.summary, summary(again.run), again.status) == ([], ["duplicate-effect pay:7 resume"], 66)
    assert (finding["details"]["earlier_run"], again.run["workflow_id"]) == (first.run["id"], "order-7")
    assert [start().summary, start("--workflow-id", "order-8").summary] == [[], []]
    assert [start("--workflow-id", "keyed", mode="safe").summary for _ in range(2)] == [[], []]
    assert files_holding(workspace, "4111-secret") == []


def test_traces_are_checked_together_and_deleted_runs_are_forgotten(workspace):
    ids = [workspace.run(PAYS + "    checkout()", flags=["--workflow-id", "w"]).run["id"] for _ in range(2)]
    runs = workspace.report("analyze", workspace.store / "traces").report["runs"]

    assert {run["id"]: summary(run) for run in runs} == {ids[0]: [], ids[1]: ["duplicate-effect pay:7 resume"]}
    shutil.rmtree(workspace.store / "traces")
    (history,) = (workspace.store / "history").glob("workflow-*")
    history.write_bytes(history.read_bytes()[:-20] + b'\n[1]\n\xff\n{"source": 3}')
    assert workspace.judge(PAYS + "    checkout()", flags=["--workflow-id", "w"]) == []


@pytest.mark.parametrize("probes", [True, False])
def test_runs_in_one_process(workspace, probes):
    source = f"""
    for workflow in ("a", "b", None, None, "a"):
        with agentsan.run("checkout", workflow_id=workflow, probes={probes}) as run: checkout()
        print(len(run.report.findings), end="")
    """
    result = workspace.run(PAYS + source)
    shutil.rmtree(workspace.store)

    assert (result.stdout, result.summary) == ("00001", ["duplicate-effect pay:7"])
    assert workspace.execute(sys.executable, "app.py").stdout == "00001"


def test_a_run_that_is_killed_inside_the_call_still_counts(workspace):
    source = """
        import os, signal, sys, agentsan
        @agentsan.tool(effect="pay:{order}")
        def charge(order):
            if "crash" in sys.argv: os.kill(os.getpid(), signal.SIGKILL)
        with agentsan.run("checkout", workflow_id="order-7") as run: charge(7)
        print([(one.rule, one.details["cause"]) for one in run.report.findings])
    """
    workspace.write("app.py", source)

    assert workspace.execute(sys.executable, "app.py", "crash").returncode == -9
    assert workspace.execute(sys.executable, "app.py").stdout == "[('duplicate-effect', 'resume')]\n"


def test_the_registry_excuses_what_is_idempotent(workspace):
    workspace.write("agentsan.toml", '[[resources]]\nid = "pay:*"\nidempotent = true\n')
    assert workspace.judge(PAYS + "    checkout(); checkout()") == []


@twins(
    {
        "status": (
            "duplicate-effect status:7",
            """
            import agentsan
            @agentsan.tool(effect="status:7")
            def tell(state): pass
            for _ in range(2):
                with agentsan.run("job", workflow_id="w"): tell("busy"); SAFE and tell("idle")
            """,
        )
    }
)
def test_each_run_of_a_workflow_may_toggle_a_status(workspace, source, arguments, expected):
    assert workspace.judge(source, *arguments) == expected


@pytest.mark.parametrize(("key", "duplicates"), [("old", 0), ("new", 0), ("other", 1)])
def test_the_key_of_any_earlier_deed_counts_whether_or_not_it_names_its_tenant(key, duplicates):
    deed = Deed("w", "", "http://pay/charge", "arguments", "old", (Evidence("main", "effect", "app.py", 1, "pay"),))
    earlier = Done("first", 0, 1, (deed, replace(deed, key="new", tenant="a")))
    run = RunReport(id="second", name="job", workflow_effects=(replace(deed, key=key, tenant="a"),))

    assert len(Known([earlier]).check(run, Settings()).findings) == duplicates
