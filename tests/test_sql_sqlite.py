"""SQL through sqlite3, and the libraries above it."""

import sys

import claim_cases
import sql_cases
from leaks import files_holding
from programs import PRELUDE, twins

CONNECT = """
import sqlite3
def connect(**options):
    db = sqlite3.connect("bank.db", **{"isolation_level": None, "timeout": 60} | options)
    db.execute("PRAGMA synchronous = OFF")
    return db
"""
BANK = CONNECT + sql_cases.SUPPORT + "if __name__ == '__main__': table('accounts')\n"
JOBS = ", ".join(f"(1, {job}, 'new')" for job in range(1, 7))
LOST = "lost-update sql:bank.db/accounts/1"


def test_statements_and_transactions(workspace):
    cases = sql_cases.COMMON | sql_cases.SQLITE
    result = workspace.run(CONNECT + sql_cases.program(cases))
    assert sql_cases.broken(result) == sql_cases.expected(cases)
    assert [spot for spot in result.run["blind_spots"] if "sql:" in spot] == []


def test_claims_of_jobs(workspace):
    cases = claim_cases.CASES | claim_cases.SQLITE
    result = workspace.run(CONNECT + claim_cases.program(cases, "?"))
    assert sql_cases.broken(result) == sql_cases.expected(cases)
    assert claim_cases.blind(result) - {"locked_range"} == claim_cases.DIVIDED
    assert claim_cases.unsure(result) == claim_cases.UNSURE


