"""Checks that a program cannot tell it is recorded: CPython's own tests must end the same with and without."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ASYNCIO = ("locks", "queues", "taskgroups", "timeouts", "waitfor", "threads", "futures", "futures2", "runners")
OTHERS = ("queue", "thread", "shutil", "pathlib", "tempfile", "sqlite3")
MODULES = [*(f"test.test_asyncio.test_{name}" for name in ASYNCIO), *(f"test.test_{name}" for name in OTHERS)]


def run_suite(output, modules):
    # A shell's background job ignores SIGINT, and the tests that wait for one would then loop until memory ran out.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromNames(modules).run(result)
    outcomes = {test.id(): "skipped" for test, _ in result.skipped}
    outcomes |= {test.id(): "failed" for test, _ in result.failures + result.errors}
    details = {test.id(): text for test, text in result.failures + result.errors}
    Path(output).write_text(json.dumps({"count": result.testsRun, "outcomes": outcomes, "details": details}))


def results(prefix):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "results.json")
        command = [*prefix, sys.executable, Path(__file__).resolve(), "--inner", output, *(sys.argv[1:] or MODULES)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode or not output.exists():
            sys.exit(f"exit status {done.returncode}\n{done.stderr[-4000:]}")
        return json.loads(output.read_text())


def main():
    if not (importlib.util.find_spec("test") and importlib.util.find_spec("test.test_queue")):
        print("This Python was installed without its `test` package.")
        return 1 if os.environ.get("CI") else 0
    with ThreadPoolExecutor(2) as pool:
        plain, recorded = pool.map(results, [[], [sys.executable, "-m", "agentsan", "run", "--"]])
    differing = dict(plain["outcomes"].items() ^ recorded["outcomes"].items())
    for name in sorted(differing):
        print(
            f"{name}: {plain['outcomes'].get(name, 'passed')} without, {recorded['outcomes'].get(name, 'passed')} with"
        )
        print(recorded["details"].get(name, ""))
    print(f"CPython's tests: {plain['count']} without agentsan, {recorded['count']} with, {len(differing)} differ")
    return int(bool(differing) or plain["count"] != recorded["count"])


if __name__ == "__main__":
    sys.exit(run_suite(sys.argv[2], sys.argv[3:]) if sys.argv[1:2] == ["--inner"] else main())
