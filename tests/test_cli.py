"""The command's arguments, reports and exit statuses."""

import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from programs import PRELUDE

from agentsan.analysis.reports import as_text
from agentsan.analysis.rules.catalogue import RULES, manual
from agentsan.model.findings import Report, RunReport

ROOT = Path(__file__).parent.parent
RACY = PRELUDE + "together(write, write)\n"


def test_the_text_report(workspace):
    workspace.write("app.py", (ROOT / "tests/corpus/files/transfer_cleanup_racy.py").read_text())
    done = workspace.agentsan("run", "app.py")
    assert (done.returncode, done.stdout) == (66, "")
    assert re.sub(r"[\d.]+ s\)", "T)", done.stderr) == (
        "error[destructive-race] inbox/ (20 files) can be deleted while it is being copied\n"
        '  read    transfer  app.py:12  await asyncio.to_thread(shutil.copytree, "inbox", "archive")\n'
        '  delete  cleanup   app.py:17  shutil.rmtree("inbox")\n'
        "  Both start at app.py:24 (asyncio.gather) and neither waits for the other.\n"
        "  Downstream: writes to archive/ (20 files).\n"
        "  Fix: make cleanup wait for transfer.\n"
        "\n"
        "agentsan: 1 error (app.py, T)\n"
    )


def test_the_text_report_does_not_overstate_what_is_clean():
    crashed = RunReport(id="1", name="a", exit_status=1, budget={"max_tokens": 5, "tokens": 5})
    assert as_text.render(Report((crashed,))).splitlines() == [
        "note: nothing spent any `max_tokens`, so that budget checked nothing",
        "agentsan: clean as far as it ran (a, 0.00 s, exit status 1)",
    ]
    raised = Report((RunReport(id="1", name="a", exception="OSError"), RunReport(id="2", name="b")))
    assert as_text.render(raised).splitlines()[:2] == [
        "agentsan: clean as far as it ran (a, 0.00 s, raised OSError)",
        "agentsan: clean (b, 0.00 s)",
    ]
    several = Report((RunReport(id="1", name="a", losses=("cut off",)), RunReport(id="2", name="b")))
    assert as_text.render(several).splitlines()[-1] == "agentsan: 2 runs: 1 incomplete, 1 clean"


def test_analyze_repeats_the_report_of_run(workspace):
    recorded = workspace.run("together(write, write)", flags=["--name", "n", "--prompt-version", "v7", "--model", "m"])
    assert [recorded.run[key] for key in ("name", "prompt_version", "model")] == ["n", "v7", "m"]
    assert workspace.report("analyze", workspace.store).report == recorded.report


@pytest.mark.parametrize(
    ("source", "status"), [("", 0), ("sys.exit(3)", 3), ("together(write, write); sys.exit(3)", 66)]
)
def test_exit_statuses(workspace, source, status):
    result = workspace.run(source)
    assert (result.status, result.report["exit_status"]) == (status, 3 if source else 0)


def test_a_fingerprint_survives_moved_lines_and_temporary_names(workspace):
    source = "name = tempfile.mktemp(dir='.')\ntogether(lambda: write(name), lambda: write(name))"
    first, second = workspace.run(source), workspace.run("\n\n" + source)
    other = workspace.run("together(write, read)")
    assert first.findings[0]["resource"] != second.findings[0]["resource"]
    assert first.findings[0]["fingerprint"] == second.findings[0]["fingerprint"] != other.findings[0]["fingerprint"]


def test_the_default_store_ignores_itself_in_git(workspace):
    workspace.environment.clear()
    workspace.judge("")
    assert (workspace.path / ".agentsan/.gitignore").read_text() == "*\n"


def test_a_console_script(workspace):
    workspace.write("test_it.py", RACY + "def test_nothing(): pass")
    assert workspace.report("run", "pytest", "-q", "test_it.py").summary == ["race f"]


def test_python_started_by_a_shell(workspace):
    workspace.write("app.py", RACY)
    assert workspace.report("run", "--", "sh", "-c", f"{sys.executable} app.py").summary == ["race f"]


