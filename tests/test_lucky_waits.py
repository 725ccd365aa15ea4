"""Work that happens to have ended before it is waited for, or cancelled, gets the verdict of work that has not."""

import pytest
from batches import Batch

#: `Prompt` hands back a job's future only once the job has ended, which it learns by a way that orders nothing.
TWO_TASKS = """
class Prompt(futures.ThreadPoolExecutor):
    def submit(self, *call):
        future = super().submit(*call)
        while future._state != "FINISHED": time.sleep(0.001)
        return future
async def fetch():
    await asyncio.sleep(0)
    return 1
async def ended(future):
    while future._state == "PENDING": await asyncio.sleep(0.001)
    return future
async def main():
    asyncio.get_running_loop().set_default_executor(Prompt())
    await asyncio.gather(branch(), branch())
asyncio.run(main())
"""


def update(start, wait, before="pass"):
    return f"""
async def branch():
    work = {start}
    {before}
    if SAFE: await {wait}
    text = read()
    await {wait}
    Path("f").write_text(text + "x")
{TWO_TASKS}"""


TASK = "await ended(asyncio.create_task(fetch()))"
JOB = "asyncio.get_running_loop().run_in_executor(None, int)"

FIXES = {
    "a-task": ("lost-update f", update(TASK, "work")),
    "a-shielded-task": ("lost-update f", update(TASK, "asyncio.shield(work)")),
    "a-job": ("lost-update f", update(f"await ended({JOB})", "work")),
    "a-job-that-ends-at-once": ("lost-update f", update(JOB, "work")),
    "a-wrapped-future": ("lost-update f", update("asyncio.wrap_future(Prompt().submit(int))", "work")),
    "gathered-tasks": (
        "lost-update f",
        f"""
async def branch():
    work = {TASK}
    text = None if SAFE else read()
    await asyncio.gather(work)
    Path("f").write_text((read() if SAFE else text) + "x")
{TWO_TASKS}""",
    ),
    "gathered-with-new-work": (
        "race f",
        """
async def save(): write()
async def branch():
    if next(began): return
    early = await ended(asyncio.create_task(save()))
    if SAFE: await early
    await asyncio.gather(early, save())
began = iter(range(2))"""
        + TWO_TASKS,
    ),
    "a-task-that-is-cancelled": (
        "orphan-branch f",
        """
async def save(): write()
async def main():
    work = asyncio.create_task(save())
    while work._state == "PENDING": await asyncio.sleep(0)
    if SAFE: work.cancel()
asyncio.run(main())""",
    ),
    "left-behind-by-a-task-that-is-tidied-up": (
        "orphan-branch f",
        """
async def save(): write(), next_turn()
async def agent():
    saving = asyncio.create_task(save())
    if SAFE: await saving
async def main():
    work = asyncio.create_task(agent())
    try: await asyncio.gather(work, aturn())
    finally: work.cancel()
asyncio.run(main())""",
    ),
    "going-on-after-its-task-is-cancelled": (
        "orphan-branch f",
        """
async def save(): await aturn(0 if SAFE else 2); write(), next_turn()
async def agent(): next_turn(); return asyncio.create_task(save())
async def main():
    work = asyncio.create_task(agent())
    await aturn(2 if SAFE else 1)
    work.cancel(), next_turn()
    await aturn(3)
asyncio.run(main())""",
    ),
    "an-agent-beside-its-check": (
        "premature-effect email:ann",
        """
async def agent(): send()
async def check(): await asyncio.sleep(0)
async def main():
    work, verdict = asyncio.create_task(agent()), asyncio.create_task(check())
    await (asyncio.gather(work, verdict) if SAFE else verdict)
    await cancel(work)
asyncio.run(main())""",
    ),
    "a-job-beside-its-check": (
        "premature-effect email:ann",
        """
def check(): turn()
with futures.ThreadPoolExecutor() as pool:
    work, verdict = pool.submit(send), pool.submit(check)
    while work._state != "FINISHED": time.sleep(0.001)
    next_turn(), verdict.result()
    if SAFE: work.result()
    work.cancel()""",
    ),
    "a-set-up-in-a-thread": (
        "race g",
        """
lock, began = asyncio.Lock(), iter(range(2))
async def branch():
    await aturn(next(began))
    async with lock if SAFE else asyncio.Lock():
        if not Path("g").exists(): await asyncio.to_thread(write, "g")
    read("g"), next_turn()"""
        + TWO_TASKS,
    ),
}

SIGNALS = """
async def last_word(event):
    await asyncio.sleep(0)
    event.set()
async def in_a_group():
    async with asyncio.TaskGroup() as group: return group.create_task(fetch())
"""
CLEAN = {
    "a-task-that-was-seen-to-be-done": update(TASK, "work", "assert work.done()"),
    "a-task-that-was-waited-for": update("asyncio.create_task(fetch())", "work", "await asyncio.wait([work])"),
    "a-job-that-was-gathered": update(JOB, "work", "await asyncio.gather(work)"),
    "a-task-of-a-group-that-has-ended": SIGNALS + update("await in_a_group()", "work"),
    "a-task-whose-last-step-signals": SIGNALS
    + update("asyncio.create_task(last_word(event := asyncio.Event()))", "work", "await event.wait()"),
    "a-future-with-a-ready-answer": update("asyncio.Future()", "work", "work.set_result(1)"),
    "a-job-that-is-not-waited-for": f"""
async def branch():
    text, work = read(), {JOB}
    Path("f").write_text(text + "x")
    await work
{TWO_TASKS}""",
}

BATCH = Batch(FIXES, CLEAN)
reports = BATCH.fixture("command")


@pytest.mark.parametrize("name", BATCH.sources)
def test_twins(reports, name):
    BATCH.check(reports, name)


def test_a_cancellation_that_stopped_nothing_is_a_note_and_is_not_listed(reports):
    report = reports["an-agent-beside-its-check-racy"]

    assert ([one["severity"] for one in report["findings"]], report["cancellations"]) == (["note"], [])
