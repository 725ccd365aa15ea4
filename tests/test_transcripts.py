"""Sessions as Claude Code writes them, and commands in other producers' traces."""

import gzip
import json

import pytest

from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces.files import read_paths
from agentsan.analysis.traces.tool_calls import guess
from agentsan.analysis.traces.transcripts import as_otlp
from agentsan.model.errors import UsageError

USAGE = {"input_tokens": 1, "cache_read_input_tokens": 7, "cache_creation_input_tokens": 2}


def record(kind, second, content, message=None, **more):
    stamp = f"2026-01-01T00:00:{second:06.3f}Z"
    return {"type": kind, "timestamp": stamp, "cwd": "/w", "message": {"content": content, **(message or {})}} | more


def reply(second, *calls):
    """A line for each block, each with the usage so far: 10 tokens in and, by the end, 5 out."""
    blocks = [{"type": "text", "text": "."}]
    blocks += [{"type": "tool_use", "id": id, "name": tool, "input": arguments} for id, tool, arguments in calls]
    message = {"id": f"msg_{second}", "model": "claude-test"}
    return [
        record("assistant", second, [block], message | {"usage": USAGE | {"output_tokens": 5 if block is blocks[-1] else 1}})
        for block in blocks
    ]  # fmt: skip


def result(second, id, error=None, **details):
    block = {"type": "tool_result", "tool_use_id": id, "content": error or "ok", "is_error": bool(error)}
    return [record("user", second, [block], toolUseResult=details)]


def call(second, tool, error=None, **arguments):
    return reply(second, (f"t{second}", tool, arguments)) + result(second + 0.5, f"t{second}", error)


def launch(name):
    return name, "Agent", {"description": name, "prompt": f"Do the {name}."}


def save(path, records, session="s1", **more):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [{"sessionId": session, "uuid": f"{path.stem}-{n}"} | one | more for n, one in enumerate(records)]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def session(folder, layout="s1/subagents", removal=None):
    """Two subagents launched together in the background. The copy happens to end before the delete begins."""
    main = [{"type": "summary"}, record("user", 0, "Go."), *reply(1, launch("transfer"), launch("cleanup"))]
    main += result(2, "cleanup", status="async_launched", agentId="b", usage=USAGE) + result(2, "transfer")
    work = {"a": call(3, "Bash", command="cp -r inbox archive"), "b": removal or call(5, "Bash", command="rm -r inbox")}
    for agent, records in work.items():
        prompt = [record("user", 2, "Do the transfer.")] if agent == "a" else []
        save(folder / layout / f"agent-{agent}.jsonl", prompt + records, agentId=agent, isSidechain=True)
    return save(folder / "s1.jsonl", main)


def run_of(*paths):
    (run,) = analyse(read_paths(map(str, paths))).runs
    return run


@pytest.mark.parametrize("layout", ["s1/subagents", "s1/subagents/workflows/w1", "."])
def test_subagents_are_read_with_their_session_and_counted_once(tmp_path, layout):
    main = session(tmp_path, layout)
    for paths in ([main], [tmp_path], [*tmp_path.rglob("agent-*"), main, main]):
        run = run_of(*paths)
        assert [(one.rule, one.resource) for one in run.findings] == [("destructive-race", "file:inbox")]
        usage = run.usage
        assert (usage.input_tokens, usage.output_tokens, usage.model_calls, usage.tool_calls) == (30, 15, 3, 4)
        assert (run.id, run.model, run.blind_spots) == ("s1", "claude-test", ())


def test_the_command_names_the_agents(workspace):
    report = workspace.report("analyze", session(workspace.path))
    assert report.status == 66
    assert sorted(one["branch"] for one in report.findings[0]["evidence"]) == ["cleanup", "transfer"]


def test_a_session_kept_as_otlp_gives_the_same_run_and_holds_no_prompt(tmp_path):
    main, kept = session(tmp_path), tmp_path / "kept.otlp"
    kept.write_bytes(as_otlp(read_paths([str(main)])[0].spans))
    assert run_of(kept) == run_of(main)
    assert "Do the" not in kept.read_text()


def test_another_sessions_subagent_is_left_out(tmp_path):
    main = session(tmp_path, ".")
    save(tmp_path / "agent-b.jsonl", call(5, "Bash", command="rm -r inbox"), session="s2", agentId="b")
    run = run_of(main)
    assert not run.findings and len(run.blind_spots) == 1


