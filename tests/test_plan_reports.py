"""The `plan` commands in SARIF, Markdown and HTML, and the words for what a run of a task file finds."""

import json
import re

import pytest
from documents import row, valid_sarif
from markdown_it import MarkdownIt
from plan_cases import inside, proposal, saved, subtask, tasks  # noqa: F401
from programs import WarmWorkspace

from agentsan import cli, plan
from agentsan.harness.plans import as_sarif, summaries, task_files

TASKS = """\
risk_level: {risk}
subtasks:
- id: a
  resource_access: {{writes: [f]}}
- description: second
  id: b
  resource_access: {{reads: [f]}}
plan:
  waves:
  - execution_strategy: parallel
    subtask_ids:
    - a
    - {second}
"""


@pytest.fixture
def workspace(tmp_path):
    return WarmWorkspace(tmp_path.resolve())


def results(text):
    (run,) = valid_sarif(text)["runs"]
    assert all(run["tool"]["driver"]["rules"][one["ruleIndex"]]["id"] == one["ruleId"] for one in run["results"])
    return [
        (one["ruleId"], one["level"], *map(place, one["locations"] + one["relatedLocations"])) for one in run["results"]
    ]


def place(location):
    found = location.get("physicalLocation")
    return found and f"{found['artifactLocation']['uri']}:{found['region']['startLine']}"


@pytest.mark.parametrize(
    ("risk", "second", "expected"),
    [
        ("low", "b", [("plan/conflict", "warning", "t.yaml:3", "t.yaml:6", "t.yaml:12", "t.yaml:13")]),
        (
            "high",
            "c",
            [
                ("plan/missing-subtask", "error", "t.yaml:6"),
                ("plan/unknown-subtask", "error", "t.yaml:13"),
                ("plan/high-risk", "warning", "t.yaml:1"),
            ],
        ),
        ("low", "[]", [("plan/schema", "error", "t.yaml:8")]),
    ],
)
def test_sarif_points_into_the_task_file(workspace, risk, second, expected):
    workspace.write("t.yaml", TASKS.format(risk=risk, second=second))
    assert results(as_sarif.render(plan.check("t.yaml"), "t.yaml", None, "1")) == expected


def test_sarif_of_a_separate_plan_a_pipe_and_a_refusal(workspace):
    workspace.write("t.json", json.dumps(tasks(subtask("a"), subtask("b")), indent="\t"))
    saved(workspace, proposal("ac"), "p.json")
    done = workspace.agentsan("plan", "check", "t.json", "--plan", "p.json", "--format", "sarif")
    assert (done.returncode, [one[2] for one in results(done.stdout)]) == (66, ["t.json:13", "p.json:1"])
    plan.reject(plan.check("t.json").id)
    assert results(as_sarif.render(plan.check("t.json"), "-", None, "1")) == [("plan/refused", "error", None)]


def test_every_problem_has_a_rule():
    assert set(plan.Code) <= set(summaries.SUMMARIES)


def test_a_run_names_its_subtasks_and_keeps_its_report_apart_from_their_output(workspace):
    source = """\
        subtasks:
        - {id: a, resource_access: {writes: [a]}, command: "echo noise; echo 1 > f"}
        - {id: b, resource_access: {writes: [b]}, command: "echo 2 > f; exit 3"}
    """
    workspace.write("t.yaml", source)
    done = workspace.agentsan("plan", "run", "t.yaml", "--no-trace", "--format", "sarif")
    found = {rule: sorted(places) for rule, _, *places in results(done.stdout)}
    assert (done.returncode, found["plan/subtask-failed"], found["race"]) == (
        66,
        ["t.yaml:3"],
        ["t.yaml:2", "t.yaml:3"],
    )
    assert "Subtasks a and b of t.yaml run side by side" in done.stderr
    page = workspace.agentsan("plan", "run", "t.yaml", "--no-trace", "--format", "markdown").stdout
    assert page.startswith("# Plan ") and "## Dispatch log" in page and "noise" not in page
    assert row(page.partition("## A. ")[2], "plan").startswith("plan | a and b")
    listed = workspace.agentsan("runs", "--format", "markdown").stdout
    assert "findings" in row(listed, "plan")


def test_a_slow_run_of_a_task_file_blames_a_subtask(workspace):
    saved(workspace, tasks(subtask("nap", estimated_seconds=0.05, command="sleep 0.3")))
    done = workspace.agentsan("plan", "run", "tasks.json", "--no-trace", "--format", "json")
    assert {one["fix"] for one in json.loads(done.stdout)["runs"][0]["findings"]} == {
        "speed up nap, or correct the prediction."
    }


def test_names_from_a_task_file_stay_text(workspace):
    odd = "<b>`a`|*b* [d](http:e) @me \x1b[2K\n# x"

    def report(name, form):
        work = subtask(name, writes=[f"kv:{name}"]), subtask("b", writes=[f"kv:{name}"])
        waves = [{"subtask_ids": [name, "b"], "execution_strategy": "parallel"}]
        saved(workspace, tasks(*work, objective=name, plan={"waves": waves}))
        text = workspace.agentsan("plan", "check", "tasks.json", "--format", form).stdout
        assert text.replace("\n", "").isprintable()
        return MarkdownIt("commonmark").enable("table").render(text) if form == "markdown" else text

    assert "\\[d\\](http:e)" in valid_sarif(report(odd, "sarif"))["runs"][0]["results"][0]["message"]["text"]
    for form in ("markdown", "html"):
        page, twin = (re.findall(r"<(?!code)(\w+)", report(name, form)) for name in (odd, "plain"))
        assert page == twin and "table" in page


def test_an_empty_registry_is_none_and_says_so():
    work = subtask("a", writes=["db:x"]), subtask("b", reads=["db:x"])
    absent, empty = plan.check(tasks(*work)), plan.check(tasks(*work, shared_resources=[]))
    assert (empty.id, empty.decision, absent.suggestions) == (absent.id, "accepted", ())
    assert empty.id == "72e41d88e8bb2a68a075"
    assert "db:x" in empty.suggestions[0]
    again = plan.check(json.loads(task_files.as_file(absent.tasks)))
    assert (again.id, again.suggestions) == (absent.id, ())


def test_a_run_takes_a_baseline(workspace):
    saved(workspace, tasks(*(subtask(name, writes=[name], command="echo 1 > f") for name in "ab")))
    run = ("plan", "run", "tasks.json", "--no-trace", "--baseline", "known.json")
    assert workspace.agentsan(*run, "--update-baseline").returncode == 0
    done = workspace.agentsan(*run, "--output", "report.txt")
    assert (done.returncode, "error[" in done.stderr) == (0, False)
    assert "ignored[race]" in (workspace.path / "report.txt").read_text()


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("plan check tasks.json --output ./tasks.json", 2, "would replace this command's input"),
        ("run --output app.py -- python app.py", 2, "would replace this command's input"),
        ("run --output app.py -m app", 2, "would replace a program or its settings"),
        ("plan tasks.json", 2, "did you mean `agentsan plan check tasks.json`?"),
        ("plan chek", 2, "did you mean `check`?"),
        ("plan run tasks.json --max-parallel 0", 2, "--max-parallel: expected"),
        ("explain plan/cycle", 0, "in a circle"),
    ],
)
def test_a_slip_on_the_command_line_is_explained(workspace, capsys, words, status, said):
    saved(workspace, tasks(subtask("a")))
    workspace.write("app.py", "")
    assert cli.main(words.split()) == status
    assert said in "".join(capsys.readouterr())
