"""Branches that meet over a row that is not there yet, each pair in both of its schedules.

All the cases of a database run in one program, each on tables of its own. A case defines `a`, and `b` if that differs.
If they `collide`, `a` goes as far as `meet()`, then `b` does, and then they finish in turn. Otherwise `b` follows `a`.
"""

import re
import textwrap

import sql_cases

LOOK = 'db.execute("SELECT n FROM T WHERE id = 9").fetchone()'
INSERT = 'db.execute("INSERT INTO T (id) VALUES (9)")'
UPDATE = 'db.execute("UPDATE T SET n = 1 WHERE id = 9")'
ADD, ENSURE = UPDATE.replace("n = 1", "n = n + 1"), INSERT.replace("(9)", "(9) ON CONFLICT DO NOTHING")
CREATE = f'def b(db): db.execute("CREATE TABLE T (id integer PRIMARY KEY, n int)"); {INSERT}'
UPDATE_OR_INSERT = f"""
def a(db):
    changed = {ADD}.rowcount; meet()
    if not changed:
        try: {INSERT}
        except driver.IntegrityError: {ADD}
"""
TWO_UPDATES = f"""
def change(db, what): db.execute("UPDATE T SET " + what + " WHERE id = 9")
def a(db): change(db, "n = 1"); meet(); change(db, "state = 'x'")
def b(db): {INSERT}; meet()
"""
OUTBOX = f"""
table("T_outbox")
def a(db): {INSERT}; db.execute("INSERT INTO T_outbox (id, state) VALUES (9, 'due')")
def b(db):
    for _ in range(2): db.execute("SELECT id FROM T_outbox WHERE state = 'due'").fetchall()
    {UPDATE}
"""


def get_or_create(creating, more=""):
    creating = textwrap.indent(creating, " " * 8)
    return f"def a(db):\n    found = {LOOK}; meet()\n    if not found:\n{creating}\n{more}"


def handled(clauses, more=""):
    return get_or_create(f"try: {INSERT}\n{clauses}", more)


ORM = """
class Row(Base):
    __tablename__ = "T"
    id, n = sa.Column(sa.Integer, primary_key=True), sa.Column(sa.Integer)
"""
ORM_CREATE = """
def a(db):
    with orm.Session(engine) as session:
        found = session.get(Row, 9); meet()
        if not found:
            try: session.add(Row(id=9)); session.commit()
            except {}: session.rollback(); session.get(Row, 9)
"""
ASYNC_CREATE = """
async def ensure():
    engine = saa.create_async_engine(ASYNC_URL)
    try:
        async with saa.AsyncSession(engine) as session:
            found = await session.get(Row, 9); meet()
            if not found:
                try: session.add(Row(id=9)); await session.commit()
                except {}: await session.rollback()
    finally: await engine.dispose()
def a(db): asyncio.run(ensure())
"""
BY_OWNER = """
def a(db):
    found = db.execute("SELECT id FROM T WHERE owner = 'x'").fetchone(); meet()
    if not found:
        try: db.execute(f"INSERT INTO T (id, owner) VALUES ({next(ids)}, 'x')")
        except driver.IntegrityError: pass
"""