def test_subagents_meet_without_their_sessions_file(workspace):
    session(workspace.path, removal=call(3.2, "Bash", command="rm -r inbox"))
    folder = workspace.path / "s1/subagents"
    for paths in ([folder], sorted(folder.iterdir())):
        assert workspace.report("analyze", *paths).summary == ["destructive-race inbox"]
        assert workspace.report("analyze", "--save", *paths).summary == ["destructive-race inbox"]


def test_a_zipped_session_keeps_its_subagents(tmp_path):
    session(tmp_path)
    for path in list(tmp_path.rglob("*.jsonl")):
        path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert [one.rule for one in run_of(tmp_path / "s1.jsonl.gz").findings] == ["destructive-race"]


def test_a_transcript_of_nothing_but_a_summary_is_passed_over(tmp_path):
    (stub := tmp_path / "stub.jsonl").write_text('{"type": "summary", "summary": "Hello", "leafUuid": "u"}\n')
    assert run_of(stub, session(tmp_path)).id == "s1"
    with pytest.raises(UsageError, match=r"stub\.jsonl: the transcript has no messages"):
        run_of(stub)
    save(stub, [record("a newer type", 0, "Go.")])
    with pytest.raises(UsageError, match=r"stub\.jsonl: the transcript has no messages"):
        run_of(stub, session(tmp_path))


def beside_an_edit(folder, path, command):
    main = session(folder, removal=call(5, "Bash", command=command))
    edit = [record("user", 2, "Do the transfer."), *call(3, "Edit", file_path=path)]
    save(folder / "s1/subagents/agent-a.jsonl", edit, agentId="a", isSidechain=True)
    return run_of(main)


@pytest.mark.parametrize(
    ("path", "command", "rules"),
    [
        ("/w/.claude/worktrees/a/x.py", "git checkout main", []),
        ("/w/.claude/worktrees/a/x.py", "cd .claude/worktrees/a && git stash", ["destructive-race"]),
        ("/w/src/x.py", "cat .claude/worktrees/a/x.py; git checkout main", ["destructive-race"]),
        ("/w/src/worktrees/x.py", "git reset --hard", ["destructive-race"]),
        ("/w/src/x.py", "git clone ../lib && cd lib/docs && git checkout v1", []),
    ],
)
def test_git_leaves_a_nested_checkout_alone(tmp_path, path, command, rules):
    run = beside_an_edit(tmp_path, path, command)
    assert [one.rule for one in run.findings] == rules
    assert not any("subfolder" in spot for spot in run.blind_spots)


@pytest.mark.parametrize(("command", "listed"), [("git stash", True), ("git add a", True), ("git log", False)])
def test_git_in_a_subfolder_may_act_on_the_whole_project(tmp_path, command, listed):
    run = beside_an_edit(tmp_path, "/w/api/x.py", f"cd ui && {command}")
    assert ["run in a subfolder" in spot for spot in run.blind_spots] == [True] * listed


@pytest.mark.parametrize("folder", ["/c/w/data", "C:/w/data", '"C:\\w\\data"'])
def test_a_windows_path_lies_in_its_folder(tmp_path, folder):
    assert beside_an_edit(tmp_path, "C:\\w\\data\\a.md", f"rm -r {folder}").findings


def test_a_refused_call_touched_nothing(tmp_path):
    assert not run_of(session(tmp_path, removal=call(5, "Bash", "Denied by a hook", command="rm -r inbox"))).findings
    assert run_of(session(tmp_path, removal=call(5, "Bash", "Exit code 1", command="rm -r inbox; false"))).findings


def test_agents_in_turn_and_calls_in_one_message_are_clean(tmp_path):
    edits = [(id, "Edit", {"file_path": "/w/a.py"}) for id in ("e1", "e2")]
    main = reply(0, *edits) + result(1, "e2") + result(1, "e1")
    for second, agent in ((10, "a"), (20, "b")):
        main += reply(second, launch(agent)) + result(second + 5, agent)
        path = save(tmp_path / f"s1/subagents/agent-{agent}.jsonl", call(second + 1, "Edit", file_path="/w/a.py"))
        path.with_suffix(".meta.json").write_text(json.dumps({"toolUseId": agent}))
    resumed = [*reply(13), record("user", 30, "Again."), *call(31, "Edit", file_path="/w/a.py")]
    save(tmp_path / "s1/subagents/agent-a.jsonl", call(11, "Edit", file_path="/w/a.py") + resumed)
    run = run_of(save(tmp_path / "s1.jsonl", main))
    assert (run.findings, run.blind_spots, run.usage.tool_calls) == ((), (), 7)


