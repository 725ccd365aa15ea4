"""The guard's decisions over whole sessions. The hook runs in this process; test_hook.py starts real ones."""

import io
import sys
import time

import pytest
from hook_client import Client

from agentsan.cli import hook


@pytest.fixture
def client(workspace, monkeypatch, capsys):
    def call(words, text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        assert hook.main(words) == 0
        printed = capsys.readouterr()
        assert printed.err == ""
        return printed.out

    monkeypatch.chdir(workspace.path)
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    monkeypatch.setenv("AGENTSAN_STORE", str(workspace.store))
    (workspace.path / ".git").mkdir()
    return Client(workspace, call)


@pytest.fixture
def pair(client):
    assert client.launch("a", "Copy everything in inbox/ to archive/.") is None
    assert client.launch("b", "Refactor ui/.") is None
    return client


@pytest.fixture
def later(monkeypatch):
    def skip(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return skip


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf inbox",
        "cd ui && mv ../inbox/a.txt .",
        "sudo bash -c 'rm -rf in*'",
        "find . -name '*.txt' | xargs rm",
        "rm -rf .",
        "cd ui && git reset --hard",
        "git stash",
        "git checkout other",
        "git clean -fd",
        "git clean -fd -e ui",
        "git restore $(git diff --name-only)",
        "git worktree remove archive",
    ],
)
def test_destroying_a_live_agents_paths_waits_for_it(pair, command):
    assert "Wait for agent `a`" in pair.bash("b", command)
    pair.stop("a")
    assert pair.bash("b", command) is None


def test_ordinary_work_is_left_alone(pair):
    assert pair.bash("a", "ls; grep -rn TODO .; git status; find . -name '*.css'; pytest > /tmp/out.txt") is None
    for command in (
        "rm ui/old.css inbox2; mv ui/a ui/b",
        "cd ui && git checkout -- . && git clean -fd",
        "git checkout -b feature && git add -A && git commit -m 'rm -rf inbox'",
        "find . -name __pycache__ -exec rm -rf {} +; find . -name '*.pyc' -delete",
        "git clone ../lib vendor/lib && cd vendor/lib && git checkout v1",
        "echo hi > inbox/scratch.txt",
        "rm inbox/scratch.txt",
        "pytest > /tmp/out.txt",
    ):
        assert pair.bash("b", command) is None, command
    assert pair.bash("a", "pytest > /tmp/out.txt; rm inbox/done.txt") is None


def test_git_clean_spares_what_it_excludes(pair):
    assert pair.bash("b", "git clean -fd -e inbox -e archive") is None
    assert pair.bash("b", "git clean -fdX -e inbox -e archive")


def test_touched_paths_are_claimed_and_bind_the_main_agent_too(pair):
    pair.read("b", "lib/x.py")
    assert "has been using `lib/x.py`" in pair.bash("", "rm -r lib")
    assert pair.bash("", "rm lib/y.py lib/*.md") is None
    assert pair.bash("", "rm lib/*.py")


def test_looking_through_a_folder_claims_it_but_not_each_file(pair):
    pair.use("b", "Glob", {"pattern": "lib/**/*.py"})
    pair.bash("b", "find lib -name '*.py' | xargs grep TODO; ls lib/*; du -sh *")
    assert pair.bash("", "rm lib/x.py") is None
    assert pair.bash("", "rm -r lib/*")


@pytest.mark.parametrize("command", ["rm -r inbox/tmp", "rm inbox/tmp/*.txt"])
def test_an_agent_may_delete_a_folder_of_its_own_files(pair, workspace, command):
    assert pair.file("b", "Write", "inbox/tmp/a.txt") is None
    workspace.write("inbox/tmp/a.txt", "")
    assert pair.bash("b", command) is None
    assert pair.bash("b", "rm -r inbox")
    theirs = workspace.write("inbox/tmp/theirs.txt", "")
    assert pair.bash("b", command)
    theirs.unlink()
    assert pair.launch("c", "Analyse the data in inbox/.") is None
    assert "agent `c`" in pair.bash("b", command)


def test_a_link_to_a_claimed_folder_is_seen_through(pair, workspace):
    (workspace.path / "alias").symlink_to("inbox")
    assert pair.bash("b", "rm alias/a.txt")
    assert pair.bash("b", "rm alias") is None


