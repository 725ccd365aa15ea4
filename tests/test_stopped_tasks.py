"""A task is cancelled and not awaited, and then what it used is deleted."""

import pytest

PROGRAM = """
import aiosqlite, sqlite3
os.mkdir("data")
sqlite3.connect("data/app.db").executescript("CREATE TABLE t (id INTEGER PRIMARY KEY, n); INSERT INTO t VALUES (1, 0)")
async def beat(db):
    try:
        BEAT
        next_turn(); await asyncio.sleep(60)
    finally:
        LAST
async def main():
    async with aiosqlite.connect("data/app.db") as db:
        task = asyncio.create_task(beat(db))
        await aturn()
        FIRST
    THEN
asyncio.run(main())
"""
STOP, CLEAR, WRITE = "task.cancel()", "shutil.rmtree('data')", "write('data/beat')"


def rules(workspace, beat=WRITE, last="pass", first=STOP, then=CLEAR):
    source = PROGRAM.replace("BEAT", beat).replace("LAST", last).replace("FIRST", first).replace("THEN", then)
    return [one.split()[0] for one in workspace.judge(source)]


@pytest.mark.parametrize(
    "beat", [WRITE, "await db.execute('UPDATE t SET n = 1 WHERE id = 1')", "await db.execute('SELECT n FROM t')"]
)
def test_what_it_did_is_over(workspace, beat):
    assert rules(workspace, beat) == []


@pytest.mark.parametrize(
    "change",
    [
        {"beat": "await asyncio.to_thread(write, 'data/beat')"},
        {"last": "os.path.isdir('data') and " + WRITE},
        {"beat": "shutil.copytree('data', 'backup')"},
        {"first": CLEAR, "then": STOP},
    ],
    ids=["in-a-thread", "in-its-handler", "a-transfer", "cancelled-afterwards"],
)
def test_what_may_yet_happen_is_not(workspace, change):
    assert "destructive-race" in rules(workspace, **change)


def test_a_reader_still_depends_on_how_far_it_got(workspace):
    assert rules(workspace, then="read('data/beat')") == ["race"]
