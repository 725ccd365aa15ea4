"""What another producer's tool call is taken to touch."""

import pytest
from foreign_spans import found, outcome, span, tool, undigested

from agentsan.shell.tool_guesses import guess_in_part


@pytest.mark.parametrize(
    ("name", "one", "other", "expected"),
    [
        ("search_replace", {"path": "a"}, {"path": "a"}, ["lost-update file:a"]),
        ("create_summary", {"input_path": "a", "output_path": "b"}, {"input_path": "a", "output_path": "c"}, []),
        ("write_file", {"directory": "d", "filename": "a"}, {"directory": "d", "filename": "b"}, []),
        ("write_file", {"directory": "d", "filename": "a"}, {"path": "d/a"}, ["race file:d/a"]),
        ("write_file", {"repo": "x", "path": "a"}, {"repo": "y", "path": "a"}, []),
        ("load_and_update_config", {"path": "a"}, {"path": "a"}, ["lost-update file:a"]),
        ("bash", {"command": "date > /tmp/$$"}, {"command": ["sh", "-c", "date > /tmp/$$"]}, []),
    ],
)
def test_guessing_from_names_and_arguments(name, one, other, expected):
    assert found(tool(2, 1, 0, 99, name, **one), tool(3, 1, 5, 99, name, **other)) == expected


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("find_and_delete_files", {"path": "a"}, "delete a"),
        ("find_and_delete_files", {"path": ".", "pattern": "*.tmp"}, "delete **/*.tmp, ?"),
        ("delete_files", {"path": "d", "extension": "tmp"}, "?"),
        ("search_files", {"directory": "d", "name": "a"}, "read d"),
        ("grep", {"path": "d", "pattern": "x", "include": "*.py"}, "read d/**/*.py"),
        ("grep", {"path": "d", "pattern": "x.*y", "glob": "*.{ts,tsx}"}, "read d"),
        ("grep", {"path": "d", "pattern": "x", "glob": "!*.md"}, "read d"),
        ("get_update_log", {"path": "a"}, "read a"),
        ("read_and_archive", {"path": "a"}, "read a, ?"),
        ("list_files_and_folders", {"path": "a"}, "read a"),
        ("copy_and_delete", {"source": "a", "to": "b"}, "delete a, write b"),
        ("fetch_url", {"url": "u", "output_path": "a"}, "write a"),
        ("fetch_url", {"url": "u", "save_dir": "d"}, "write d/~, ?"),
        ("read_file", {"output_path": "a", "encoding": "utf8"}, "read a"),
        ("save_report", {"output_dir": "d", "filename": "a"}, "write d/a"),
        ("create_thumbnail", {"image_path": "a", "output_dir": "d"}, "read a, write d/~, ?"),
        ("save_note", {"folder": "d", "title": "a"}, "write d/~, ?"),
        ("save_report", {"directory": "d", "text": "a"}, "write d"),
        ("copy_files", {"source": "a", "destination": "d/"}, "read a, write d"),
        ("put_object", {"bucket": "d", "path": "a"}, "write d/a"),
        ("copy_file", {"source": "x/a", "destination": "d/"}, "read x/a, write d/a"),
        ("move_file", {"source": "a", "destination_dir": "d"}, "delete a, write d/a"),
        ("copy", {"source_dir": "a", "destination_dir": "d"}, "read a, write d"),
        ("write_file", {"path": "a", "append": True}, "append a"),
        ("write_file", {"path": "a", "mode": "append"}, "append a"),
        ("write_file", {"path": "a", "append": False}, "write a"),
        ("edit_file", {"path": "a", "dryRun": True}, "read a"),
        ("remove_background", {"image_path": "a", "output_path": "b"}, "read a, write b"),
        ("remove_background", {"image_path": "a"}, "read a, write a"),
        ("remove_duplicates", {"path": "a.csv"}, "read a.csv, write a.csv"),
        ("clean_data", {"path": "a.csv"}, "read a.csv, write a.csv"),
        ("remove_draft", {"path": "a.md"}, "delete a.md"),
        ("delete_lines", {"path": "a", "start_line": 1}, "read a, write a"),
        ("delete_old_logs", {"folder": "d", "days": 3}, "delete d"),
        ("get_email", {"folder": "INBOX", "message_id": 1}, "read INBOX/~, ?"),
        ("move_email", {"folder": "INBOX", "id": 1}, "?"),
        ("delete_image", {"image_path": "a"}, "delete a"),
        ("delete_report", {"path": "a.md", "session_id": 1}, "delete a.md"),
        ("delete_files", {"directory": "d"}, "delete d"),
        ("cleanup_workspace", {"directory": "d"}, "delete d"),
    ],
)
def test_what_a_call_is_taken_to_do(name, arguments, expected):
    touches, unread = guess_in_part(name, arguments)
    told = [f"{mode} {pattern.removeprefix('file:')}" for mode, pattern, _ in touches or ()]
    assert undigested(", ".join(told + ["?"] * (touches is None or bool(unread)))) == expected


SMOLAGENTS = {
    "openinference.span.kind": "TOOL",
    "tool.name": "write_file",
    "tool.parameters": '{"text": {}, "path": {}}',
}


@pytest.mark.parametrize(
    "values",
    [
        SMOLAGENTS | {"input.value": '{"args": [], "sanitize_inputs_outputs": false, "kwargs": {"path": "a"}}'},
        SMOLAGENTS | {"input.value": '{"args": ["b.md", "a"], "sanitize_inputs_outputs": false, "kwargs": {}}'},
        {"ai.toolCall.name": "writeFile", "ai.toolCall.args": '{"path": "a"}'},
    ],
)
def test_other_envelopes_of_arguments(values):
    assert outcome(span(2, 1, 0, 99, **values), span(3, 1, 5, 99, **values)) == ["race file:a"]
