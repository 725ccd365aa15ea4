"""A database's file and a checkout's folder hold what is recorded as `sql:` and `git:`."""

import pytest
from programs import twins
from shell_programs import needs_strace

SUPPORT = """
import agentsan, sqlite3, subprocess, tarfile, zipfile
def sql(text, *values, db="data/app.db"):
    connection = sqlite3.connect(db, timeout=60)
    connection.execute("PRAGMA synchronous = OFF")
    with connection:
        rows = connection.execute(text, values).fetchall()
    connection.close()
    return rows
def fill(db):
    sql("CREATE TABLE users (id INTEGER PRIMARY KEY, name)", db=db)
    sql("INSERT INTO users VALUES (1, 'a'), (2, 'b')", db=db)
def rename(key=1): sql("UPDATE users SET name = 'c' WHERE id = ?", key)
def look(): sql("SELECT name FROM users WHERE id = 1")
def back_up(source, target): sqlite3.connect(source).backup(sqlite3.connect(target))
def shell(line): subprocess.run(line, shell=True, check=True, capture_output=True)
def one_then_other(first, second):
    if SAFE: first(); second()
    else: together(lambda: (first(), next_turn()), lambda: (turn(), second()))
def for_each(work, keys=(1, 2), **declared):
    def branch(key):
        with agentsan.branch(str(key), **{word: [one.format(key)] for word, one in declared.items()}): work(key)
    together(*(lambda key=key: branch(key) for key in keys))
os.mkdir("data"); fill("data/app.db"); shutil.copy("data/app.db", "old.db")
COMMIT = "git -c user.name=a -c user.email=a@example.com -C {} commit -q --allow-empty -m x"
"""
GONE, RACE = "destructive-race data/app.db", "race data/app.db"
DISTURBED = {
    "removed": (GONE, "one_then_other(rename, lambda: os.remove('data/app.db'))"),
    "removed-under-a-reader": (GONE, "one_then_other(look, lambda: os.remove('data/app.db'))"),
    "moved": (GONE, "one_then_other(rename, lambda: os.rename('data/app.db', 'kept.db'))"),
    "folder-removed": (GONE, "one_then_other(lambda: (look(), rename(), rename(2)), lambda: shutil.rmtree('data'))"),
    "removed-by-a-command": (GONE, "one_then_other(rename, lambda: shell('rm -rf data'))"),
    "restored": (RACE, "one_then_other(rename, lambda: shutil.copy('old.db', 'data/app.db'))"),
    "restored-by-sqlite": (RACE, "one_then_other(rename, lambda: back_up('old.db', 'data/app.db'))"),
    "backed-up-to-one-file": ("race b.db", "one_then_other(*[lambda: back_up('data/app.db', 'b.db')] * 2)"),
    "calls-with-other-files-to-write": (
        "race data/*",
        "save = agentsan.tool(writes=['data/*'])(lambda key: key and rename(key))\n"
        "save(1); one_then_other(lambda: save(0), lambda: save(0))",
    ),
    "calls-that-have-only-read-it": (
        "race data/*.db",
        "save = agentsan.tool(writes=['data/*.db'])(lambda key: key and look())\n"
        "save(1); one_then_other(lambda: save(0), lambda: save(0))",
    ),
    "replaced": (RACE, "one_then_other(rename, lambda: os.replace('old.db', 'data/app.db'))"),
    "copied": (RACE, "one_then_other(rename, lambda: shutil.copytree('data', 'backup'))"),
    "copied-by-a-command": (RACE, "one_then_other(rename, lambda: shell('cp data/app.db backup.db'))"),
    "archived": (RACE, "one_then_other(rename, lambda: tarfile.open('backup.tar', 'w').add('data/app.db'))"),
    "zipped": (RACE, "one_then_other(rename, lambda: zipfile.ZipFile('backup.zip', 'w').write('data/app.db'))"),
    "restored-by-a-command": (RACE, "one_then_other(rename, lambda: shell('cp old.db data/app.db'))"),
    "removed-by-a-glob": (GONE, "one_then_other(rename, lambda: shell('rm data/*.db'))"),
    "declared-removed": (GONE, "one_then_other(rename, agentsan.tool(deletes=['data/app.db'])(lambda: None))"),
    "altered-by-a-tool": (
        RACE,
        "one_then_other(rename, agentsan.tool(writes=['data/app.db'])(lambda: sql('ALTER TABLE users ADD age')))",
    ),
    "checkout-removed": (
        "destructive-race repo/.git",
        "shell('git init -q repo'); one_then_other(lambda: shell(COMMIT.format('repo')), lambda: shutil.rmtree('repo'))",
    ),
}


