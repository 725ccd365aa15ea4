"""A task is cancelled and not awaited, and then what it used is deleted."""

import pytest
from test_http_accesses import SERVER

PROGRAM = """
import agentsan, aiosqlite, sqlite3
os.mkdir("data")
sqlite3.connect("data/app.db").executescript("CREATE TABLE t (id INTEGER PRIMARY KEY, n); INSERT INTO t VALUES (1, 0)")
@agentsan.tool(writes=["data/beat"])
async def save(): pass
async def beat(db):
    try:
        BEAT
        next_turn(); await asyncio.sleep(60)
    finally:
        LAST
async def main():
    async with aiosqlite.connect("data/app.db", isolation_level=None) as db:
        task = asyncio.create_task(beat(db))
        await aturn()
        FIRST
    THEN
asyncio.run(main())
"""
STOP, CLEAR, WRITE = "task.cancel()", "shutil.rmtree('data')", "write('data/beat')"
UPDATE = "UPDATE t SET n = 1 WHERE id = 1"


def rules(workspace, beat=WRITE, last="pass", first=STOP, then=CLEAR):
    source = PROGRAM.replace("BEAT", beat).replace("LAST", last).replace("FIRST", first).replace("THEN", then)
    return [one.split()[0] for one in workspace.judge(source)]


@pytest.mark.parametrize(
    "beat",
    [
        WRITE,
        f"await db.execute('{UPDATE}')",
        "await db.execute('SELECT n FROM t')",
        f"sqlite3.connect('data/app.db', isolation_level=None).execute('{UPDATE}')",
    ],
)
def test_what_it_did_is_over(workspace, beat):
    assert rules(workspace, beat) == []


STILL_RUNNING = ["destructive-race", "orphan-branch"]
TIMEOUTS = {"asyncio": "async with asyncio.timeout(0)", "anyio": "with anyio.fail_after(0)"}


@pytest.mark.parametrize("timeout", TIMEOUTS.values(), ids=TIMEOUTS)
@pytest.mark.parametrize(("first", "expected"), [(STOP, []), ("pass", STILL_RUNNING)])
def test_a_timeout_that_it_survived_changes_nothing(workspace, timeout, first, expected):
    beat = f"import anyio\n        try:\n            {timeout}: await asyncio.sleep(60)\n        except TimeoutError: "
    assert rules(workspace, beat + WRITE, first=first) == expected


def test_cancelling_a_block_does_not_stop_its_task(workspace):
    beat = (
        f"{WRITE}; import anyio\n        with anyio.CancelScope() as beat.scope: next_turn(); await asyncio.sleep(60)"
    )
    assert rules(workspace, beat, first="beat.scope.cancel(); await aturn(2)") == STILL_RUNNING


@pytest.mark.parametrize(
    "change",
    [
        {"beat": "await asyncio.to_thread(write, 'data/beat')"},
        {"last": "os.path.isdir('data') and " + WRITE},
        {"beat": "shutil.copytree('data', 'backup')"},
        {"first": CLEAR, "then": STOP},
        {"beat": f"await db.execute('{UPDATE}')", "first": f"{STOP}; {CLEAR}", "then": "pass"},
        {"beat": "await save()"},
    ],
    ids=["in-a-thread", "in-its-handler", "a-transfer", "cancelled-afterwards", "connection-still-open", "declared"],
)
def test_what_may_yet_happen_is_not(workspace, change):
    assert "destructive-race" in rules(workspace, **change)


@pytest.mark.parametrize(("order", "expected"), [("task.cancel()", ["destructive-race"]), ("await task", [])])
def test_a_request_may_land_after_its_task_is_cancelled(workspace, order, expected):
    source = f"""
import aiohttp
async def beat(client):
    await client.put(base + "/doc")
    next_turn(); await aturn(2)
async def main():
    async with aiohttp.ClientSession() as client:
        task = asyncio.create_task(beat(client))
        await aturn(); next_turn()
        {order}
        await client.delete(base + "/doc")
asyncio.run(main())"""
    assert [one.split()[0] for one in workspace.judge(SERVER + source)] == expected


def test_a_reader_still_depends_on_how_far_it_got(workspace):
    assert rules(workspace, then="read('data/beat')") == ["race"]
