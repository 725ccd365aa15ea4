"""SQL through sqlite3, and the libraries above it."""

import sys

import sql_cases
from leaks import files_holding
from programs import PRELUDE, twins
from sqlite_bank import BANK, CONNECT

LOST = "lost-update sql:bank.db/accounts/1"


def test_statements_and_transactions(workspace):
    cases = sql_cases.COMMON | sql_cases.SQLITE
    result = workspace.run(CONNECT + sql_cases.program(cases))
    assert sql_cases.broken(result) == sql_cases.expected(cases)
    assert [spot for spot in result.run["blind_spots"] if "sql:" in spot] == []


CASES = {
    "implicit-transaction": (
        LOST,
        """
def edit():
    db = connect(isolation_level="")
    with db:
        if SAFE: db.execute("BEGIN IMMEDIATE")
        (n,) = db.execute("SELECT n FROM accounts WHERE id = :id", {"id": 1}).fetchone()
        db.cursor().executemany("UPDATE accounts SET n = ?2 WHERE id = ?1", [(1, n + 1)])
    try:
        with db: db.execute("UPDATE accounts SET n = 1 WHERE id = 2"); raise KeyError
    except KeyError: pass
together(edit, edit)""",
    ),
    "beside-an-insert-of-one-row": (
        "lost-update sql:bank.db/accounts/3",
        """
def edit():
    db = connect()
    (n,) = db.execute("SELECT n FROM accounts WHERE id = ?", [3]).fetchone()
    db.execute("UPDATE accounts SET n = n + 1 WHERE id = 3" if SAFE else f"UPDATE accounts SET n = {n + 1} WHERE id = 3")
    db.execute("INSERT INTO accounts (n, version) VALUES (abs(1), (SELECT 2)) RETURNING id").fetchall()
connect().execute("INSERT INTO accounts (n) VALUES (0)")
in_turn(edit, edit)""",
    ),
    "one-loop-step": (
        LOST,
        """
db = connect()
async def edit():
    db.execute("SELECT n FROM accounts WHERE id = 1").fetchone()
    if not SAFE: await asyncio.sleep(0)
    db.execute("UPDATE accounts SET n = 1 WHERE id = 1")
async def main(): await asyncio.gather(edit(), edit())
asyncio.run(main())""",
    ),
    "get-or-create": (
        "race sql:bank.db/accounts/9",
        """
db = connect()
async def ensure():
    found = db.execute("SELECT 1 FROM accounts WHERE id = 9").fetchone()
    if not SAFE: await asyncio.sleep(0)
    if not found and not _turn[0]: db.execute("INSERT INTO accounts (id) VALUES (9)"); next_turn()
async def main(): await asyncio.gather(ensure(), ensure())
asyncio.run(main())""",
    ),
    "processes": (
        LOST,
        """
import multiprocessing
def edit():
    db = connect()
    if SAFE: db.execute("BEGIN IMMEDIATE")
    db.execute("SELECT n FROM accounts WHERE id = 1").fetchall(); db.execute("UPDATE accounts SET n = 1 WHERE id = 1")
    db.commit()
if __name__ == "__main__":
    children = [multiprocessing.get_context(how).Process(target=edit) for how in ("fork", "spawn")]
    [one.start() for one in children]; [one.join() for one in children]""",
    ),
    "database-lock-covers-a-file": (
        "lost-update f",
        """
def edit():
    db = connect()
    db.execute("BEGIN IMMEDIATE" if SAFE else "BEGIN")
    read(); thread(write).join()
    db.execute("COMMIT")
in_turn(edit, edit)""",
    ),
    "database-as-a-read-write-lock": (
        "race f",
        """
connect().execute("PRAGMA journal_mode = " + ("DELETE" if SAFE else "WAL"))
def locked(begin, work):
    os.close(os.open("bank.db", os.O_RDWR | os.O_CREAT))
    db = connect(); db.execute(begin); db.execute("SELECT name FROM sqlite_master").fetchall(); work(); db.close()
in_turn(lambda: locked("BEGIN EXCLUSIVE", write), lambda: locked("BEGIN", read))""",
    ),
    "aiosqlite": (
        LOST,
        """
import aiosqlite
async def edit(db, place):
    await aturn(place)
    if SAFE: await db.execute("BEGIN IMMEDIATE")
    async with db.execute("SELECT n FROM accounts WHERE id = ?", (1,)) as rows: (n,) = await rows.fetchone()
    await db.execute("UPDATE accounts SET n = ? WHERE id = ?", (n + 1, 1))
    await db.commit(); next_turn()
async def main():
    async with aiosqlite.connect("bank.db") as one, aiosqlite.connect("bank.db") as other:
        await asyncio.gather(edit(one, 0), edit(other if SAFE else one, 1))
asyncio.run(main())""",
    ),
    "sqlalchemy": (
        LOST,
        """
import sqlalchemy as sa, sqlalchemy.orm as orm
class Base(orm.DeclarativeBase): pass
class Account(Base):
    __tablename__ = "accounts"
    id, n, version = sa.Column(sa.Integer, primary_key=True), sa.Column(sa.Integer), sa.Column(sa.Integer)
    owner = sa.Column(sa.Text)
    __mapper_args__ = {"version_id_col": version} if SAFE else {}
engine = sa.create_engine("sqlite:///bank.db")
def edit():
    with orm.Session(engine) as session, session.begin(): session.query(Account).filter_by(owner="ada").one().n += 1
in_turn(edit, edit)""",
    ),
}


