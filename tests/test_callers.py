"""Findings name the lines behind a helper."""

import json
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
    "declared-tools": """import agentsan
@agentsan.tool(reads="crm:{name}")
def fetch(name): pass
@agentsan.tool(writes="crm:{name}")
def store(name): pass
def edit():
    text = fetch("ann")
    store("ann")  # + 'x'""",
    "declared-blocks": """import agentsan
def fetch():
    with agentsan.access("crm:ann"): pass
def store():
    with agentsan.access("crm:ann", "write"): pass
def edit():
    text = fetch()
    store()  # + 'x'""",
    "shared": """import agentsan
state = agentsan.shared({"text": ""}, "state")
def fetch(): return state["text"]
def store(text): state["text"] = text
def edit():
    text = fetch()
    store(text + 'x')""",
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
write("g")
def count(name):
    text = load(name)
    save(name, text + "x")
def withdraw(name):
    text = load(name)
    save(name, text + "y")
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


ONE_LINE_FOR_BOTH = {
    "dispatcher": """
def run_tool(tool, *arguments): return tool(*arguments)
def edit():
    for step in ((load, "f"), (save, "f", "x")): run_tool(*step)
together(edit, edit)""",
    "pool": """
import agentsan
load, save = agentsan.tool(reads="crm:a")(lambda: None), agentsan.tool(writes="crm:a")(lambda: None)
def edit(): load(); save()
with futures.ThreadPoolExecutor(2) as pool: [pool.submit(edit) for _ in range(2)]""",
}


@pytest.mark.parametrize("way", ONE_LINE_FOR_BOTH)
def test_a_line_that_only_runs_each_access_is_not_where_to_lock(workspace, way):
    (finding,) = workspace.run(HELPERS + ONE_LINE_FOR_BOTH[way]).findings
    assert (finding["rule"], calls(finding)) == ("lost-update", [])


def test_updates_through_the_same_helpers_are_one_finding_that_names_them(workspace):
    (finding,) = workspace.run(HELPERS + TWO_UPDATES, "count('f')", "withdraw('g')").findings
    assert finding["details"]["updaters"] == ["app.py:count", "app.py:withdraw"]
    assert finding["explanation"].endswith("The updates are made by count and withdraw.")


def test_the_callers_that_are_cited_do_not_decide_a_fingerprint(workspace):
    workspace.write(
        "storage.py", "def save(name, first):\n    if first: open(name, 'w').close()\n    else: open(name, 'w').close()"
    )
    lines = ["def one(): storage.save('a', True)", "def other(): storage.save('b', False)"]

    def fingerprints(*lines):
        source = "\n".join(["import storage", *lines, "together(one, one, other, other)"])
        return {finding["resource"]: finding["fingerprint"] for finding in workspace.run(source).findings}

    found = fingerprints(*lines)
    assert len(set(found.values())) == 2
    assert fingerprints(*reversed(lines)) == found


def test_a_run_that_is_not_under_the_command_knows_the_callers(workspace):
    workspace.run(f"{HELPERS}{UPDATES['files']}\nimport agentsan\nwith agentsan.run(): together(edit, edit)")
    assert (
        f"the read at app.py:{line_of(workspace, '    text = ')} " in workspace.execute(sys.executable, "app.py").stderr
    )


def test_a_comment_on_one_callers_line_hides_no_other(workspace):
    source = HELPERS + TWO_UPDATES.replace('"x")', '"x")  # agentsan: ignore[lost-update] a rough count')
    assert workspace.run(source, "count('f')", "withdraw('f')").summary == ["lost-update f"]


def test_a_baseline_lists_no_callers(workspace):
    workspace.run(HELPERS + TWO_UPDATES)
    workspace.agentsan("run", "--baseline", "known.json", "--update-baseline", "app.py", "count('f')")
    (entry,) = json.loads((workspace.path / "known.json").read_text())["findings"]
    assert entry["functions"] == ["app.py:load", "app.py:save"]
