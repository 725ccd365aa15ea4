"""A statement whose caller gave up still runs, ahead of those that its connection is asked for later."""

import pytest

PROGRAM = """
import aiosqlite, sqlite3
sqlite3.connect("app.db").executescript("CREATE TABLE t (id INTEGER PRIMARY KEY, n); INSERT INTO t VALUES (1, 0)")
def connect(): return aiosqlite.connect("app.db", isolation_level=None, timeout=60)
async def give_up(db):
    await db.create_function("slow", 1, lambda n: (next_turn(), turn(2)) and n)
    task = asyncio.ensure_future(db.execute("UPDATE t SET n = slow(1) WHERE id = 1"))
    await aturn(); task.cancel(); await asyncio.wait([task]); next_turn()
async def reset(db, after=0):
    await aturn(after)
    await db.execute("UPDATE t SET n = 2 WHERE id = 1")
async def main():
    async with connect() as db, connect() as other:
        BODY
asyncio.run(main())
"""
CASES = {
    "same-connection": ("await give_up(db); await reset(db)", []),
    "once-it-has-answered": ("await give_up(db); await db.commit(); await reset(other)", []),
    "long-afterwards": ("await give_up(db); [await db.commit() for _ in range(100)]; await reset(other)", []),
    "another-connection": ("await give_up(db); await reset(other)", ["race"]),
    "later-by-luck": ("await asyncio.gather(give_up(db), reset(db, after=2))", ["race"]),
}


@pytest.mark.parametrize(("body", "expected"), CASES.values(), ids=CASES)
def test_a_second_write(workspace, body, expected):
    assert [one.split()[0] for one in workspace.judge(PROGRAM.replace("BODY", body))] == expected
