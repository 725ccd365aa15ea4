"""The hook as Claude Code starts it: a process for each event."""

import json
import os
import subprocess
import sys

import pytest
from hook_client import Client
from programs import AGENTSAN


@pytest.fixture
def client(workspace):
    def call(words, text):
        done = workspace.agentsan("hook", *words, input=text)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    workspace.environment["CLAUDE_PROJECT_DIR"] = str(workspace.path)
    return Client(workspace, call)


def removal(client):
    return client.event("PreToolUse", tool_name="Bash", tool_input={"command": "rm -r inbox"}, tool_use_id="t")


def at_once(workspace, events, *options):
    """Every process is started, and waiting for its input, before any gets it."""
    command, pipes = [*AGENTSAN, "hook", "claude-code", *options], dict.fromkeys(("stdin", "stdout", "stderr"), -1)
    environment = os.environ | workspace.environment
    hooks = [subprocess.Popen(command, cwd=workspace.path, env=environment, text=True, **pipes) for _ in events]
    for hook, event in zip(hooks, events, strict=True):
        hook.stdin.write(event)
        hook.stdin.flush()
    for hook in hooks:
        hook.stdin.close()
        hook.stdin = None
    outputs = [hook.communicate(timeout=100) for hook in hooks]
    assert {error for _, error in outputs} == {""}
    return [output for output, _ in outputs]


def test_warn_tells_the_model_and_enforce_denies(client):
    client.ask("transfer", "Copy inbox/ to archive/.")
    warned = json.loads(client.call(["claude-code"], removal(client)))["hookSpecificOutput"]
    denied = json.loads(client.call(["claude-code", "--mode=enforce"], removal(client)))["hookSpecificOutput"]
    reason = warned["additionalContext"]
    assert "Wait for agent `transfer`" in reason
    assert warned == {"hookEventName": "PreToolUse", "additionalContext": reason}
    assert denied == {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}


def test_fifty_hooks_at_once_lose_nothing_and_agree(client, workspace):
    launch = {"tool_name": "Agent", "tool_input": {"prompt": "Think."}}
    read = {"tool_name": "Read", "tool_input": {"file_path": "a"}}
    events = [client.event("PreToolUse", **launch, tool_use_id=f"l{n}") for n in range(25)]
    events += [client.event("PostToolUse", **read, tool_use_id=f"r{n}") for n in range(25)]
    answers = at_once(workspace, events, "--mode", "enforce", "--max-launches", "7")
    assert answers[:25].count("") == 7
    (trace,) = workspace.store.glob("traces/*/*.otlp.jsonl")
    assert len(trace.read_text().splitlines()) == 50
    assert workspace.report("analyze", trace).run["usage"]["tool_calls"] == 25


def test_of_simultaneous_overwrites_one_goes_through(client, workspace):
    def events(name, tool):
        arguments = {"file_path": str(workspace.path / "todo.md")}
        return [client.event(name, agent, tool_name=tool, tool_input=arguments, tool_use_id=agent) for agent in "abcd"]

    at_once(workspace, events("PostToolUse", "Read"))
    assert at_once(workspace, events("PreToolUse", "Write"), "--mode", "enforce").count("") == 1


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["claude-code"], ""),
        (["claude-code"], "[1]"),
        (["claude-code"], "{}"),
        (["claude-code", "--mode", "strict"], "{}"),
        (["claude-code", "--max-agents"], "{}"),
        (["claude-code", "--store", "/dev/null/store"], '{"hook_event_name": "Stop"}'),
        ([], "{}"),
    ],
)
def test_its_own_faults_block_nothing(workspace, words, text):
    done = workspace.agentsan("hook", *words, input=text)
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.startswith("agentsan: ") and "Traceback" not in done.stderr


def test_damaged_state_is_replaced_and_an_unwritable_trace_stops_no_decision(client, workspace):
    client.send("Stop")
    (state,) = workspace.store.glob("index/*.sqlite3")
    state.write_bytes(b"damaged" * 1000)
    client.ask("transfer", "Copy inbox/ to archive/.")
    for trace in list(workspace.store.glob("traces/*/*")):  # The new state starts a new run, if a second has passed.
        trace.unlink()
        trace.mkdir()
    done = workspace.agentsan("hook", "claude-code", input=removal(client))
    assert "transfer" in done.stdout and "missing from the trace" in done.stderr


def test_state_that_is_damaged_only_past_its_header_is_replaced_too(client, workspace):
    client.send("Stop")
    (state,) = workspace.store.glob("index/*.sqlite3")
    whole = state.read_bytes()
    state.write_bytes(whole[:4096].ljust(len(whole), b"\xff"))
    client.ask("transfer", "Copy inbox/ to archive/.")
    assert "transfer" in client.ask("cleanup", "Delete inbox/.")


def test_the_store_stays_in_the_project_wherever_the_agent_goes(client, workspace):
    workspace.environment["AGENTSAN_STORE"] = ""
    client.session, client.folder = "../../out", workspace.root
    client.send("Stop")
    assert [path.name for path in workspace.root.iterdir()] == ["work"]
    assert (workspace.path / ".agentsan/.gitignore").read_text() == "*\n"
    assert len(list(workspace.path.glob(".agentsan/traces/*/*.otlp.jsonl"))) == 1


def test_nothing_slow_is_imported(client, workspace):
    client.send("Stop")
    command = sys.executable, "-X", "importtime", *AGENTSAN[1:], "hook", "claude-code"
    lines = workspace.execute(*command, input=removal(client)).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert "tree_sitter" in imported
    assert not imported & {"argparse", "dataclasses", "msgspec", "opentelemetry", "sqlalchemy"}
