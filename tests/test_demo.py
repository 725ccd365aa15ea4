from agentsan.dashboard import sentences, snapshot, trends
from agentsan.dashboard.selection import Filters, select


def test_the_demo_plants_a_regression_that_the_dashboard_names(workspace):
    workspace.write("agentsan.toml", "not settings that the demo may read")
    done = workspace.agentsan("demo", "--runs", 48)
    assert done.returncode == 0, done.stderr
    assert "48/48" in done.stderr
    assert done.stdout.split()[-2:] == ["agentsan", "dashboard"]
    assert [path.name for path in workspace.path.iterdir()] == ["agentsan.toml"]

    whole = snapshot.read(str(workspace.store))
    assert len(whole.proposals) == 48
    assert len(whole.runs) == sum(one.failure != "rejected" for one in whole.proposals)
    assert len(whole.waiting) == 2
    assert set(whole.findings.query("rule == 'lost-update'")["prompt_version"]) == {"v8"}
    said = sentences.of_verdict(trends.summarise(select(whole, Filters())).verdict)
    assert any("rose" in one and "with prompt v8, on both models" in one for one in said), said


def test_too_few_runs_are_bad_usage(workspace):
    done = workspace.agentsan("demo", "--runs", 1)
    assert (done.returncode, "--runs 1" in done.stderr, workspace.store.exists()) == (2, True, False)