@twins(DISTURBED)
def test_what_is_done_to_the_whole_meets_the_work_inside(workspace, source, arguments, expected):
    assert workspace.judge(SUPPORT + source, *arguments) == expected


@pytest.mark.parametrize("name", [name for name in DISTURBED if "-by-a-" in name])
def test_a_command_that_is_only_read(workspace, name):
    expected, source = DISTURBED[name]
    assert workspace.judge(SUPPORT + source, flags=["--no-trace"]) == [expected]


def test_the_delete_may_come_first(workspace):
    source = "one_then_other(lambda: os.remove('data/app.db'), lambda: fill('data/app.db'))"
    assert workspace.judge(SUPPORT + source) == [GONE]


HARMLESS = {
    "copy-beside-a-reader": "one_then_other(look, lambda: shutil.copy('data/app.db', 'backup.db'))",
    "header": "one_then_other(rename, lambda: open('data/app.db', 'rb').read(16))",
    "touch": "one_then_other(rename, Path('data/app.db').touch)",
    "another-file": "one_then_other(rename, lambda: os.remove('old.db'))",
    "backup-by-sqlite": "one_then_other(rename, lambda: back_up('data/app.db', 'b.db'))",
    "tool-that-reads-the-schema": """
@agentsan.tool(reads=["data/app.db"])
def describe(): sql("PRAGMA table_info(users)")
one_then_other(rename, describe)""",
    "upkeep": """
def tool(text): return agentsan.tool(writes=["data/app.db"])(lambda: sql(text))
texts = "CREATE TABLE IF NOT EXISTS notes (text)", "CREATE UNIQUE INDEX IF NOT EXISTS ids ON users (id)", "VACUUM"
together(rename, *map(tool, texts))""",
    "change-by-a-standing-writer": """
orders = queue.Queue()
def writer(): done = orders.get(); rename(2); done.set()
@agentsan.tool(writes=["data/app.db"])
def save(): orders.put(done := threading.Event()); done.wait()
together(writer, save, look)""",
    "call-with-nothing-to-do": """
@agentsan.tool(writes=["data/app.db"])
def save(key): key and rename(key)
one_then_other(lambda: save(1), lambda: save(0))""",
    **{
        f"calls-with-nothing-to-do-{name}": f"""
@agentsan.tool(writes=["data/{name}"])
def save(key): key and rename(key)
together(lambda: save(1), lambda: save(0), lambda: save(0))"""
        for name in ("app.db", "app.db*")
    },
    "changes-by-a-standing-writer": """
orders = queue.Queue()
def writer():
    for key in (1, 2): done = orders.get(); rename(key); done.set()
@agentsan.tool(writes=["data/app.db"])
def save(): orders.put(done := threading.Event()); done.wait()
together(writer, save, save)""",
    "backups-to-files-of-their-own": "for_each(lambda key: back_up('data/app.db', f'{key}.db'))",
    "backups-to-memory": "for_each(lambda key: back_up('data/app.db', ':memory:'))",
    "database-of-a-pools-thread": """
def job(_): name = f"w-{threading.get_ident()}.db"; fill(name); os.remove(name)
with futures.ThreadPoolExecutor(2) as pool: list(pool.map(job, range(6)))""",
    "copy-under-its-lock": """
def backup():
    db = sqlite3.connect("data/app.db", isolation_level=None)
    db.execute("BEGIN IMMEDIATE"); shutil.copy("data/app.db", "backup.db"); db.execute("ROLLBACK")
one_then_other(rename, backup)""",
    "copy-under-our-lock": """
lock = threading.Lock()
def locked(work, *arguments):
    with lock: work(*arguments)
one_then_other(lambda: locked(rename), lambda: locked(shutil.copy, "data/app.db", "backup.db"))""",
    "scratch-under-a-lock": """
lock = threading.Lock()
def work():
    with lock: fill("scratch.db"); os.remove("scratch.db")
together(work, work)""",
    "scratch-within-a-step": """
async def work(): fill("scratch.db"); os.remove("scratch.db")
async def main(): await asyncio.gather(work(), work())
asyncio.run(main())""",
    "removed-after-aiosqlite": """
import aiosqlite
async def work(key):
    async with aiosqlite.connect("data/app.db") as db:
        await db.execute("UPDATE users SET name = 'c' WHERE id = ?", (key,)); await db.commit()
async def main(): await asyncio.gather(work(1), work(2))
asyncio.run(main()); shutil.rmtree("data")""",
}


