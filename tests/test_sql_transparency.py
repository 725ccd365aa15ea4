"""What a program that uses sqlite3 can tell of the recorder, and what a trace can tell of its values."""

import sys

from leaks import files_holding
from programs import PRELUDE
from sqlite_bank import BANK, CONNECT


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
    db.execute("SELECT :day" if sys.version_info < (3, 14) else "SELECT ?", [datetime.date.today()])
    sys.version_info < (3, 15) and sqlite3.connect(":memory:", 5).close()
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


if sys.version_info >= (3, 12):

    def test_a_monitoring_tool_sees_a_line_run_once(workspace):
        source = """
tools, db = sys.monitoring, connect(); tools.use_tool_id(2, "line profiler")
tools.register_callback(2, tools.events.LINE, lambda code, line: print(line) if code.co_filename == __file__ else None)
def work():  # Python 3.13.0 reports no line of a function that is written on one.
    db.execute("SELECT 1")
tools.set_events(2, tools.events.LINE); work(); tools.set_events(2, 0); db.close()
"""
        assert len(same_with_and_without(workspace, source)) == 1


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
