"""What docs/limits.md promises: beyond a limit, a quick and clear refusal."""

import gzip
import io
import os

import pytest
from foreign_spans import ROOT, report_of, span, tool
from fuzzing import no_hang

from agentsan.analysis.traces import files
from agentsan.config import settings, sizes
from agentsan.harness.guard import claude_code
from agentsan.harness.plans import documents
from agentsan.model import otlp
from agentsan.model.errors import UsageError
from agentsan.shell import reader

DEEP = "[" * 200_000 + "]" * 200_000
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.fixture(autouse=True)
def promptly():
    with no_hang():
        yield


def test_a_gzip_bomb():
    with pytest.raises(UsageError, match="bomb: it unzips to more than"):
        files.parse("bomb", gzip.compress(bytes(sizes.MIB)) * 500)


def test_many_gzip_members_are_read():
    data = gzip.compress(b"\n") * 5000 + b"\0\0" + gzip.compress(otlp.line([ROOT], {}))
    trace = files.parse("trace", gzip.compress(otlp.line([ROOT], {})) + data)
    assert (len(trace.spans), trace.damage) == (2, [])


@pytest.mark.parametrize("data", [DEEP.encode(), b'{"resourceSpans":[],"a":%b}' % DEEP.encode(), bytes(20 * sizes.MIB)], ids=["array", "field", "zeros"])  # fmt: skip
def test_what_is_no_trace(data):
    with pytest.raises(UsageError, match=r"^odd: "):
        files.parse("odd", data)


def test_a_pipe_in_a_folder_of_traces_is_passed_over(tmp_path):
    os.mkfifo(tmp_path / "pipe.json")
    (tmp_path / "trace.json").write_bytes(otlp.line([ROOT], {}))
    assert len(files.read_paths([str(tmp_path)])) == 1


@pytest.mark.parametrize("parents", [(2, 1), (3, 2)], ids=["itself", "each-other"])
def test_spans_that_are_their_own_ancestors_are_still_checked(parents):
    edits = [tool(2 + n, parent, 0, 9, "write_file", path="a.md") for n, parent in enumerate(parents)]
    assert report_of(*edits).usage.tool_calls >= 1


def test_a_very_deep_trace():
    assert report_of(*(span(n + 1, n, 0, 9) for n in range(1, 3000))).findings == ()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (ALIASES, "aliases repeat"),
        (DEEP, "too deeply"),
        (f"a: {DEEP}", "too deeply|nesting depth"),
        ("a: &a [*a]", "holds itself"),
    ],
    ids=["aliases", "json", "yaml", "circle"],
)
def test_task_files(text, complaint):
    with pytest.raises(UsageError, match=complaint):
        documents.parse(text)


def test_input_with_no_end():
    with pytest.raises(UsageError, match="/dev/zero: larger than the limit of 64 MiB"):
        documents.read("/dev/zero")
    assert len(sizes.at_most(io.BytesIO(bytes(sizes.MIB)), sizes.MIB)) == sizes.MIB


@pytest.mark.parametrize("text", [f"a = {DEEP}", f"predicted_seconds = {'9' * 400}", " " * 17 * sizes.MIB], ids=["deep", "number", "large"])  # fmt: skip
def test_settings(tmp_path, text):
    (tmp_path / settings.FILE_NAME).write_text(text)
    with pytest.raises(UsageError, match=settings.FILE_NAME):
        settings.load(str(tmp_path))


COMMANDS = {
    "long": "echo " + "a " * 600_000,
    "deep": "$(" * 3000 + ")" * 3000,
    "doubling value": "A=aaaa; " + "A=$A$A; " * 60,
    "doubling words": 'f() { f "$@" "$@"; }; f a',
    "fork bomb": "f() { f | f; }; f",
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_beyond_a_limit_is_a_blind_spot(name):
    assert "too long or too deeply nested" in reader.read(COMMANDS[name], "/w").blind_spots[-1]


def test_a_deep_hook_event():
    with pytest.raises(ValueError, match="too deeply"):
        claude_code.event_in(DEEP.encode())