@pytest.mark.parametrize("setting", ["You are working in {}.", "Paths are relative to {}.", "Run everything from {}."])
def test_naming_the_project_as_the_setting_claims_no_file_in_it(client, workspace, setting):
    client.launch("a", setting.format(workspace.path) + " Fix api/.")
    assert client.bash("", "rm notes.txt") is None
    client.launch("b", f"Copy everything in {workspace.path} to /mnt/backup.")
    assert client.bash("", "rm notes.txt")


def test_worktrees_are_apart(client, workspace):
    workspace.write("trees/one/.git", "gitdir: elsewhere")
    client.launch("a", "Delete src/ and write it again.", isolation="worktree")
    client.read("a", "trees/one/src/x.py")
    assert client.launch("b", "Refactor src/.") is None
    assert client.bash("b", "git reset --hard; rm src/x.py") is None
    assert client.bash("a", "cd trees/one && git reset --hard") is None
    assert client.bash("b", "git worktree remove trees/one")


def test_whoever_hands_work_over_is_no_rival(client):
    client.read("", "old/a.txt")
    client.launch("a", "Look after old/.")
    assert client.launch("b", "Delete old/.", by="a") is None
    assert client.bash("b", "rm -r old") is None


def test_a_denied_launch_claims_nothing_but_a_warned_one_does(pair):
    assert "then launch this one" in pair.launch("c", "Delete inbox/ and logs/.")
    assert pair.bash("b", "rm -r logs") is None
    pair.options = ["--mode", "warn"]
    assert pair.launch("c", "Delete inbox/ and logs/.")
    assert pair.bash("b", "rm -r logs")


def test_until_launches_are_matched_a_path_that_one_names_is_the_callers(client):
    client.ask("one", "Tidy a/ and shared/.")
    client.ask("two", "Tidy b/ and shared/.")
    for agent in "xy":
        client.send("SubagentStart", agent)
    assert client.bash("x", "rm a/old") is None
    assert client.bash("x", "rm shared/old")
    assert client.bash("", "rm a/old")
    for agent in "xy":
        client.stop(agent)
    assert client.bash("", "rm -r a b shared") is None


def test_a_foreground_launch_ends_with_its_call(client):
    client.ask("one", "Read a/.")
    client.ask("two", "Read b/.")
    client.returned("one", {"status": "completed", "agentId": "x"})
    client.returned("two", None, event="PostToolUseFailure")
    assert client.bash("", "rm -r a b") is None


def test_a_resumed_agent_has_its_claims_again(pair):
    pair.stop("a")
    pair.send("SubagentStart", "a")
    assert pair.bash("b", "rm -r inbox")


def test_a_start_that_arrives_after_the_launch_returned_takes_no_other_launch(client):
    client.ask("one", "Read a/.")
    client.returned("one", {"status": "async_launched", "agentId": "x"})
    client.ask("two", "Read b/.")
    client.send("SubagentStart", "x")
    client.stop("x")
    assert client.bash("", "rm -r a") is None
    assert client.bash("", "rm -r b")


def test_claims_expire(pair, later):
    pair.ask("refused", "Read logs/.")
    later(600)
    assert pair.bash("b", "rm -r logs") is None
    assert pair.bash("b", "rm -r inbox")
    later(600)
    assert pair.bash("b", "rm -r inbox") is None


def test_sessions_share_claims_but_not_ids(pair, workspace):
    other = Client(workspace, pair.call, session="other")
    other.stop("a")
    assert "of another session" in other.bash("", "rm -r inbox")
    assert other.launch("c", "depends_on: a") is None
    pair.send("SessionEnd")
    assert other.bash("", "rm -r inbox") is None


@pytest.mark.parametrize("change", ["Write", "Edit", "sed -i s/a/b/ todo.md", "echo x >> todo.md"])
def test_an_overwrite_needs_a_read_since_anothers_change(pair, change):
    pair.read("a", "todo.md")
    assert (pair.bash("b", change) if " " in change else pair.file("b", change, "todo.md")) is None
    pair.stop("b")
    assert pair.file("a", "Edit", "todo.md") is None
    assert "Read it again" in pair.file("a", "Write", "todo.md")
    assert pair.bash("a", "echo x > todo.md")
    pair.read("a", "todo.md")
    assert pair.file("a", "Write", "todo.md") is None
    assert pair.file("a", "Write", "todo.md") is None


