"""A task is cancelled and not awaited, and then what it used is deleted."""

from textwrap import indent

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


WORKER = """
import contextlib
def log_it(): Path("data/log").write_text("x")
def wind_up(): log_it()
class Session:
    async def __aenter__(self): pass
    async def __aexit__(self, *error): Path("data/log").write_text("x")
@contextlib.asynccontextmanager
async def session():
    try: yield
    finally: wind_up()
async def guarded():
    try: await asyncio.sleep(0)
    finally: Path("data/log").write_text("x")
async def work():
WORK
    next_turn(); await asyncio.sleep(60)
async def main(number=1):
    os.mkdir("data")
    task = asyncio.create_task(work())
    await aturn(number); task.cancel()
THEN
"""
LOG, PAUSE = "Path('data/log').write_text('x')", "await asyncio.sleep(0)"
LATE, REMOVE = f"{PAUSE}\n{LOG}", "os.remove('data/log')"


def worker(work, then):
    return WORKER.replace("WORK", indent(work, "    ")).replace("THEN", indent(then, "    "))


def is_reported(workspace, work, then=CLEAR):
    found = workspace.judge(worker(work, then) + "asyncio.run(main())")
    assert found in ([], ["destructive-race data/log"])
    return bool(found)


CLEAN_UPS = {
    "finally": (f"try: {PAUSE}\nfinally: {LOG}", True),
    "called-from-finally": (f"try: {PAUSE}\nfinally: wind_up()", True),
    "handler-of-everything": (f"try: {PAUSE}; 1 / 0\nexcept BaseException: {LOG}", True),
    "aexit": (f"async with Session(): {PAUSE}", True),
    "context-manager": (f"async with session(): {PAUSE}", True),
    "handler-of-errors": (f"try: {PAUSE}; 1 / 0\nexcept Exception: {LOG}", False),
    "clean-up-of-other-code": (f"{PAUSE}; wind_up()", False),
    "helper-of-both": (f"try: {PAUSE}; log_it()\nfinally: False and log_it()", False),
    "reached-by-no-name": ("await globals()['guarded']()", True),
    "no-pause-inside": (f"{PAUSE}\ntry: pass\nfinally: {LOG}", False),
    "body-of-the-try": (f"try: {PAUSE}; {LOG}\nfinally: pass", False),
}


@pytest.mark.parametrize(("work", "expected"), CLEAN_UPS.values(), ids=CLEAN_UPS)
def test_a_cancel_at_another_moment_would_set_off_its_clean_up(workspace, work, expected):
    assert is_reported(workspace, work) == expected


OTHER_CODE = {
    "calls-the-same-helper": ("def begin(): log_it()", f"try: {PAUSE}\nfinally: log_it()", True),
    "calls-a-namesake-of-what-aexit-calls": (
        "class Log(Session):\n    async def __aexit__(self, *error): self.close()\n"
        f"    def close(self): {LOG}\ndef tidy(file): file.close()",
        f"async with Log(): {PAUSE}",
        True,
    ),
    "passes-on-the-helper": ("def begin(): atexit.register(log_it)", f"try: {PAUSE}\nfinally: log_it()", True),
    "has-an-aexit-that-the-task-never-meets": (
        "class Log(Session):\n    async def __aexit__(self, *error): log_it()\n"
        "class Job:\n    def __init__(self): log_it()",
        "async with asyncio.Lock(): Job()",
        False,
    ),
    "cleans-up-with-the-tasks-callback": (
        "async def later(callback): await asyncio.sleep(0); callback()",
        "await later(wind_up)",
        False,
    ),
}


@pytest.mark.parametrize(("other", "work", "expected"), OTHER_CODE.values(), ids=OTHER_CODE)
def test_what_other_code_calls_does_not_decide_what_is_clean_up(workspace, other, work, expected):
    found = workspace.judge(f"{worker(work, CLEAR)}\n{other}\nasyncio.run(main())")
    assert found == ["destructive-race data/log"] * expected


DELETES = {
    "strict": (LATE, REMOVE, True),
    "after-another-test": (LATE, f"if number: {REMOVE}", True),
    "another-handler": (LATE, f"try: {REMOVE}\nexcept KeyError: pass", True),
    "moved": (LOG, "os.rename('data/log', 'kept')", True),
    "folder-moved": (LOG, "os.rename('data', 'kept')", True),
    "made-at-once": (LOG, REMOVE, False),
    "missing-ok": (LATE, "Path('data/log').unlink(\n    missing_ok=True)", False),
    "looked-for": (LATE, f"if os.path.exists('data/log'):\n    {REMOVE}", False),
    "looked-for-at-the-end": (LATE, f"try: pass\nfinally:\n    if Path('data/log').is_file(): {REMOVE}", False),
    "accessible": (LATE, f"if os.access('data/log', os.F_OK): {REMOVE}", False),
    "early-return": (LATE, f"if not os.path.exists('data/log'): return\n{REMOVE}", False),
    "handled": (LATE, f"try: {REMOVE}\nexcept FileNotFoundError: pass", False),
    "suppressed": (LATE, f"with contextlib.suppress(OSError): {REMOVE}", False),
}


@pytest.mark.parametrize(("work", "then", "expected"), DELETES.values(), ids=DELETES)
def test_a_delete_may_need_the_work(workspace, work, then, expected):
    assert is_reported(workspace, work, then) == expected


@pytest.mark.parametrize("session", ["await main(number)", "await asyncio.create_task(main(number))"])
def test_one_session_after_another(workspace, session):
    source = f"async def all_three():\n    for number in (1, 2, 3): {session}\nasyncio.run(all_three())"
    assert workspace.judge(worker("write(f'data/{time.time_ns()}')", CLEAR) + source) == []


def test_another_branch_may_delete_it_too(workspace):
    source = """
async def sweep(): await aturn(2); shutil.rmtree("data", ignore_errors=True)
async def both(): await asyncio.gather(main(), sweep())
asyncio.run(both())"""
    assert workspace.judge(worker(LOG, f"{CLEAR}; next_turn()") + source) == ["destructive-race data/log"]