@pytest.mark.parametrize("source", HARMLESS.values(), ids=list(HARMLESS))
def test_harmless(workspace, source):
    assert workspace.judge(SUPPORT + source) == []


@pytest.mark.parametrize(("closed", "expected"), [(True, []), (False, [GONE])])
def test_closing_an_aiosqlite_connection_waits_for_a_statement_that_was_given_up(workspace, closed, expected):
    source = f"""
import aiosqlite
async def main():
    async with aiosqlite.connect("data/app.db") as db:
        await db.create_function("slow", 1, lambda _: (next_turn(), turn(2)) and 1)
        task = asyncio.ensure_future(db.execute("SELECT slow(name) FROM users WHERE id = 1"))
        await aturn(); task.cancel(); await asyncio.wait([task]); next_turn()
        if {closed}: await db.close()
        shutil.rmtree("data")
asyncio.run(main())"""
    assert workspace.judge(SUPPORT + source) == expected


@needs_strace
def test_sqlite_in_a_traced_program_keeps_its_own_order(workspace):
    code = (
        "import sqlite3; db = sqlite3.connect('data/app.db'); db.execute('DELETE FROM users WHERE id = 2'); db.commit()"
    )
    source = f"one_then_other(rename, lambda: subprocess.run([sys.executable, '-I', '-c', {code!r}], check=True))"
    assert workspace.judge(SUPPORT + source) == []


def test_worktrees_that_come_and_go_side_by_side(workspace):
    source = """
shell("git init -q repo; " + COMMIT.format("repo"))
for key in "ab": shell(f"git -C repo worktree add -q ../{key}")
def lane(key): shell(COMMIT.format(key)); shutil.rmtree(key)
together(lambda: lane("a"), lambda: lane("b"))"""
    assert workspace.judge(SUPPORT + source) == []


WITHIN = {
    "file": "for_each(rename, writes='data/app.db')",
    "folder": "for_each(lambda key: (os.mkdir(f'd{key}'), fill(f'd{key}/own.db')), writes='d{}/**')",
    "whole-path": "for_each(rename, writes='sql:' + os.path.realpath('data/app.db') + '/users/{}')",
    "inserted-row": "for_each(lambda key: sql('INSERT INTO users VALUES (?, 0)', key), (3, 4), writes='sql:data/app.db/users/{}')",
    "all-rows": "for_each(lambda key: sql('INSERT INTO users (name) VALUES (0)'), writes='sql:data/app.db/users/*')",
    "memory": "for_each(lambda key: sqlite3.connect(':memory:').executescript('CREATE TABLE t (a); INSERT INTO t VALUES (1)'), writes='{}.md')",
    "temporary": "for_each(lambda key: fill(tempfile.mkdtemp(dir='.') + '/own.db'), writes='{}.md')",
    "checkout": "for_each(lambda key: shell(f'git init -q r{key}; ' + COMMIT.format(f'r{key}')), writes='r{}/**')",
}


