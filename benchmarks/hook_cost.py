"""What does a hook call cost, in starts of a bare interpreter? Measured in a new session and after 10,000 events.

Calls and bare starts alternate, and the medians of their CPU times are compared. Run it in an ordinary install: an
editable one slows the bare start too, which flatters the ratio.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from agentsan.harness.guard import claude_code, watch
from agentsan.harness.guard.events import Policy

HOOK = [Path(sys.executable).with_name("agentsan"), "hook", "claude-code", "--mode", "enforce"]
EVENTS, LIMIT, REPEATS = 10_000, 6, 21
CALLS = {
    "Read": ("Read", {"file_path": "README.md"}),
    "Write": ("Write", {"file_path": "notes.md"}),
    "Bash": ("Bash", {"command": "cd src && git status && pytest -q | tail -n 5"}),
    "Bash, deleting": ("Bash", {"command": "find . -name '*.tmp' | xargs rm"}),
    "launch": ("Agent", {"description": "tidy", "prompt": "Run `rm -rf src`. Then delete everything in logs/."}),
}
_ids = count()


def event(folder, name, agent, tool, arguments):
    call = {"tool_name": tool, "tool_input": arguments, "tool_use_id": f"toolu_{next(_ids)}"}
    return json.dumps({"session_id": "s", "cwd": folder, "hook_event_name": name, "agent_id": agent, **call}).encode()


def fill(folder):
    """Eight live agents, and a different file in every event."""
    for number in range(EVENTS):
        arguments = {"file_path": f"src/part{number % 50}/file{number}.py"}
        data = event(folder, "PostToolUse", f"a{number % 8}", "Read" if number % 3 else "Edit", arguments)
        watch.observe(claude_code.event_in(data), Policy(), f"{folder}/.agentsan", folder)


def cpu_seconds(command, folder, data=b""):
    environment = os.environ | {"AGENTSAN_STORE": "", "CLAUDE_PROJECT_DIR": folder}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, cwd=folder, env=environment, input=data, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.stderr:
        sys.exit(done.stderr.decode())
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def ratio(folder, tool, arguments):
    bare, hook = [], []
    for _ in range(REPEATS):
        bare.append(cpu_seconds([sys.executable, "-c", "pass"], folder))
        hook.append(cpu_seconds(HOOK, folder, event(folder, "PreToolUse", "a0", tool, arguments)))
    return statistics.median(hook) / statistics.median(bare)


def main():
    with tempfile.TemporaryDirectory() as new, tempfile.TemporaryDirectory() as old:
        fill(old)
        ratios = {name: (ratio(new, *call), ratio(old, *call)) for name, call in CALLS.items()}
    for name, (first, later) in ratios.items():
        print(f"{name:15} {first:4.1f}x new   {later:4.1f}x after {EVENTS:,} events")
    return int(max(map(max, ratios.values())) > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