#: The rule that is broken, if any, and the source.
ROWS = {
    "careless": ("race", get_or_create(INSERT)),
    "caught": (None, handled("except driver.IntegrityError: pass")),
    "read_again": (None, handled(f"except driver.IntegrityError as error:\n    if not {LOOK}: raise")),
    "later_clause": (None, handled("except KeyError: raise\nexcept (OSError, driver.IntegrityError): pass")),
    "own_error": (None, handled("except driver.IntegrityError as error: raise LookupError from error")),
    "any_error": (None, handled("except Exception as error: str(error)")),
    "bare": (None, handled("except: pass")),
    "suppressed": (None, get_or_create(f"with contextlib.suppress(driver.IntegrityError): {INSERT}")),
    "another_suppressed": ("race", get_or_create(f"with contextlib.suppress(KeyError): {INSERT}")),
    "suppressed_over_lines": (None, get_or_create(f"with contextlib.suppress(\n  driver.IntegrityError\n): {INSERT}")),
    "renamed": (None, handled("except Duplicate: pass", "Duplicate = driver.IntegrityError")),
    "in_a_tuple": (None, handled("except retryable: pass", "retryable = KeyError, driver.IntegrityError")),
    "wider_renamed": (None, handled("except Trouble: pass", "Trouble = driver.DatabaseError")),
    "another_renamed": ("race", handled("except Busy: pass", "Busy = driver.OperationalError")),
    "namesake_renamed": ("race", handled("except Garbled: pass", "from binascii import Error as Garbled")),
    "starred": (None, handled("except* driver.IntegrityError: pass")),
    "later_starred": (None, handled("except* KeyError: raise\nexcept* driver.IntegrityError: pass")),
    "another_starred": ("race", handled("except* KeyError: pass")),
    "raised_by_name": ("race", handled("except driver.IntegrityError as error: db.rollback(); raise error")),
    "raised_after_a_with": ("race", handled("except driver.IntegrityError:\n    with open('f'): pass\n    raise")),
    "raised_after_a_try": (
        "race",
        handled("except Exception:\n    try: db.rollback()\n    except driver.Error: pass\n    raise"),
    ),
    "another_error": ("race", handled("except driver.OperationalError: pass")),
    "raised_again": ("race", handled("except driver.IntegrityError: db.rollback(); raise")),
    "any_raised_again": ("race", handled("except Exception as error: raise RuntimeError from error")),
    "bare_raised_again": ("race", handled("except: db.rollback(); raise")),
    "only_finally": ("race", handled("finally:\n    try: db.commit()\n    except driver.IntegrityError: pass")),
    "inner_finally": (
        None,
        get_or_create(f"try:\n    try: {INSERT}\n    finally: db.commit()\nexcept driver.IntegrityError: pass"),
    ),
    "caught_by_caller": (
        None,
        get_or_create("try: create(db)\nexcept driver.IntegrityError: pass", f"def create(db): {INSERT}"),
    ),
    "then_used": (
        None,
        handled("except driver.IntegrityError: pass") + '    db.execute("SELECT * FROM T WHERE id = 9")',
    ),
    "beside_a_reader": ("race", handled("except driver.IntegrityError: pass") + f"def b(db): {LOOK}"),
    "then_overwritten": (
        "lost-update",
        handled("except driver.IntegrityError: pass") + f'    {LOOK}; db.execute("UPDATE T SET n = 1 WHERE id = 9")',
    ),
    "update_before_insert": ("race", f"def a(db): {UPDATE}\ndef b(db): {INSERT}"),
    "increment_before_insert": ("race", f"def a(db): {ADD}\ndef b(db): {INSERT}"),
    "updates_from_one_line": ("race", TWO_UPDATES),
    "update_of_another_row": (None, f"def a(db): {UPDATE.replace('9', '8')}\ndef b(db): {INSERT}"),
    "update_once_ensured": (None, f"def a(db): {INSERT}; meet()\ndef b(db): {ENSURE}; {ADD}"),
    "update_or_else_insert": (None, UPDATE_OR_INSERT),
    "update_of_a_row_from_an_outbox": (None, OUTBOX),
    "read_before_the_table": ("race", f"def a(db):\n    try: {LOOK}\n    finally: meet()\n" + CREATE),
    "failed_read": (None, f"def a(db): {LOOK.replace('SELECT n', 'SELECT nothing')}\ndef b(db): {INSERT}"),
    "not_unique": ("race", BY_OWNER),
    "unique": (None, 'connect().execute("CREATE UNIQUE INDEX T_owner ON T (owner)")' + BY_OWNER),
    "orm": (None, ORM + ORM_CREATE.format("sa.exc.IntegrityError")),
    "orm_careless": ("race", ORM + ORM_CREATE.format("KeyError")),
    "async_orm": (None, ORM + ASYNC_CREATE.format("sa.exc.IntegrityError")),
    "async_orm_careless": ("race", ORM + ASYNC_CREATE.format("KeyError")),
}

AIOSQLITE = """
async def ensure():
    async with aiosqlite.connect("bank.db", isolation_level=None) as db:
        found = await db.execute_fetchall("SELECT n FROM T WHERE id = 9"); meet()
        if not found:
            try: await db.execute("INSERT INTO T (id) VALUES (9)")
            except {}: pass
def a(db): asyncio.run(ensure())
"""
SQLITE = {
    "aiosqlite": (None, "import aiosqlite" + AIOSQLITE.format("aiosqlite.IntegrityError")),
    "aiosqlite_careless": ("race", "import aiosqlite" + AIOSQLITE.format("KeyError")),
    "looks_again": (None, get_or_create(f'db.execute("BEGIN IMMEDIATE")\nif not {LOOK}: {INSERT}\ndb.commit()')),
}
POSTGRES = {"unique_violation": (None, handled("except psycopg.errors.UniqueViolation: pass"))}

SUPPORT = """
import contextlib, itertools
import sqlalchemy as sa, sqlalchemy.orm as orm, sqlalchemy.ext.asyncio as saa
class Base(orm.DeclarativeBase): pass
engine, ids, own = sa.create_engine(SYNC_URL), itertools.count(10), threading.local()
def meet():
    if "collide" in sys.argv and not own.met:
        own.met = True; next_turn(); turn(own.first + 2)
def branch(work, first):
    own.first, own.met = first, False
    turn(first); db = connect()
    try: work(db)
    finally: meet(); db.close(); next_turn()
def both(*works):
    first = _turn[0]
    with futures.ThreadPoolExecutor() as pool:
        jobs = [pool.submit(branch, work, first + place) for place, work in enumerate(works)]
    for error in filter(None, (job.exception() for job in jobs)):
        if not isinstance(error.__cause__ or error, driver.Error): raise error
"""


def program(cases):
    lines = [sql_cases.SUPPORT, SUPPORT]
    for name, (_, source) in cases.items():
        source = re.sub(r"\bT(?=\b|_)", f"t_{name}", source).replace("Row", f"Row_{name}")
        lines += [f"table('t_{name}')" * ("CREATE TABLE" not in source), "b = None", source, "both(a, b or a)"]
    return "\n".join(lines)
