"""Runs small programs under the real command, in a folder of their own."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import warm_command

AGENTSAN = [sys.executable, "-m", "agentsan"]

#: `turn` and `next_turn` are a sequencer: they force an order by a way that the recorder cannot see.
PRELUDE = """\
import asyncio, os, queue, shutil, sys, tempfile, threading, time
from concurrent import futures
from pathlib import Path
SAFE, _turn = "safe" in sys.argv, [0]
def write(name="f"): Path(name).write_text("x")
def read(name="f"): return Path(name).read_text()
def next_turn(): _turn.__setitem__(0, _turn[0] + 1)
def turn(n=1):
    while _turn[0] < n: time.sleep(0.002)
async def aturn(n=1):
    while _turn[0] < n: await asyncio.sleep(0.002)
def thread(target, *args):
    started = threading.Thread(target=target, args=args); started.start(); return started
def together(*targets):
    for one in [thread(target) for target in targets]: one.join()
write()
"""


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    report: dict

    @property
    def findings(self):
        return [finding for run in self.report["runs"] for finding in run["findings"]]

    @property
    def summary(self):
        return sorted(f"{one['rule']} {one['resource'] or ''}".replace("file:", "").strip() for one in self.findings)

    @property
    def run(self):
        (only,) = self.report["runs"]
        return only


class Workspace:
    def __init__(self, root):
        self.root, self.path, self.store = root, root / "work", root / "store"
        self.path.mkdir()
        self.environment = {"AGENTSAN_STORE": str(self.store)}

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def execute(self, *command, **options):
        options = {"capture_output": True, "text": True, "timeout": 120, "cwd": self.path} | options
        return subprocess.run(list(map(str, command)), env=os.environ | self.environment, **options)

    def agentsan(self, *arguments, **options):
        return self.execute(*AGENTSAN, *arguments, **options)

    def report(self, subcommand, *arguments, **options):
        output = self.root / "report.json"
        output.unlink(missing_ok=True)
        words = [subcommand, "--format", "json", "--output", str(output), *map(str, arguments)]
        if subcommand == "run" and not options:
            done = warm_command.run(words, self.path, os.environ | self.environment)
        else:
            done = self.agentsan(*words, **options)
        assert output.exists(), done.stderr
        return Result(done.returncode, done.stdout, done.stderr, json.loads(output.read_text()))

    def run(self, source, *arguments, flags=()):
        self.write("app.py", PRELUDE + textwrap.dedent(source))
        return self.report("run", *flags, "app.py", *arguments)

    def judge(self, source, *arguments, flags=()):
        """The findings of a program that must itself succeed, and be recorded whole."""
        result = self.run(source, *arguments, flags=flags)
        assert result.report["exit_status"] == 0, result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        assert [loss for run in result.report["runs"] for loss in run["losses"]] == []
        return result.summary


class WarmWorkspace(Workspace):
    """Forks every command that needs no pipe or other option, and not only `run`."""

    def agentsan(self, *arguments, **options):
        if options:
            return super().agentsan(*arguments, **options)
        return warm_command.run(list(map(str, arguments)), self.path, os.environ | self.environment)


def twins(cases):
    """Each case is a racy program that `SAFE` turns into its safe twin."""
    import pytest

    rows = [
        pytest.param(source, [mode], [] if mode == "safe" else [expected], id=f"{name}-{mode}")
        for name, (expected, source) in cases.items()
        for mode in ("racy", "safe")
    ]
    return pytest.mark.parametrize(("source", "arguments", "expected"), rows)