def test_another_virtual_environment(workspace):
    venv.create(workspace.root / "other")
    workspace.write("app.py", RACY + "import importlib.util; print(importlib.util.find_spec('opentelemetry'))")
    result = workspace.report("run", "--", workspace.root / "other/bin/python", "app.py")
    assert (result.summary, result.stdout, result.run["losses"]) == (["race f"], "None\n", [])


@pytest.mark.parametrize(
    ("command", "reason"), [([sys.executable, "-I", "-c", "1"], "-I stops Python"), (["true"], "started no Python")]
)
def test_a_program_that_cannot_be_recorded_says_why(workspace, command, reason):
    result = workspace.report("run", "--no-trace", "--", *command)
    assert result.status == 67 and reason in result.run["losses"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "nothing to run"),
        (["run", "missing.py"], "missing.py: no such script"),
        (["run", "--confirm", "app.py"], "unrecognized arguments: --confirm; see `agentsan run --help`"),
        ([], "first steps:"),
        (["rn"], "did you mean `run`?"),
        (["app.py"], "did you mean `agentsan run app.py ...`?"),
        (["run", "--output", "no/folder.json", "empty"], "the folder no does not exist"),
        (["run", "app"], "did you mean `app.py`?"),
        (["run", "sh go.sh"], "without quotes"),
        (["run", "go.sh"], "go.sh is not Python, and is not executable"),
        (["analyze", "missing"], "missing: No such file"),
        (["analyze", "empty"], "empty: the file is empty"),
        (["analyze", "prose"], "prose: not an OTLP trace"),
        (["analyze", "."], "holds no trace files"),
        (["explain", "lost-updates"], "did you mean `lost-update`?"),
    ],
)
def test_bad_usage_names_its_cause(workspace, arguments, message):
    workspace.write("empty", ""), workspace.write("prose", "hello")
    workspace.write("app.py", ""), workspace.write("go.sh", "true")
    done = workspace.agentsan(*arguments)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


def test_a_shell_script_in_this_folder_is_not_taken_for_python(workspace):
    workspace.write("app.py", RACY)
    workspace.write("go", f"#!/bin/sh\n{sys.executable} app.py\n").chmod(0o755)
    assert workspace.report("run", "go").summary == ["race f"]


def test_options_that_will_not_do_what_was_meant_draw_a_warning(workspace):
    workspace.write("app.py", "")
    done = workspace.agentsan("run", "--output", "audit.html", "app.py", "--no-watch")
    assert done.returncode == 0
    assert "add --format html" in done.stderr and "--no-watch comes after the program" in done.stderr


def test_report_takes_a_name_or_nothing(workspace):
    workspace.run("together(write, write)", flags=["--name", "first"])
    workspace.run("", flags=["--name", "second"])
    assert [workspace.report("report", *which).run["name"] for which in (["first"], [])] == ["first", "second"]


def test_explain_and_the_docs_print_the_same_text(workspace):
    page = (ROOT / "docs/rules.md").read_text()
    assert page == manual(), "run `make docs`"
    assert workspace.agentsan("explain", "race").stdout in page
    assert [line.split()[0] for line in workspace.agentsan("explain").stdout.splitlines()] == list(RULES)


def test_a_closed_pipe_does_not_change_the_status(workspace):
    workspace.judge("together(write, write)")
    reader = subprocess.Popen(["true"], stdin=subprocess.PIPE)
    reader.wait()
    done = workspace.agentsan("analyze", workspace.store, capture_output=False, stdout=reader.stdin)
    reader.stdin.close()
    assert done.returncode == 66


def test_a_recorder_that_fails_halfway_through_starting_is_never_clean(workspace):
    workspace.write("broken/ctypes.py", "raise RuntimeError('no ctypes today')")
    workspace.write("app.py", "open('f', 'w').close(); print('ran')")
    workspace.environment["PYTHONPATH"] = str(workspace.path / "broken")
    done = workspace.agentsan("run", "app.py")
    assert (done.returncode, done.stdout) == (67, "ran\n")
    assert "no ctypes today" in done.stderr
