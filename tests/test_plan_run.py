"""Running a plan, and the approval gate. A run patches its process, so each test has a process of its own."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from plan_cases import contract, inside, saved, subtask, tasks  # noqa: F401
from programs import AGENTSAN, PRELUDE

from agentsan import plan


def execute(workspace, document, source, arguments=""):
    """Runs the tasks with the `handlers` that the source defines."""
    saved(workspace, document)
    ending = f"done = agentsan.plan.execute('tasks.json', handlers, {arguments})\nprint(json.dumps(done.as_dict() | {{'results': done.results}}))"
    workspace.write("app.py", f"{PRELUDE}import json, agentsan.plan\n{textwrap.dedent(source)}\n{ending}")
    done = workspace.execute(AGENTSAN[0], "app.py", timeout=30)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def run(workspace, file, *flags):
    done = workspace.agentsan("plan", "run", file, "--format", "json", *flags)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, json.loads(done.stdout)


def of(result, key):
    return {one["id"]: one[key] for one in result["subtasks"]}


def rules(result):
    return {finding["rule"] for finding in result["runs"][0]["findings"]}


def test_sync_and_async_handlers_run_together_as_branches_with_their_contracts(workspace):
    lanes = [subtask(name, writes=[f"{name}/x"], contract=contract(name)) for name in "ab"]
    last = subtask("c", reads=["*/x"], after="ab")
    source = """
        def a(one): os.mkdir("a"); write("a/x"); next_turn(); turn(2); return one.contract.workspace
        async def b(one): await aturn(1); os.mkdir("b"); write("b/x"); next_turn(); return one.contract.workspace
        handlers = {"a": a, "b": b, "c": lambda one: read("a/x") + read("b/x")}
    """
    result = execute(workspace, tasks(*lanes, last, profile="critical", prompt_version="v7", model="m"), source)
    assert result["results"] == {"a": "lane-a", "b": "lane-b", "c": "xx"}
    assert of(result, "ran_with") == {"a": ["b"], "b": ["a"], "c": []}
    assert of(result, "locks")["c"] == ["read file:*/x"]
    (report,) = result["runs"]
    assert [report[key] for key in ("verdict", "plan_id", "prompt_version", "model")] == [
        "clean",
        result["id"],
        "v7",
        "m",
    ]


SHARING = """
    def handlers(one):
        write(one.id)
        if one.id in "ab": write("cache"); turn() if one.id == "a" else next_turn()
