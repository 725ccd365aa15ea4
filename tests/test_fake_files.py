"""A suite in which some tests use pyfakefs, the first of them before any run has begun."""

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


@pytest.mark.parametrize("runner", [(), ("-m", "agentsan", "run")], ids=["plain", "command"])
def test_later_tests_pass(workspace, runner):
    workspace.write("test_suite.py", SUITE)
    done = workspace.execute(sys.executable, *runner, "-m", "pytest", "-q", "test_suite.py")
    assert "3 passed" in done.stdout, done.stdout + done.stderr


def test_a_program_that_starts_it_is_told_of_the_blind_spot(workspace):
    result = workspace.run("from pyfakefs.fake_filesystem_unittest import Patcher\nwith Patcher(): write()\nwrite()")
    assert (result.report["exit_status"], result.run["blind_spots"]) == (0, ["files on a fake file system"])