@pytest.mark.parametrize("source", WITHIN.values(), ids=list(WITHIN))
def test_a_branch_that_keeps_to_its_declarations(workspace, source):
    assert workspace.judge(SUPPORT + source) == []


@pytest.mark.parametrize(
    "declared",
    ["writes='old.db'", "reads='data/app.db'", "writes='sql:data/app.db/users/2'", "writes='sql:data/app.db/other/*'"],
)
def test_a_branch_that_does_not(workspace, declared):
    source = f"for_each(rename, [1], {declared})"
    assert workspace.judge(SUPPORT + source) == ["undeclared-access sql:data/app.db/users/1"]


def test_a_database_in_memory_needs_declaring_once_it_is_shared(workspace):
    source = """
db = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None); db.execute("CREATE TABLE t (n)")
for key in (1, 2): for_each(lambda key: db.execute("INSERT INTO t VALUES (1)"), [key], writes="{}.md")"""
    (found,) = workspace.judge(SUPPORT + source)
    assert found.startswith("undeclared-access sql:memory-")


def test_the_fix_spells_no_digest(workspace):
    source = "for_each(lambda key: sql('INSERT INTO users VALUES (?, 0)', key), [3], writes='{}.md')"
    (finding,) = workspace.run(SUPPORT + source).findings
    assert finding["fix"].startswith('add "sql:data/app.db/users" to ')


@pytest.mark.parametrize(
    "declared", ["data/app.db", "data/app.db*", "data/*.db", "sql:data/app.db", "sql:data/app.db/users"]
)
@pytest.mark.parametrize(("second", "expected"), [(2, []), (1, ["race sql:data/app.db/users/1"])])
def test_a_tool_is_judged_by_the_rows_that_it_was_seen_to_touch(workspace, declared, second, expected):
    source = f"""
@agentsan.tool(writes=[{declared!r}])
def name(key, text): sql("UPDATE users SET name = ? WHERE id = ?", text, key)
together(lambda: name(1, "x"), lambda: name({second}, "y"))"""
    assert workspace.judge(SUPPORT + source) == expected


@pytest.mark.parametrize("declared", ["data", "data/*", "data/**", "data/app.*"])
def test_a_tool_that_declares_a_folder_may_write_more_there_than_its_database(workspace, declared):
    source = f"together(*[agentsan.tool(writes=[{declared!r}])(look)] * 2)"
    assert workspace.judge(SUPPORT + source) == [f"race {declared}"]


@pytest.mark.parametrize(("registered", "expected"), [("data/app.db", 0), ("old.db", 1)])
def test_the_registry_may_name_the_file(workspace, registered, expected):
    workspace.write("agentsan.toml", f'[[resources]]\nid = "{registered}"\n')
    source = "together(*[lambda: sql('UPDATE users SET name = name + 1 WHERE id = 1')] * 2)"
    assert workspace.judge(SUPPORT + source) == ["unregistered-resource sql:data/app.db/users/1"] * expected


@pytest.mark.parametrize("removed", [True, False])
def test_candidates_may_use_one_database_in_turn_if_each_removes_it(workspace, removed):
    source = f"""
with agentsan.speculation("names") as spec:
    for name in "ab":
        with spec.candidate(name):
            if not os.path.exists("data/app.db"): fill("data/app.db")
            rename()
            if {removed}: os.remove("data/app.db")
    spec.select("a")"""
    assert workspace.judge(SUPPORT + source) == ["shared-workspace sql:data/app.db/users/1"] * (not removed)


def test_an_attached_database_is_a_blind_spot(workspace):
    (spot,) = workspace.run(SUPPORT + "sql(\"ATTACH 'old.db' AS old\")").run["blind_spots"]
    assert spot.startswith("which file an attached SQLite database is")
