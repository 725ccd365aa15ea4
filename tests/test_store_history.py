"""Predicting a run from earlier runs of its name."""

import sys
import time

import pytest
from store_fixtures import in_a_folder

from agentsan.config import settings
from agentsan.model import attributes, otlp
from agentsan.model.findings import RunReport
from agentsan.store import index, runs
from agentsan.store.durations import Durations
from agentsan.store.importing import analyse_and_save
from agentsan.store.location import Location

pytestmark = pytest.mark.usefixtures("store")


def remember(workspace, name, *seconds, **fields):
    durations = Durations(Location(workspace.store))
    for number, length in enumerate(seconds):
        durations.add(RunReport(id=f"{name}{number}{fields}", name=name, started=number, wall_seconds=length, **fields))
    durations.save()


def imported(workspace, seconds, labels=None, start=10**18):
    span = otlp.span("job", trace_id=1, span_id=1, start=start, end=start + int(seconds * 1e9), values={})
    path = str(workspace.write("trace.json", otlp.line([span], {}).decode()))
    (run,) = analyse_and_save(None, [path], settings.load(str(workspace.path)), labels or {}).runs
    return run


@pytest.mark.parametrize(
    ("history", "seconds", "predicted", "severities"),
    [
        ([2, 2, 3, 90, 1], 5, 2, ["note"]),
        ([2] * 5, 3.9, 2, []),
        ([2] * 4, 50, None, []),
        ([0.1] * 5, 0.9, 0.1, []),
        ([1] * 30 + [9] * 11, 10, 9, []),
    ],
    ids=["late", "under twice", "too little history", "under a second", "recent runs count"],
)
def test_a_run_is_held_to_the_median_of_earlier_ones(workspace, history, seconds, predicted, severities):
    remember(workspace, "job", *history)
    run = imported(workspace, seconds)
    assert (run.predicted_seconds, [one.severity for one in run.findings]) == (predicted, severities)
    assert run.verdict == "clean"


def test_other_names_failures_and_cut_off_runs_are_no_history(workspace):
    remember(workspace, "other", *[1] * 5)
    remember(workspace, "job", *[1] * 5, exit_status=1)
    remember(workspace, "job", *[1] * 5, losses=("killed",))
    assert imported(workspace, 50).predicted_seconds is None


def test_a_declared_prediction_wins(workspace):
    remember(workspace, "job", *[1] * 5)
    run = imported(workspace, 50, {"agentsan.predicted_seconds": 40})
    assert (run.predicted_seconds, run.findings) == (40, ())


def test_the_note_can_be_ignored(workspace):
    remember(workspace, "job", *[1] * 5)
    workspace.write("agentsan.toml", '[[ignore]]\nrule = "wall-time-blowup"\nreason = "varies"\n')
    run = imported(workspace, 50)
    assert (run.findings, [one.reason for one in run.ignored]) == ((), ["varies"])


@in_a_folder
def test_run_adds_to_history_and_notes_a_blowup_without_failing(workspace):
    remember(workspace, "app.py", *[0.01] * 4)
    assert workspace.run("pass").run["predicted_seconds"] is None
    late = workspace.run("time.sleep(1.2)")
    assert (late.status, late.run["predicted_seconds"]) == (0, 0.01)
    assert [(one["rule"], one["severity"]) for one in late.findings] == [("wall-time-blowup", "note")]


@in_a_folder
def test_runs_of_the_python_api_are_predicted_when_they_are_indexed(workspace):
    source = """
        import agentsan, time
        for seconds in [0] * 9 + [1.5]:
            with agentsan.run("request"): time.sleep(seconds)
    """
    assert workspace.execute(sys.executable, workspace.write("app.py", source)).returncode == 0
    with index.opened(None) as database:
        found = runs.newest(database)
    assert [run.predicted_seconds is not None for run in found] == [True] * 5 + [False] * 5
    assert [one.severity for one in found[0].findings] == ["note"]


@pytest.mark.parametrize(
    ("ending", "exception"),
    [
        ("raise TimeoutError", "TimeoutError"),
        ("sys.exit()", None),
        ("raise type('Exit', (Exception,), {})", None),
        ("pass", None),
    ],
)
def test_a_run_that_raises_says_so_and_predicts_nothing(workspace, ending, exception):
    source = f"""
        import agentsan, contextlib
        for _ in range(5):
            with contextlib.suppress(BaseException), agentsan.run("job"): {ending}
    """
    assert {run["exception"] for run in workspace.run(source).report["runs"]} == {exception}
    assert (
        imported(workspace, 9, {attributes.RUN_NAME: "job"}, start=time.time_ns()).predicted_seconds is None
    ) == bool(exception)