@pytest.mark.parametrize(
    ("arguments", "blind_spots"),
    [
        ({"command": "cp -r a b", "run_in_background": True}, 1),
        ({"command": "cp -r a b &"}, 1),
        ({"command": "cp a b & wait; (cp a c &); echo"}, 1),
        ({"command": "cp a b & cp a c & wait"}, 0),
        ({"command": "cp 'a & b' c 2>&1 && echo $((1 & 2))"}, 0),
    ],
)
def test_a_command_left_in_the_background_is_a_blind_spot(tmp_path, arguments, blind_spots):
    assert len(run_of(save(tmp_path / "s1.jsonl", call(1, "Bash", **arguments))).blind_spots) == blind_spots


@pytest.mark.parametrize(("name", "findings"), [("o.$$", 0), ('"o.${RANDOM}"', 0), ("o", 1)])
def test_a_name_made_of_the_process_id_is_each_calls_own(tmp_path, name, findings):
    command = f"date > /tmp/{name}; rm /tmp/{name}"
    main = session(tmp_path, removal=call(4, "Bash", command=command) + call(5, "Read", file_path="/w/x"))
    save(tmp_path / "s1/subagents/agent-a.jsonl", call(4.2, "Bash", command=command), agentId="a")
    assert len(run_of(main).findings) == findings


def test_a_cut_off_transcript_is_incomplete(workspace):
    main = save(workspace.path / "s1.jsonl", call(1, "Read", file_path="/w/a"))
    main.write_text(main.read_text()[:-20])
    assert workspace.report("analyze", main).status == 67


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("run_shell_command", {"command": "cd a && rm b"}, [("delete", "file:a/b", True)]),
        ("shell", {"command": ["bash", "-lc", "cat b"], "workdir": "/w"}, [("read", "file:/w/b", True)]),
        ("Bash", {"command": "echo rm a"}, []),
        ("Bash", {"command": "make"}, None),
        ("execute_sql", {"command": "truncate a"}, None),
        ("str_replace_editor", {"command": "view", "path": "a"}, [("read", "file:a", False)]),
        ("vector_store_search", {"path": "a"}, [("read", "file:a", True)]),
        ("memory_store", {"path": "a"}, [("write", "file:a", True)]),
        ("analyze_patch", {"path": "a"}, None),
        ("query_vector_store", {"path": "a"}, None),
        ("json_dump_list", {"path": "a"}, [("write", "file:a", True)]),
        ("apply_patch", {"path": "a"}, [("read", "file:a", True), ("write", "file:a", True)]),
        ("delete_folder", {"path": "C:\\w\\a"}, [("delete", "file:/c/w/a", True)]),
    ],
)
def test_a_foreign_tools_command_goes_through_the_shell_reader(tool, arguments, expected):
    assert guess(tool, arguments) == expected


@pytest.mark.parametrize(("command", "blind_spots"), [("rm a", 0), ("rm a && make", 1)])
def test_a_foreign_command_that_is_read_in_part_is_a_blind_spot(tmp_path, command, blind_spots):
    values = {"gen_ai.tool.name": "shell", "gen_ai.tool.call.arguments": json.dumps({"command": command})}
    span = {"traceId": "1" * 32, "spanId": "2" * 16, "name": "shell", "startTimeUnixNano": 1, "endTimeUnixNano": 2}
    span["attributes"] = [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]
    (path := tmp_path / "trace.json").write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}))
    assert len(run_of(path).blind_spots) == blind_spots


@pytest.mark.parametrize("layout", ["s1/subagents", "."])
def test_a_saved_session_is_one_run_that_outlives_its_files(workspace, layout):
    main = session(workspace.path, layout)
    first = workspace.report("analyze", "--save", main)
    assert workspace.report("analyze", "--save", workspace.path).status == first.status == 66
    for path in workspace.path.rglob("*.jsonl"):
        path.unlink()
    kept = workspace.report("report", "last")
    assert (kept.findings, kept.run["usage"]) == (first.findings, first.run["usage"])
    assert not any(b"Do the" in path.read_bytes() for path in workspace.store.rglob("*.*"))


@pytest.mark.parametrize("indent", [None, 2])
def test_a_transcript_made_into_an_array_is_refused_with_the_cause(tmp_path, indent):
    path = tmp_path / "array.json"
    path.write_text(json.dumps([record("user", 0, "Go.", sessionId="s1")], indent=indent))
    with pytest.raises(UsageError, match="the transcript has no messages, one a line"):
        read_paths([path])