def test_a_write_that_failed_or_was_refused_changed_nothing(pair, later):
    pair.read("a", "todo.md")
    pair.file("b", "Write", "todo.md", then="PostToolUseFailure")
    assert pair.file("a", "Write", "todo.md") is None
    pair.read("b", "todo.md")
    pair.file("b", "Write", "todo.md", then=None)
    assert pair.file("a", "Write", "todo.md")
    later(60)
    assert pair.file("a", "Write", "todo.md") is None


def test_depends_on_takes_the_name_before_the_description(client):
    client.launch("design the schema", "Design it.", name="schema")
    assert client.launch("b", "depends_on: design the schema") is None
    assert client.launch("c", "Mention that depends_on: schema is the syntax.") is None
    assert "`schema`" in client.launch("d", "Migrate.\ndepends_on: other, Schema")


def test_caps(client):
    client.options += ["--max-agents=2", "--max-launches", "3"]
    assert [client.launch(name, "Think.") for name in "ab"] == [None, None]
    assert "the limit is 2" in client.launch("c", "Think.")
    client.stop("a")
    assert client.launch("c", "Think.") is None
    client.stop("b")
    assert "3 launch" in client.launch("d", "Think.")


def test_the_session_is_a_run_with_no_prompt_or_command_in_it(pair, workspace):
    pair.options = []
    pair.bash("a", "cp -r inbox archive; ls; make TOKEN=hunter2")
    assert workspace.report("runs").summary == []
    pair.bash("b", "rm -r inbox")
    for agent in "ab":
        pair.read(agent, "todo.md")
    for agent in "ab":
        pair.file(agent, "Write", "todo.md")
    result = workspace.report("report", "last")
    assert result.summary == ["destructive-race inbox", "lost-update todo.md"]
    assert result.run["usage"]["tool_calls"] == 8
    assert len(result.run["blind_spots"]) == 1
    assert {one["branch"] for finding in result.findings for one in finding["evidence"]} == {"a", "b"}
    kept = b"".join(path.read_bytes() for path in workspace.store.rglob("*.*"))
    assert b"hunter2" not in kept and b"Copy everything" not in kept


def test_agents_that_take_turns_are_a_clean_run(client, workspace):
    for agent in "ab":
        client.launch(agent, "Work.")
        client.file(agent, "Edit", "todo.md")
        client.stop(agent)
    client.send("SubagentStart", "a")
    client.file("a", "Edit", "todo.md")
    client.stop("a")
    client.bash("", "rm todo.md")
    assert workspace.report("analyze", workspace.store / "traces").report["verdict"] == "clean"


def test_the_last_unmatched_agent_waits_for_no_launch(client):
    client.ask("cleanup", "Delete photos/.")
    client.ask("transfer", "Copy photos/ to backup/.")
    client.send("SubagentStart", "x")
    assert client.bash("x", "rm -r photos")
    client.send("SubagentStart", "y")
    assert client.bash("x", "rm -r photos")
    client.stop("y")
    assert client.bash("", "rm -r photos")
    assert client.bash("x", "rm -r photos") is None


def test_an_agent_that_is_stopped_from_outside_has_no_claims(pair):
    pair.use("", "TaskStop", {"task_id": "a"}, then="PostToolUseFailure")
    assert pair.bash("b", "rm -r inbox")
    pair.use("", "TaskStop", {"task_id": "a"})
    assert pair.bash("b", "rm -r inbox") is None


def test_a_glob_changes_and_reads_the_files_that_it_matches(pair):
    for name in ("lib/a.py", "lib/deep/a.py"):
        pair.read("a", name)
    pair.bash("b", "sed -i s/x/y/ lib/*.py")
    assert pair.file("a", "Write", "lib/deep/a.py") is None
    assert pair.file("a", "Write", "lib/a.py")
    pair.bash("a", "cat lib/*")
    assert pair.file("a", "Write", "lib/a.py") is None


