"""SQL through psycopg, on a real PostgreSQL server."""

import os

import absence_cases
import claim_cases
import pytest
import sql_cases
from leaks import files_holding
from programs import twins

LOST = "lost-update sql:{}/accounts/1"


@pytest.fixture
def database(postgres_server):
    """Its name, and the start of a program that uses it."""
    import psycopg

    server = postgres_server.folder
    name = f"bank_{os.urandom(4).hex()}"
    with psycopg.connect(host=server, port=5432, user="ada", dbname="postgres", autocommit=True) as connection:
        connection.execute(f"create database {name}")
    return (
        name,
        f"""
import psycopg
URL = "postgresql://ada:hunter" + "2@/{name}?host={server}&port=5432"
def connect(**options): return psycopg.connect(URL, **{{"autocommit": True}} | options)
""",
    )


def test_statements_and_transactions(workspace, database):
    cases = sql_cases.COMMON | sql_cases.POSTGRES
    result = workspace.run(database[1] + sql_cases.program(cases))
    assert sql_cases.broken(result) == sql_cases.expected(cases)
    assert result.run["blind_spots"] == []


@pytest.mark.parametrize("schedule", ["collide", "in-turn"])
def test_what_is_not_there_yet(workspace, database, schedule):
    cases = absence_cases.ROWS | absence_cases.POSTGRES
    start = 'driver = psycopg; SYNC_URL = ASYNC_URL = URL.replace("postgresql", "postgresql+psycopg", 1)\n'
    result = workspace.run(database[1] + start + absence_cases.program(cases), schedule)
    assert sql_cases.broken(result) == sql_cases.expected(cases)


def test_claims_of_jobs(workspace, database):
    cases = claim_cases.CASES | claim_cases.POSTGRES
    result = workspace.run(database[1] + claim_cases.program(cases, "%s"))
    assert sql_cases.broken(result) == sql_cases.expected(cases)
    assert claim_cases.blind(result) - {"locked_range"} == claim_cases.DIVIDED
    assert claim_cases.unsure(result) == claim_cases.UNSURE
    assert all("/t_" in spot for spot in result.run["blind_spots"])


def test_deletes_through_sqlalchemy(workspace, database):
    cases, url = claim_cases.THROUGH_SQLALCHEMY, 'URL.replace("postgresql", "postgresql+psycopg", 1)'
    result = workspace.run(database[1] + claim_cases.program_for_sqlalchemy(cases, url))
    assert claim_cases.tables_at_fault(result) == claim_cases.found_through_sqlalchemy(cases)


CASES = {
    "isolation-level": (
        LOST,
        """
from psycopg import sql
def edit():
    with connect(autocommit=False) as db:
        if SAFE: db.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        db.execute(sql.SQL("SELECT n FROM {} WHERE id = %s AND owner LIKE '%%'").format(sql.Identifier("accounts")), [1])
        db.execute("UPDATE accounts SET n = 1, state = %(state)s WHERE id = ANY(%(ids)s)", {"ids": [1], "state": URL})
        db.execute("SELECT $x$hunter" + "2$x$, E'\\\\'hunter" + "2'")
in_turn(edit, edit)""",
    ),
    "async-blocks": (
        LOST,
        """
async def edit(place):
    await aturn(place)
    async with await psycopg.AsyncConnection.connect(URL, autocommit=True) as db:
        async with db.transaction():
            await db.execute("SELECT n FROM accounts WHERE id = %s" + " FOR UPDATE" * SAFE, [1])
            async with db.transaction(): await db.execute("UPDATE accounts SET n = %s WHERE id = %s", [1, 1])
        async with db.transaction():
            await db.execute("UPDATE accounts SET n = 1 WHERE id = 2")
            raise psycopg.Rollback
    next_turn()
async def main(): await asyncio.gather(edit(0), edit(1))
asyncio.run(main())""",
    ),
    "refused-lock": (
        LOST,
        """
holder = connect()
if not SAFE: holder.execute("SELECT pg_advisory_lock(7)")
def edit():
    with connect() as db:
        db.execute("SELECT pg_try_advisory_lock(%s)", [7])
        db.execute("SELECT n FROM accounts WHERE id = 1"); db.execute("UPDATE accounts SET n = 1 WHERE id = 1")
        db.execute("SELECT pg_advisory_unlock_all()")
in_turn(edit, edit)""",
    ),
    "pool": (
        LOST,
        """
from psycopg_pool import ConnectionPool
def edit():
    with pool.connection() as db:
        db.execute("SELECT n FROM accounts WHERE id = 1" + " FOR UPDATE" * SAFE); db.execute("UPDATE accounts SET n = 1 WHERE id = 1")
with ConnectionPool(URL, min_size=1) as pool:
    with pool.connection():  # So that each is handed the connection by the one before.
        threads = [thread(edit) for _ in range(3)]
        while pool.get_stats()["requests_waiting"] < 3: time.sleep(0.01)
    for one in threads: one.join()""",
    ),
    "sqlalchemy": (
        LOST,
        """
import sqlalchemy as sa, sqlalchemy.orm as orm
from sqlalchemy.ext import asyncio as saa
class Base(orm.DeclarativeBase): pass
class Account(Base):
    __tablename__ = "accounts"
    id, n = sa.Column(sa.Integer, primary_key=True), sa.Column(sa.Integer)
engine = saa.create_async_engine(URL.replace("postgresql", "postgresql+psycopg", 1))
async def edit(place):
    await aturn(place)
    async with saa.AsyncSession(engine) as session, session.begin(): (await session.get(Account, 1, with_for_update=SAFE)).n += 1
    next_turn()
async def main(): await asyncio.gather(edit(0), edit(1)); await engine.dispose()
asyncio.run(main())""",
    ),
}


@twins(CASES)
def test_twins(workspace, database, source, arguments, expected):
    name, start = database
    found = workspace.judge(start + sql_cases.SUPPORT + "table('accounts')\n" + source, *arguments)
    assert found == [one.format(name) for one in expected]
    assert files_holding(workspace, "hunter2") == []


def test_the_checkpointer_raises_no_alarm(workspace, database):
    source = """
import operator, typing
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, StateGraph
graph = StateGraph(typing.TypedDict("State", {"seen": typing.Annotated[list, operator.add]}))
for name in "ab": graph.add_node(name, lambda state: {"seen": [1]}).add_edge(START, name)
def config(n): return {"configurable": {"thread_id": str(n)}}
with PostgresSaver.from_conn_string(URL) as saver:
    saver.setup()
    together(*(lambda n=n: graph.compile(saver).invoke({"seen": []}, config(n)) for n in range(2)))
async def main():
    async with AsyncPostgresSaver.from_conn_string(URL) as saver:
        await asyncio.gather(*(graph.compile(saver).ainvoke({"seen": []}, config(n)) for n in range(2)))
asyncio.run(main())"""
    assert workspace.judge(database[1] + source) == []
    assert files_holding(workspace, "sql:") == []
