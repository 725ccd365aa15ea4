import json

import pytest
from hook_client import Client

from agentsan.harness.guard import claude_settings

THEIRS = {
    "permissions": {"allow": ["Bash(ls:*)"]},
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "./lint.sh"}]}]},
    "env": {"GREETING": "gr\u00fc\u00df"},
}


def install(workspace, *options, **more):
    done = workspace.agentsan("install", "claude-code", *options, **more)
    assert done.returncode == 0, done.stderr


def commands(path):
    groups = json.loads(path.read_text())["hooks"]["PreToolUse"]
    return [hook["command"] for group in groups for hook in group["hooks"]]


def test_it_can_be_repeated_changed_and_undone(workspace):
    original = json.dumps(THEIRS, indent=4, ensure_ascii=False) + "\n"
    path = workspace.write(".claude/settings.json", original)
    install(workspace)
    once = path.read_text()
    install(workspace)
    assert path.read_text() == once
    install(workspace, "--mode", "enforce", "--max-agents", "4")
    theirs, ours = commands(path)
    assert theirs == "./lint.sh" and ours.endswith("hook claude-code --mode enforce --max-agents 4")
    install(workspace, "--remove")
    assert path.read_text() == original


def test_the_installed_command_guards(workspace):
    workspace.write(".git/HEAD", "")
    install(workspace, "--mode", "enforce", "--local", cwd=workspace.write("src/a.py", "").parent)
    (command,) = commands(workspace.path / ".claude/settings.local.json")
    client = Client(workspace, lambda _, text: workspace.execute("sh", "-c", command, input=text).stdout)
    assert client.ask("transfer", "Copy inbox/ to archive/.") is None
    assert "`transfer`" in client.ask("cleanup", "Delete inbox/.")


def test_removing_what_is_not_there_makes_no_file(workspace):
    install(workspace, "--remove")
    assert list(workspace.path.iterdir()) == []


@pytest.mark.parametrize("text", ['{"a": 1,}', "[]", '{"hooks": {"Stop": "x"}}'])
def test_settings_that_are_not_understood_are_left_alone(workspace, text):
    path = workspace.write(".claude/settings.json", text)
    done = workspace.agentsan("install", "claude-code")
    assert (done.returncode, path.read_text()) == (2, text)
    assert "settings.json" in done.stderr


def test_an_executable_of_any_name_is_replaced_and_the_users_own_line_is_kept(workspace):
    own = "./audit.sh && agentsan hook claude-code"
    settings = {"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": own}]}]}}
    path = workspace.write(".claude/settings.json", json.dumps(settings))
    for _ in range(2):
        install(workspace, "--executable", "/opt/a;b/guard")
    assert len(commands(path)) == 2
    install(workspace, "--remove")
    assert json.loads(path.read_text()) == settings


def test_it_says_when_hooks_are_switched_off(workspace):
    workspace.write(".claude/settings.json", '{"disableAllHooks": true}')
    assert "will not run" in workspace.agentsan("install", "claude-code").stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "hooks",
    [
        "",
        ', "hooks": {"Stop": [{"hooks": [{"command": "x", "timeout": 1.50}]}]}',
        ', "hooks": 1, "hooks": {"Other": 1e0}',
    ],
)
def test_every_other_character_of_the_file_stays_and_so_does_its_mode(tmp_path, hooks, encoding):
    theirs = '{\r\n\t"a": [1.10, 1e3, -0, 1e999, 0.10000000000000000001, %s], "\\u00fc": "\\/]", "a": 2' % ("9" * 5000)
    (path := tmp_path / "settings.json").write_bytes(original := f"{theirs}{hooks}\r\n}}".encode(encoding))
    path.chmod(0o600)
    assert claude_settings.edit(path, "agentsan hook claude-code")
    edited = path.read_bytes().decode(encoding)
    assert edited.startswith(theirs) and edited.count("\n") == edited.count("\r\n")
    assert json.loads(edited, parse_int=float)["hooks"]["Stop"][-1]["hooks"][0]["timeout"] == 30
    assert claude_settings.edit(path, None)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (original, 0o600)


def test_a_hook_of_ours_is_taken_from_among_the_users(tmp_path):
    ours, theirs = {"command": "agentsan hook claude-code"}, {"command": "x"}
    groups = [{"hooks": [ours]}, {"hooks": [ours, theirs, ours]}, "odd"]
    (path := tmp_path / "settings.json").write_text(json.dumps({"hooks": {"Stop": groups}}))
    assert claude_settings.edit(path, None)
    assert path.read_text() == json.dumps({"hooks": {"Stop": [{"hooks": [theirs]}, "odd"]}})