@twins(CASES)
def test_twins(workspace, source, arguments, expected):
    assert workspace.judge(BANK + source, *arguments) == expected


def test_a_database_that_was_there_before(workspace):
    """No definition is in the trace, so the keys are inferred."""
    workspace.write(
        "make.py",
        CONNECT
        + """connect().executescript("CREATE TABLE kv (key PRIMARY KEY, value); CREATE TABLE notes (topic, page, text)")""",
    )
    workspace.execute(sys.executable, "make.py", check=True)
    source = """
def edit(page):
    db = connect()
    db.execute("SELECT value FROM kv WHERE key = ?", ["hits"]); db.execute("INSERT OR REPLACE INTO kv VALUES (?, ?)", ["hits", 1])
    db.execute("SELECT text FROM notes WHERE topic = 'a' AND page = ?", [page])
    db.execute("UPDATE notes SET text = 'b' WHERE topic = 'a' AND page = ?", [page])
    db.execute("DELETE FROM notes WHERE page < 0")
connect().execute("DELETE FROM notes WHERE topic = 'a'")
together(lambda: edit(1), lambda: edit(2))"""
    result = workspace.run(CONNECT + source)
    assert result.summary == ["lost-update sql:bank.db/kv/hits"]
    assert "which rows of sql:bank.db/notes a statement changes: it names no key" in result.run["blind_spots"]


def test_runs_that_overlap_in_one_process(workspace):
    """With no command around them, on connections that were opened before the first run."""
    source = """
import agentsan
first, runs, begun, done = connect(check_same_thread=False), {}, [], []
def request(name, row):
    db = first if name == "a" else connect()
    with agentsan.run(name) as runs[name]:
        begun.append(name)  # A thread older than the probes is taken to follow all that came before its first event.
        while len(begun) < 4: time.sleep(0.002)
        db.execute("SELECT n FROM accounts WHERE id = ?", [row]).fetchall()
        db.execute("UPDATE accounts SET n = 1 WHERE id = ?", [row])
        done.append(name)
        while len(done) < 4: time.sleep(0.002)
together(*(lambda one=one: request(*one) for one in zip("abcd", (1, 2, 3, 1))))
print([name for name in "abcd" if runs[name].report.findings])"""
    workspace.write("app.py", PRELUDE + BANK + source)
    done = workspace.execute(sys.executable, "app.py")
    assert done.stdout == "['a', 'd']\n", done.stderr


def test_checkpointers_raise_no_alarm(workspace):
    source = """
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
import sqlite3, operator, typing
from agents import SQLiteSession
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
graph = StateGraph(typing.TypedDict("State", {"seen": typing.Annotated[list, operator.add]}))
for name in "ab": graph.add_node(name, lambda state: {"seen": [1]}).add_edge(START, name)
def config(n): return {"configurable": {"thread_id": str(n)}}
with SqliteSaver.from_conn_string("one.db") as saver:
    together(*(lambda n=n: graph.compile(saver).invoke({"seen": []}, config(n)) for n in range(2)))
async def talk(session):
    await session.add_items([{"role": "user", "content": "hello"}]); await session.get_items(); await session.pop_item()
async def main():
    async with AsyncSqliteSaver.from_conn_string("two.db") as saver:
        await asyncio.gather(*(graph.compile(saver).ainvoke({"seen": []}, config(n)) for n in range(2)))
    await asyncio.gather(*(talk(SQLiteSession(name, "three.db")) for name in "aab"))
asyncio.run(main())"""
    assert workspace.judge(source) == []
    assert files_holding(workspace, "sql:") == []


ORM = """
import sqlalchemy as sa, sqlalchemy.orm as orm
class Base(orm.DeclarativeBase): pass
class Account(Base):
    __tablename__ = "accounts"
    id, n = sa.Column(sa.Integer, primary_key=True), sa.Column(sa.Integer)
"""


def test_a_flush_is_the_programs_own_line(workspace):
    source = """
engine = sa.create_engine("sqlite:///bank.db")
def edit():
    with orm.Session(engine) as session: session.get(Account, 1).n += 1; session.commit()
in_turn(edit, edit)"""
    (finding,) = workspace.run(BANK + ORM + source).findings
    assert {one["symbol"] for one in finding["evidence"]} == {"edit"}


def test_a_pooled_connections_lock_protects_nothing(workspace):
    source = """
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
engine = create_async_engine("sqlite+aiosqlite:///bank.db")
async def ensure(place):
    await aturn(place)
    async with AsyncSession(engine) as session, session.begin():
        if not await session.get(Account, 9): session.add(Account(id=9))
    next_turn()
async def main(): await asyncio.gather(ensure(0), ensure(1)); await engine.dispose()
asyncio.run(main())"""
    assert workspace.judge(BANK + ORM + source) == ["race sql:bank.db/accounts/9"]


def test_a_race_with_an_update_within_one_step_is_reported(workspace):
    source = """
        import sqlite3
        db = sqlite3.connect("d.db", isolation_level=None)
        db.execute("create table t (id integer primary key, n)")
        async def look(): await asyncio.sleep(0); db.execute("select n from t where id = 1")
        async def fill(): db.execute("select id from t where id = 1"); db.execute("insert into t values (1, 0)")
        async def main(): await asyncio.gather(look(), fill())
        asyncio.run(main())
    """
    assert workspace.judge(source) == ["race sql:d.db/t/1"]
