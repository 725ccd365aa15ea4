"""Findings name the lines behind a helper."""

import sys

import pytest
from test_http_accesses import SERVER

HELPERS = """
def load(name): return Path(name).read_text()
def save(name, text): Path(name).write_text(text)
def retrying(function): return __import__("contextlib").contextmanager(lambda: (yield))()(function)
"""
UPDATES = {
    "files": "def edit():\n    text = load('f')\n    save('f', text + 'x')",
    "decorated-helpers": "def edit():\n    text = retrying(load)('f')\n    retrying(save)('f', text + 'x')",
    "jobs": """async def editing():
    text = await asyncio.to_thread(load, 'f')
    await asyncio.to_thread(save, 'f', text + 'x')
def edit(): asyncio.run(editing())""",
    "one-line-of-a-client": f"""{SERVER}
def get(path): send("GET", path)
def put(path): send("PUT", path, {{}})
def edit():
    text = get('/doc')
    put('/doc')  # + 'x'""",
    "statements": """
import sqlite3
def sql(text, *values):
    with sqlite3.connect("app.db") as db: return db.execute(text, values).fetchone()
sql("CREATE TABLE t (id integer PRIMARY KEY, text)"); sql("INSERT INTO t VALUES (1, '')")
def edit():
    text = sql("SELECT text FROM t WHERE id = 1")[0]
    sql("UPDATE t SET text = ? WHERE id = 1", text + 'x')""",
}
TWO_UPDATES = """
write("g"); write("h")
def count(name): text = load(name); save(name, text + "x")
def withdraw(name): text = load(name); save(name, text + "y")
for one in sys.argv[1:]: together(*[eval(f"lambda: {one}")] * 2)
"""


def line_of(workspace, text):
    return next(n for n, line in enumerate((workspace.path / "app.py").read_text().splitlines(), 1) if text in line)


def calls(finding):
    return [(line["file"], line["line"]) for line in finding["evidence"] if line["mode"] == "call"]


@pytest.mark.parametrize("way", UPDATES)
def test_an_update_is_cited_where_one_lock_could_span_it(workspace, way):
    (finding,) = workspace.run(f"{HELPERS}{UPDATES[way]}\ntogether(edit, edit)").findings
    read, write = line_of(workspace, "    text = "), line_of(workspace, "+ 'x'")
    assert calls(finding) == [("app.py", line) for line in (read, write, write)]
    assert f"from the read at app.py:{read} to the write at app.py:{write}," in finding["fix"]


def test_a_race_on_one_line_cites_where_the_branches_part(workspace):
    source = HELPERS + "def draft(): save('f', 'a')\ndef review(): save('f', 'b')\ntogether(draft, review)"
    (finding,) = workspace.run(source).findings
    assert sorted(calls(finding)) == [("app.py", line_of(workspace, f"def {name}")) for name in ("draft", "review")]


def test_a_race_in_another_module_cites_the_lines_that_use_it(workspace):
    workspace.write("storage.py", "from pathlib import Path" + HELPERS)
    source = (
        "import storage\ndef draft(): storage.save('f', 'a')\ndef review(): storage.load('f')\ntogether(draft, review)"
    )
    (finding,) = workspace.run(source).findings
    assert calls(finding) == [("app.py", line_of(workspace, f"def {name}")) for name in ("draft", "review")]


def test_callers_that_explain_nothing_are_left_out(workspace):
    source = "def edit(): Path('f').write_text(Path('f').read_text())\ndef work(): edit()\ntogether(work, work)"
    (finding,) = workspace.run(source).findings
    assert calls(finding) == []


@pytest.mark.parametrize(
    ("work", "causes"),
    [
        ("count('f') count('g')", 1),
        ("count('f') withdraw('f')", 1),
        ("count('f') withdraw('g')", 2),
        ("count('f') withdraw('g') count('h') withdraw('h')", 1),
    ],
)
def test_each_function_that_updates_through_the_helpers_is_a_cause(workspace, work, causes):
    assert len(workspace.run(HELPERS + TWO_UPDATES, *work.split()).findings) == causes


def test_a_known_update_does_not_hide_a_new_one_through_the_same_helpers(workspace):
    workspace.run(HELPERS + TWO_UPDATES)
    known = "run", "--baseline", "known.json"
    assert workspace.agentsan(*known, "--update-baseline", "app.py", "count('f')").returncode == 0
    assert workspace.agentsan(*known, "app.py", "count('g')").returncode == 0
    assert workspace.agentsan(*known, "app.py", "count('f')", "withdraw('g')").returncode == 66


def test_a_run_that_is_not_under_the_command_knows_the_callers(workspace):
    workspace.run(f"{HELPERS}{UPDATES['files']}\nimport agentsan\nwith agentsan.run(): together(edit, edit)")
    assert (
        f"the read at app.py:{line_of(workspace, '    text = ')} " in workspace.execute(sys.executable, "app.py").stderr
    )


def test_a_comment_on_a_callers_line_ignores_only_that_cause(workspace):
    source = HELPERS + TWO_UPDATES.replace('"x")', '"x")  # agentsan: ignore[lost-update] a rough count')
    assert workspace.run(source, "count('f')", "withdraw('g')").summary == ["lost-update g"]
