"""Claims of the next job, on SQLite."""

import claim_cases
import pytest
import sql_cases
from programs import twins
from sqlite_bank import BANK, CONNECT

JOBS = ", ".join(f"(1, {job}, 'new')" for job in range(1, 7))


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


@pytest.mark.parametrize(("mode", "expected"), [("racy", ["lost-update"]), ("safe", [])])
def test_a_claim_that_is_flushed_as_a_block_ends(workspace, mode, expected):
    source = """
        import contextlib, sqlalchemy as sa
        from sqlalchemy import orm
        from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
        class Job(orm.declarative_base()):
            __tablename__, id, state = "jobs", sa.Column(sa.Integer, primary_key=True), sa.Column(sa.String)
        async def main():
            engine, lock = create_async_engine("sqlite+aiosqlite:///jobs.db"), asyncio.Lock()
            async with engine.begin() as connection:
                await connection.run_sync(Job.metadata.create_all)
                await connection.execute(sa.insert(Job), [{"id": n, "state": "new"} for n in range(3)])
            async def claim(number):
                await aturn(number)
                async with lock if SAFE else contextlib.nullcontext(), async_sessionmaker(engine).begin() as session:
                    job = await session.scalar(sa.select(Job).where(Job.state == "new").limit(1))
                    job.state = "running"
                next_turn()
            await asyncio.gather(claim(0), claim(1)); await engine.dispose()
        asyncio.run(main())
    """
    findings = workspace.run(source, mode).findings
    assert [one["rule"] for one in findings] == expected
    assert all(one["fix"].count("app.py") == 2 for one in findings)