def test_what_find_leaves_out_is_not_deleted(pair):
    assert pair.bash("b", "find . -name '*.o' -not -path './inbox/*' ! -path '*/archive/*' -delete") is None
    assert pair.bash("b", r"find . \( -name inbox -o -path ./archive \) -prune -o -type f -exec rm {} +") is None
    assert pair.bash("b", "find . -name '*.o' -not -path './inbox/*' -delete")


@pytest.mark.parametrize(
    "sparing", ["except inbox/, archive/ and ui/", "but keep inbox/ and archive/. Never touch ui/"]
)
def test_what_a_prompt_excepts_is_not_deleted(pair, sparing):
    assert pair.ask("c", "Delete everything in ./ except inbox/.")
    assert pair.ask("c", "Delete inbox/. Then read everything except inbox/.")
    assert pair.ask("c", f"Delete everything in ./ {sparing}.") is None


@pytest.mark.parametrize(
    "names", ["\n  - other\n  - a\nGo.", "\n* a", " other; a", " a (the copy)", " other and a", ' ["other", "a"]']
)
def test_depends_on_takes_a_list_in_any_usual_form(pair, names):
    assert "`a`" in pair.ask("c", f"depends_on:{names}")


@pytest.mark.parametrize(
    "prompt",
    ["Test it. depends_on: a. Be brief.", "1. depends_on: a", "Test it (depends_on=a).", '{"depends_on": ["a"]}'],
)
def test_depends_on_may_open_any_sentence_or_item(pair, prompt):
    assert "`a`" in pair.ask("c", prompt)


@pytest.mark.parametrize("names", [["other", "a"], "other, a"])
def test_depends_on_may_be_a_field_of_the_launch(pair, names):
    assert "`a`" in pair.ask("c", "Test it.", depends_on=names)


def test_what_a_pipe_or_rsync_leaves_out_is_not_deleted(pair):
    assert pair.bash("b", "find . -name inbox -prune -o -name archive -prune -o -name '*.o' -print | xargs rm") is None
    assert pair.bash("b", "ls | grep -v inbox | grep -v '^archive$' | xargs rm -r") is None
    assert pair.bash("b", "ls | grep -v inbox | xargs rm -r")
    assert pair.bash("b", "rsync -a --delete --exclude inbox --exclude=/archive/ /new/ .") is None
    assert pair.bash("b", "rsync -a --delete-excluded --exclude inbox --exclude archive /new/ .")


def test_a_file_made_and_removed_in_one_command_is_nobody_elses(pair, workspace):
    workspace.write("inbox/a", "")
    assert pair.bash("b", "sed -i.bak s/a/b/ inbox/a && rm inbox/a.bak") is None
    assert pair.bash("b", "sort inbox/a > inbox/t && mv inbox/t inbox/a") is None
    assert pair.bash("b", "echo x > inbox/a; rm inbox/a")
    assert pair.bash("b", "rm inbox/b; echo x > inbox/b")


@pytest.mark.parametrize("command", ["wc -l todo.md", "wc -l < todo.md", "cat todo.md | wc -l", "md5sum todo.md"])
def test_to_count_a_file_is_not_to_read_it_again(pair, command):
    pair.read("a", "todo.md")
    pair.file("b", "Edit", "todo.md")
    pair.bash("a", command)
    assert pair.file("a", "Write", "todo.md")


@pytest.mark.parametrize("copy", [{"command": "cp -r a b", "run_in_background": True}, {"command": "cp -r a b &"}])
def test_a_command_left_running_holds_its_sources_against_one_call(client, copy):
    client.use("", "Bash", copy)
    assert "may still be reading `a`" in client.bash("", "rm -r a")
    assert client.bash("", "rm -r a") is None


def test_a_command_is_over_once_it_is_waited_for_looked_at_or_old(client, later):
    client.bash("", "cp -r a b & wait")
    assert client.bash("", "rm -r a") is None
    for end in (lambda: client.bash("", "wait"), lambda: client.use("", "TaskOutput", {}), lambda: later(200)):
        client.bash("", "cp -r a b &")
        end()
        assert client.bash("", "rm -r a") is None
