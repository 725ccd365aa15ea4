"""Spoilt task files, settings, shell commands and hook events."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from fuzzing import spoilt, spoilt_bytes, survives
from hook_client import Client
from test_shell import CASES

from agentsan.config import settings
from agentsan.harness.guard import claude_code, watch
from agentsan.harness.guard.events import Policy
from agentsan.harness.plans import checker, documents, task_files
from agentsan.harness.plans.problems import OnConflict
from agentsan.model.errors import UsageError
from agentsan.shell import reader

TESTS = Path(__file__).parent
PLANS = sorted((TESTS / "plans").iterdir())
SETTINGS = re.search(r"```toml\n(.*?)```", (TESTS.parent / "docs/configuration.md").read_text(), re.DOTALL)[1]
YAML = [b"&a ", b"*a", b"<<: ", b"? ", b"!!x ", b"- ", b": ", b"---\n", b"\t", b"\0", b'"\\ud800"', b'"\\U99999999"']
SHELL = [one.encode() for one in (*"'\"`$(){}[]<>|&;\\*~=#\n\0", "$(", "${", "<<E\n", " -", " --", "~\0", "f() ", " -exec ")]  # fmt: skip


def test_spoilt_task_files(tmp_path):
    def attempt(chance):
        source = chance.choice(PLANS)
        as_text = chance.random() < 0.3
        data = spoilt_bytes(chance, source.read_bytes(), YAML) if as_text else json.dumps(spoilt(chance, documents.read(source))).encode()  # fmt: skip
        (path := tmp_path / source.name).write_bytes(data)
        tasks = task_files.load(path)
        checker.judge(tasks, chance.choice(list(OnConflict)), settings.Settings(), str(tmp_path))
        task_files.as_file(tasks)

    survives(attempt, 400)


def test_spoilt_settings(tmp_path):
    def attempt(chance):
        (tmp_path / settings.FILE_NAME).write_bytes(
            spoilt_bytes(chance, SETTINGS.encode(), [b"9" * 5000, b"[", b"inf"])
        )
        settings.load(str(tmp_path))

    survives(attempt, 300)
    survives(lambda chance: settings.parse(spoilt(chance, tomllib.loads(SETTINGS)), "agentsan.toml"), 500)


@pytest.mark.parametrize("on_disk", [False, True])
def test_spoilt_shell_commands(tmp_path, on_disk):
    def attempt(chance):
        command = chance.choice(("; ", " | ", " ")).join(chance.sample(list(CASES), 2))
        words = command.split(" ")
        shorter = " ".join(word for word in words if chance.random() < 0.7)
        text = spoilt_bytes(chance, command.encode(), SHELL).decode(errors="surrogateescape")
        for one in (shorter, text):
            reader.read(one, str(tmp_path), on_disk=on_disk)

    survives(attempt, 500)


def test_spoilt_hook_events(workspace):
    """The hook catches whatever is raised, but then the call goes unchecked. Only what is no event may be refused."""
    events = []
    client = Client(workspace, lambda _, text: events.append(json.loads(text)))
    client.launch("a", "Copy inbox/ to archive/, and edit `notes.md`.")
    client.bash("a", "cp -r inbox archive")
    client.read("", "notes.md")
    client.file("a", "Edit", "notes.md")
    client.use("", "Glob", {"pattern": "inbox/*", "path": "."})
    client.bash("", "rm -r inbox")
    client.stop("a")

    def attempt(chance):
        data = json.dumps(spoilt(chance, chance.choice(events))).encode()
        try:
            event = claude_code.event_in(spoilt_bytes(chance, data) if chance.random() < 0.1 else data)
        except ValueError as error:
            assert isinstance(error, json.JSONDecodeError) or "hook event" in str(error), error
            raise UsageError(error) from None
        if event is not None:
            watch.observe(event, Policy(chance.random() < 0.5), str(workspace.store), str(workspace.path))

    survives(attempt, 250)