def test_claims_in_a_trace_that_holds_no_rows(workspace):
    """Traces from before rows were recorded are of this kind."""
    cases = {name: claim_cases.CASES[name] for name in ("first", "batch", "locked", "conditional", "fail_fast")}
    source = claim_cases.program(cases, "?").replace("(id) VALUES (1), (2), (3), (4), (5), (6)", "VALUES " + JOBS)
    hidden = "sys.modules['agentsan.instrument.sql.sqlite'].is_search = lambda text: False\n"
    assert sql_cases.broken(workspace.run(CONNECT + hidden + source)) == sql_cases.expected(cases)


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
    "pop-through-aiosqlite": (
        "lost-update sql:bank.db/accounts/~next",
        """
import aiosqlite
connect().execute("UPDATE accounts SET state = 'new'")
async def pop(place):
    await aturn(place)
    async with aiosqlite.connect("bank.db", isolation_level=None) as db:
        db.row_factory = aiosqlite.Row
        async for row in await db.execute("SELECT * FROM accounts WHERE state = 'new' LIMIT 1"): pass
        deleted = await db.execute("DELETE FROM accounts WHERE id = ?", [row["id"]])
        if SAFE: assert deleted.rowcount == 1
    next_turn()
async def main(): await asyncio.gather(pop(0), pop(1))
asyncio.run(main())""",
    ),
    "one-search-and-rows-of-their-own": (
        "lost-update sql:bank.db/accounts/~next",
        """
connect().execute("UPDATE accounts SET state = 'new'")
def work(me):
    db = connect()
    db.create_function("rank", 1, lambda job: job if SAFE else job != me + 1)
    rows = db.execute("SELECT id FROM accounts WHERE state = 'new' ORDER BY rank(id) LIMIT 9").fetchall()
    turn(me); next_turn(); turn(2)
    db.execute("UPDATE accounts SET state = 'taken' WHERE id = ?", rows[me if SAFE else 0])
together(lambda: work(0), lambda: work(1))""",
    ),
    "division-under-the-coordinators-lock": (
        "lost-update sql:bank.db/accounts/~next",
        """
connect().executescript("INSERT INTO accounts (id) VALUES (3), (4); UPDATE accounts SET state = 'new'")
def work(me):
    db = connect()
    for (job,) in db.execute("SELECT id FROM accounts WHERE state = 'new' LIMIT 9").fetchall()[: 9 if SAFE else 1]:
        if job % 2 == me or not SAFE: db.execute("UPDATE accounts SET state = 'taken' WHERE id = ?", [job])
with threading.Lock(): in_turn(lambda: work(0), lambda: work(1))""",
    ),
    "claim-through-sqlalchemy": (
        "lost-update sql:bank.db/accounts/~next",
        """
import sqlalchemy as sa, sqlalchemy.orm as orm
class Base(orm.DeclarativeBase): pass
class Account(Base):
    __tablename__ = "accounts"
    state, id = sa.Column(sa.Text), sa.Column(sa.Integer, primary_key=True)
connect().execute("UPDATE accounts SET state = 'new'")
engine = sa.create_engine("sqlite:///bank.db")
connect().execute("INSERT INTO accounts (id, state) VALUES (3, 'new'), (4, 'new')")
def claim(me):
    with orm.Session(engine) as session, session.begin():
        rows = session.query(Account).filter_by(state="new").limit(9).all()
        for one in [one for one in rows if one.id % 2 == me] if SAFE else rows[:1]: one.state = "taken"
in_turn(lambda: claim(0), lambda: claim(1))""",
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
    assert [one.partition(":state=")[0] for one in workspace.judge(BANK + source, *arguments)] == expected


def test_deletes_through_sqlalchemy(workspace):
    changes = "s.execute(sa.delete(T).filter_by(id=first().id)); assert s.scalar(sa.select(sa.func.changes()))"
    cases = claim_cases.THROUGH_SQLALCHEMY | {"asks_for_changes": (None, changes)}
    for url in ("sqlite:///sync.db", "sqlite+aiosqlite:///async.db"):
        result = workspace.run(claim_cases.program_for_sqlalchemy(cases, repr(url)))
        assert claim_cases.tables_at_fault(result) == claim_cases.found_through_sqlalchemy(cases)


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


def test_values_reach_no_trace_and_the_program_sees_no_change(workspace):
    source = """
secret = "hunter" + "2"
db = connect()
db.execute(f"PRAGMA key = '{secret}'")
db.execute(f"INSERT INTO accounts VALUES (7, 987654321, 0, ?, '{secret}') -- {secret}", [secret])
db.execute(f'''UPDATE accounts SET owner = "{secret}", state = 'it''s {secret}' /* {secret} */ WHERE id = 7''')
db.executescript(f"CREATE TABLE keys (api_key DEFAULT '{secret}'); SELECT * FROM keys WHERE api_key = '{secret}'")
def edit(): connect().execute("UPDATE accounts SET n = 987654321 WHERE owner = ?", [secret])
together(edit, edit)
assert type(db) is sqlite3.Connection and type(db.cursor()) is sqlite3.Cursor
cursor = db.execute("SELECT *, ? FROM accounts WHERE n > 0 LIMIT 2", [secret])
assert cursor.row_factory is None and cursor.fetchall()[0][-1] == secret
cursor.execute(f"SELECT *, '{secret}' FROM accounts WHERE n = 0 LIMIT 2").row_factory = failing = lambda _, row: 1 / 0
try: next(cursor)
except ZeroDivisionError as error: assert error.__traceback__.tb_next.tb_frame.f_code is failing.__code__
assert cursor.row_factory is failing
assert not {"sqlglot", "sqlalchemy"} & set(sys.modules)
db.executemany("INSERT INTO keys VALUES (?)", ([n] for n in range(3)))
assert db.execute("SELECT count(*) FROM keys").fetchone() == (3,)
try: db.execute(f"SELECT '{secret}")
except sqlite3.OperationalError as error: assert error.__traceback__.tb_next is None
"""
    (found,) = workspace.judge(BANK + source)
    assert found.startswith("race sql:bank.db/accounts/owner=~")
    assert files_holding(workspace, "hunter2") == files_holding(workspace, "987654321") == []


def test_a_script_on_a_closed_connection_fails_as_usual(workspace):
    source = """
db = connect()
db.close()
try: db.executescript("UPDATE accounts SET n = 1 WHERE id = 1")
except sqlite3.ProgrammingError: write("refused")
read("refused")
"""
    assert workspace.judge(BANK + source) == []


def same_with_and_without(workspace, source):
    """What the program prints, which must not depend on the recorder."""
    workspace.write("app.py", PRELUDE + CONNECT + source)
    plain, recorded = workspace.execute(sys.executable, "app.py"), workspace.report("run", "app.py")
    assert (plain.returncode, recorded.status, recorded.run["losses"]) == (0, 0, []), plain.stderr + recorded.stderr
    assert recorded.stdout == plain.stdout
    return plain.stdout.splitlines()


def test_warnings_name_the_programs_own_lines(workspace):
    source = """
import aiosqlite, datetime, warnings
warnings.showwarning = lambda message, kind, file, line, *_: print(message, os.path.basename(file), line)
def old(*_): warnings.warn("old", DeprecationWarning, stacklevel=2); return 1
class Old: __conform__ = old
db = connect(); db.create_function("old", 0, old)
for _ in range(2):  # By default, one shows only in `__main__`, and once for each line.
    db.execute("SELECT ?", [Old()])
    db.cursor().execute("SELECT ?", [Old()])
    db.executescript("SELECT old()")
    cursor = db.execute("SELECT 1 LIMIT 1"); cursor.row_factory = old; cursor.fetchall()
    db.execute("SELECT :day", [datetime.date.today()])
    sqlite3.connect(":memory:", 5).close()
warnings.filterwarnings("always", module="aiosqlite")
async def main():
    async with aiosqlite.connect(":memory:") as db: await db.execute("SELECT ?", [Old()])
asyncio.run(main())
warnings.filterwarnings("error", module="__main__")
try: db.execute("SELECT old()")
except sqlite3.OperationalError as error: print("refused", error.__traceback__.tb_next)
db.close()
"""
    shown = same_with_and_without(workspace, source)
    assert [line.split()[1] for line in shown if line.startswith("old")] == [*["app.py"] * 4, "core.py"]
    assert shown[-1] == "refused None"


def test_a_tracer_sees_a_line_run_once(workspace):
    source = """
def trace(frame, event, _):
    if frame.f_code.co_filename == __file__: print(event, frame.f_lineno); return trace
def work(): db.execute("SELECT 1")
db = connect(); sys.settrace(trace); work(); sys.settrace(None); db.close()
"""
    assert len(same_with_and_without(workspace, source)) == 3


def test_a_monitoring_tool_sees_a_line_run_once(workspace):
    source = """
tools, db = sys.monitoring, connect(); tools.use_tool_id(2, "line profiler")
tools.register_callback(2, tools.events.LINE, lambda code, line: print(line) if code.co_filename == __file__ else None)
def work(): db.execute("SELECT 1")
tools.set_events(2, tools.events.LINE); work(); tools.set_events(2, 0); db.close()
"""
    if sys.version_info >= (3, 12):
        same_with_and_without(workspace, source)


def test_a_callbacks_error_keeps_no_argument_alive(workspace):
    source = """
class Bad:
    def __conform__(self, protocol): raise KeyError
class Blob(bytes):
    def __del__(self): print("blob")
class Cursor(sqlite3.Cursor):
    def __del__(self): print("cursor")
def factory(*given): del given; raise KeyError
db, kept = connect(), []
try: db.execute("SELECT ?, ?", [Blob(), Bad()])
except KeyError as error: kept.append(error)
cursor = db.cursor(Cursor); cursor.row_factory = factory
try: cursor.execute("SELECT 1 LIMIT 1").fetchone()
except KeyError as error: kept.append(error)
del cursor; print("end"); db.close()
"""
    assert same_with_and_without(workspace, source) == ["blob", "cursor", "end"]


def test_a_program_that_forbids_new_code_still_runs(workspace):
    source = """
def forbid(event, _):
    if forbidding and event == "function.__new__": raise RuntimeError
db, forbidding = connect(), True; sys.addaudithook(forbid)
print(db.execute("SELECT 1").fetchall()); db.close(); forbidding = False
"""
    assert same_with_and_without(workspace, source) == ["[(1,)]"]


def test_the_programs_objects_are_left_alone(workspace):
    source = """
import gc, pickle, weakref
class Told:
    def __getattribute__(self, name): print(name); return super().__getattribute__(name)
class Cursor(Told, sqlite3.Cursor): pass
class Connection(Told, sqlite3.Connection): pass
class Lazy(Told):
    def __conform__(self, protocol): return 1
class Text(str):
    def __hash__(self): print("hash"); return 1
db = sqlite3.connect(":memory:", factory=Connection); db.executescript("CREATE TABLE t (id)")
db.cursor(Cursor).execute(Text("INSERT INTO t VALUES (?)"), [Lazy()])
gc.disable(); cursor = db.cursor(); alive = weakref.ref(cursor)
try: cursor.execute("SELECT nothing")
except sqlite3.Error: del cursor; print(alive())
print(pickle.loads(pickle.dumps(sqlite3.Cursor.execute)) is sqlite3.Cursor.execute)
db.close()
"""
    assert same_with_and_without(workspace, source)[-3:] == ["None", "True", "close"]


def test_a_connection_that_was_never_opened_fails_as_usual(workspace):
    source = """
class Forgetful(sqlite3.Connection):
    def __init__(self): pass
try: Forgetful().execute("SELECT 1")
except sqlite3.ProgrammingError as error: print(error)
"""
    assert same_with_and_without(workspace, source) == ["Base Connection.__init__ not called."]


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