"""
TWO_WAVES = [subtask(name, writes=[name], after="ab" * (name in "cd"), command=f"touch {name}") for name in "abcd"]


@pytest.mark.parametrize("arguments", ["", "eager=True"])
def test_after_undeclared_sharing_the_rest_runs_serially(workspace, arguments):
    result = execute(workspace, tasks(*TWO_WAVES), SHARING, arguments)
    assert of(result, "ran_with") == {"a": ["b"], "b": ["a"], "c": [], "d": []}
    assert [entry["subtask"] for entry in result["dispatch_log"] if entry["event"] == "started"] == list("abcd")
    assert any(entry["event"] == "serialized" and "cache" in entry["reason"] for entry in result["dispatch_log"])
    assert "undeclared-access" in rules(result)


def test_a_fix_speaks_of_the_task_file(workspace):
    _, result = run(workspace, saved(workspace, tasks(subtask("a", writes=["a"], command="echo 1 >> log"))))
    (finding,) = result["runs"][0]["findings"]
    assert finding["fix"].startswith('add "log" to resource_access.writes of subtask a in tasks.json,')


def test_at_high_risk_the_rest_waits_for_a_person(workspace):
    document = tasks(*TWO_WAVES, risk_level="high")
    plan.approve(plan.check(document).id)
    result = execute(workspace, document, SHARING)
    assert of(result, "status") == {"a": "succeeded", "b": "succeeded", "c": "not-started", "d": "not-started"}
    rest = result["remainder"]
    assert run(workspace, rest["file"])[0] == 67
    plan.approve(rest["id"])
    status, resumed = run(workspace, rest["file"])
    assert (status, of(resumed, "ran_with")) == (0, {"c": [], "d": []})


def test_writes_that_the_registry_excuses_are_no_finding(workspace):
    document = tasks(
        *(subtask(name, writes=["n"]) for name in "ab"), shared_resources=[{"id": "n", "commutative": True}]
    )
    source = "handlers = {'a': lambda one: (write('n'), turn()), 'b': lambda one: (write('n'), next_turn())}"
    result = execute(workspace, document, source)
    assert (of(result, "ran_with")["a"], rules(result)) == (["b"], set())
    assert json.loads(workspace.agentsan("runs", "--format", "json").stdout)["verdict"] == "clean"


def test_eager_does_not_wait_for_the_wave(workspace):
    source = "handlers = {'a': lambda one: turn(1), 'b': lambda one: None, 'c': lambda one: next_turn()}"
    result = execute(workspace, tasks(subtask("a"), subtask("b"), subtask("c", after="b")), source, "eager=True")
    assert of(result, "ran_with")["c"] == ["a"]


def test_a_rate_limit_holds_a_subtask_back(workspace):
    limited = [{"id": "api:x", "rate_limit": "1 per 0.3s"}]
    document = tasks(*(subtask(name, reads=["api:x"]) for name in "ab"), shared_resources=limited)
    result = execute(workspace, document, "async def handlers(one): pass")
    assert of(result, "started")["b"] >= 0.3
    assert of(result, "locks")["b"] == ["read api:x", "slot api:x"]


def test_a_failure_skips_its_dependents_and_the_deleter_of_what_it_read(workspace):
    inbox = workspace.write("inbox/a.pdf", "x")
    work = [
        subtask("cleanup", deletes=["inbox"], command="rm -r inbox"),
        subtask("transfer", reads=["inbox/*.pdf"], command="exit 3"),
        subtask("notify", after=["transfer"], command="true"),
        subtask("other", command=["sh", "-c", "echo $AGENTSAN_SUBTASK"]),
        subtask("typo", command=["no-such-program"]),
    ]
    status, result = run(workspace, saved(workspace, tasks(*work)))
    assert (status, inbox.exists()) == (3, True)
    assert of(result, "status") == {
        "transfer": "failed",
        "other": "succeeded",
        "typo": "failed",
        "cleanup": "skipped",
        "notify": "skipped",
    }
    (log,) = workspace.store.glob("plans/*.dispatch.jsonl")
    assert [json.loads(line) for line in log.read_text().splitlines()] == result["dispatch_log"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_the_commands(workspace, how):
    work = subtask("a", command="echo $$; exec sleep 60"), subtask("b", after="a", command="touch b")
    command = [*AGENTSAN, "plan", "run", saved(workspace, tasks(*work)), "--format=json", "--output=result.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        child = int(process.stdout.readline())
        process.send_signal(how)
        assert process.wait(30) == 130
    result = json.loads((workspace.path / "result.json").read_text())
    assert (result["verdict"], of(result, "status")) == ("incomplete", {"a": "failed", "b": "not-started"})
    assert workspace.agentsan("report", "last").returncode == 67
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)
    assert not (workspace.path / "b").exists()


def test_nothing_starts_unless_all_can():
    with pytest.raises(plan.UsageError, match="a `command` or a handler for b"):
        plan.execute(tasks(subtask("a", command="touch a"), subtask("b")))
    with pytest.raises(plan.NotRunnable, match="waits for a person"):
        plan.execute(tasks(subtask("a", command="touch a"), risk_level="high"))
    assert os.listdir() == []


def test_an_approval_is_for_one_exact_plan(workspace):
    work = [subtask(name, writes=["x", name], command=f"touch {name}") for name in "ab"]
    file = saved(workspace, tasks(*work, risk_level="high"))
    status, waiting = run(workspace, file)
    assert (status, os.listdir()) == (67, ["tasks.json"])
    assert workspace.agentsan("plan", "approve", waiting["id"], input="n\n").returncode == 67
    shown = workspace.agentsan("plan", "approve", waiting["id"][:8], "--yes", "--reason", "looked it over").stdout
    assert "runs: touch a" in shown
    assert "a writes x and b writes x" in shown
    status, result = run(workspace, file)
    assert (status, result["answer"]["why"]) == (0, "looked it over")
    for changed in (tasks(work[0], work[1] | {"command": "rm x"}), tasks(*work, waves=["b", "a"])):
        assert plan.check(changed | {"risk_level": "high"}).decision == "escalated"


def test_a_refusal_stops_a_plan_that_was_checked_before_it():
    document = tasks(subtask("a", writes=["x"]), subtask("b", writes=["x"]), waves=["ab"])
    plan.approve(plan.check(document, on_conflict="escalate").id)
    approved = plan.check(document, on_conflict="escalate")
    assert approved.decision == "serialized"
    plan.reject(approved.id, "not today", who="ada")
    with pytest.raises(plan.NotRunnable, match="ada refused it"):
        plan.execute(approved, print)


def test_a_rejected_plan_cannot_be_approved():
    with pytest.raises(plan.UsageError, match="cannot be approved"):
        plan.approve(plan.check(tasks(subtask("a", after="a"))).id)


def test_whoever_approves_sees_why_two_writers_may_share_a_wave(workspace):
    work = (subtask(name, writes=["db:x"]) for name in "ab")
    check = plan.check(tasks(*work, risk_level="high", shared_resources=[{"id": "db:x", "commutative": True}]))
    assert "db:x: mutable, commutative" in workspace.agentsan("plan", "approve", check.id, "--yes").stdout


def test_handlers_may_be_keyed_by_numeric_ids(workspace):
    assert execute(workspace, tasks(subtask(1)), "handlers = {1: lambda one: one.id}")["results"] == {"1": "1"}


def test_nothing_starts_if_a_handler_is_no_function():
    started = []
    with pytest.raises(plan.UsageError, match="the handler for b: expected a function"):
        plan.execute(tasks(subtask("a"), subtask("b", after="a")), {"a": started.append, "b": "done"})
    assert not started


def test_the_command_itself_is_no_line_of_the_users(workspace):
    work = [subtask(name, writes=[name]) | {"command": "echo > status"} for name in "ab"]
    _, result = run(workspace, saved(workspace, tasks(*work)))
    assert "race" in rules(result)
    assert "__main__.py" not in json.dumps(result["runs"][0]["findings"])


def test_a_plan_that_its_program_cancels_leaves_no_run_incomplete(workspace):
    source = f"""
        import agentsan.plan
        async def work(subtask): deadline.reschedule(0); await asyncio.Event().wait()
        async def main():
            global deadline
            try:
                async with asyncio.timeout(None) as deadline: await agentsan.plan.execute_async({tasks(subtask("a"))}, work)
            except TimeoutError: print("late")
        asyncio.run(main())
    """
    result = workspace.run(source)
    assert (result.stdout, result.status) == ("late\n", 0)


A_TEST = "def test_it(tmp_path): (tmp_path / 'made').write_text('x')"
PYTEST = [sys.executable, "-B", "-m", "pytest", "-q", "test_it.py"]


def test_the_temporary_files_of_a_commands_tests_need_no_declaration(workspace, monkeypatch):
    workspace.write("test_it.py", A_TEST)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    status, result = run(workspace, saved(workspace, tasks(subtask("unit", reads=["test_it.py"], command=PYTEST))))
    assert (status, rules(result)) == (0, set())
    source = f"import agentsan, subprocess\nwith agentsan.branch(reads='.'): subprocess.run({PYTEST}, check=True)"
    assert workspace.judge(source) == []


@pytest.mark.parametrize(
    ("folder", "file", "expected"),
    [("../lane-a", "a/f", set()), ("../lane-a", "other", {"undeclared-access"}), (".", "a/f", {"undeclared-access"})],
)
def test_a_lane_may_do_what_it_declares_in_its_own_worktree_and_commit_it(workspace, folder, file, expected):
    workspace.write("a/f", "")
    git = "git -c user.name=t -c user.email=t@example.com -c commit.gpgsign=false"
    set_up = f"git init -q && git add . && {git} commit -qm start && git worktree add -q ../lane-a"
    subprocess.run(set_up, shell=True, cwd=workspace.path, check=True)
    command = f"cd {folder} && echo x > {file} && git add {file} && {git} commit -qm work"
    lane = subtask("a", writes=["a/**"], command=command, contract=contract("a"))
    _, result = run(workspace, saved(workspace, tasks(lane)))
    assert (of(result, "status"), rules(result)) == ({"a": "succeeded"}, expected)
