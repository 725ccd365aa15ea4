"""Programs that use mocks, fake the file system or change `sys.modules`, the first time before any run has begun."""

import sys

import pytest

SUITE = """
import asyncio, sys
from pathlib import Path
import agentsan

@agentsan.tool(writes="{path}")
async def save(path): Path(path).write_text("x")

def race_on(path):
    async def main(): await asyncio.gather(save(path), save(path))
    with agentsan.run("race") as run: asyncio.run(main())
    assert Path(path).read_text() == "x"
    assert [finding.rule for finding in run.report.findings] == ["race"]
    return list(run.report.blind_spots)

def test_first(fs):
    before = set(sys.modules)
    assert race_on("/only-here") == ["files on a fake file system"]
    assert [name for name in set(sys.modules) - before if name.startswith("agentsan")] == []

def test_on_the_real_one():
    assert race_on("real") == []

def test_again(fs):
    assert race_on("/only-here") == ["files on a fake file system"]
"""


runners = pytest.mark.parametrize("runner", [(), ("-m", "agentsan", "run")], ids=["plain", "command"])


@runners
def test_tests_after_one_with_pyfakefs_pass(workspace, runner):
    workspace.write("test_suite.py", SUITE)
    done = workspace.execute(sys.executable, *runner, "-m", "pytest", "-q", "test_suite.py")
    assert "3 passed" in done.stdout, done.stdout + done.stderr


def test_a_program_that_starts_pyfakefs_is_told_of_the_blind_spot(workspace):
    result = workspace.run("from pyfakefs.fake_filesystem_unittest import Patcher\nwith Patcher(): write()\nwrite()")
    assert (result.report["exit_status"], result.run["blind_spots"]) == (0, ["files on a fake file system"])


RACE = """
import sys, threading, types
from unittest import mock
import agentsan

def write():
    import sqlite3
    sqlite3.connect("db", isolation_level=None).executescript(
        "CREATE TABLE IF NOT EXISTS t (id integer PRIMARY KEY, n); UPDATE t SET n = 1 WHERE id = 1"
    )

def race(work):
    with agentsan.run("race") as run:
        threads = [threading.Thread(target=work) for _ in "ab"]
        for step in "start", "join":
            for thread in threads: getattr(thread, step)()
    print(sorted({finding.resource.partition(":")[0] for finding in run.report.findings}), *run.report.blind_spots)
"""
SECOND_COPY = "`sqlite3` was imported a second time: that copy is not recorded"
CHANGES = {
    "a tool is decorated under a patch": (
        'with mock.patch.dict(sys.modules): tool = agentsan.tool(writes="notes:1")(lambda: None)\nrace(tool)',
        ["['notes']"],
    ),
    "the first run is under a patch": ("with mock.patch.dict(sys.modules): race(int)\nrace(write)", ["[]", "['sql']"]),
    "a library is dropped": (
        "with mock.patch.dict(sys.modules): race(write)\nrace(write); race(write)",
        ["['sql']", f"[] {SECOND_COPY}", f"[] {SECOND_COPY}"],
    ),
    "a library is a mock or a stub at first": (
        """
sys.modules |= {"sqlite3": (fake := mock.Mock(["connect"])), "httpx": types.ModuleType("httpx")}
connect = fake.connect; race(int); print(fake.connect is connect)
del sys.modules["sqlite3"]; race(write)
""",
        ["[]", "True", "['sql']"],
    ),
}


@runners
@pytest.mark.parametrize("name", CHANGES)
def test_changes_to_the_table_of_modules_hide_no_race(workspace, runner, name):
    source, printed = CHANGES[name]
    workspace.write("app.py", RACE + source)
    done = workspace.execute(sys.executable, *runner, "app.py")
    assert done.stdout.splitlines() == printed, done.stderr


UNDER_A_MOCK = """
import httpx, pkgutil, pytest
def put():
    httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200))).put("http://service.test/1")
def in_turn():
    with agentsan.run("safe") as run:
        for _ in "ab": thread = threading.Thread(target=put); thread.start(); thread.join()
    print(run.report.verdict)

names = "httpx.Client", "threading.Thread.start", "builtins.open", "os.getcwd", "time.sleep"
with contextlib.ExitStack() as stack:
    for name in names * 2: PATCH
    mocks = list(map(pkgutil.resolve_name, names))
    with agentsan.run("first") as run: pass
    print(run.report.verdict, mocks == list(map(pkgutil.resolve_name, names)))
race(put); in_turn()
"""
PATCHES = {
    "mock": "stack.enter_context(mock.patch(name))",
    "monkeypatch": "stack.enter_context(pytest.MonkeyPatch.context()).setattr(name, mock.MagicMock())",
}


@pytest.mark.parametrize("name", PATCHES)
def test_probes_outlast_the_mocks_around_the_first_run(workspace, name):
    workspace.write("app.py", "import contextlib" + RACE + UNDER_A_MOCK.replace("PATCH", PATCHES[name]))
    done = workspace.execute(sys.executable, "app.py")
    assert done.stdout.splitlines() == ["clean True", "['http']", "clean"], done.stderr
