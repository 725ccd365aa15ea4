"""A library's done-callbacks mostly log nothing. Whatever order passes through them must still arrive, and no more."""

import json
import sys

import pytest
from programs import twins

LIBRARY = """
    import asyncio, threading
    def on_done(future, action, *args): future.add_done_callback(lambda _: action(*args))
    def locked(lock, action, *args):
        with lock: action(*args)
    def under(lock, first, then):
        with lock: first()
        then()
    def spawn(work): spawn.task = asyncio.ensure_future(work())
    def spawn_soon(loop, work): loop.call_soon_threadsafe(spawn, work)
"""

TASKS = {
    "written_between_the_start_and_the_registration": ("race f", """
        task = asyncio.create_task(asyncio.sleep(0))
        SAFE and write(); books.on_done(task, lambda: (read(), next_turn())); SAFE or write()
        await aturn(); await task
    """),
    "the_registration_passes_through_to_a_waiter": ("race f", """
        async def reader(): await over.wait(); read()
        over = asyncio.Event(); waiter = asyncio.create_task(reader()); task = asyncio.create_task(asyncio.sleep(0))
        SAFE and write(); books.on_done(task, over.set); SAFE or write()
        await waiter; await task
    """),
    "only_its_own_task_passes_through": ("race f", """
        async def work(): write()
        writer, other = asyncio.create_task(work()), asyncio.create_task(asyncio.sleep(0))
        books.on_done(writer if SAFE else other, (news := asyncio.Queue()).put_nowait, 1)
        await news.get(); read(); await writer; await other
    """),
    "a_gather_of_gathers_and_shields": ("race f", """
        async def work(): write()
        writer = asyncio.create_task(work())
        await asyncio.gather(asyncio.shield(asyncio.gather(writer if SAFE else asyncio.sleep(0))))
        read(); await writer
    """),
    "a_gather_of_a_task_that_another_started": ("race f", """
        async def reader(): await aturn(); await box.pop(); read()
        box, slow = [], asyncio.create_task(aturn(2)); waiter = asyncio.create_task(reader())
        SAFE and write(); box.append(asyncio.gather(slow)); SAFE or write()
        next_turn(); next_turn(); await waiter
    """),
    "what_a_callback_hears_under_a_lock_is_passed_on": ("race f", """
        async def work(): SAFE and write(); news.put_nowait(1); SAFE or write()
        news, over = asyncio.Queue(), asyncio.Event()
        writer, other = asyncio.create_task(work()), asyncio.create_task(asyncio.sleep(0))
        books.on_done(other, books.under, threading.Lock(), news.get_nowait, over.set)
        await over.wait(); read(); await writer; await other
    """),
    "a_job_through_its_future": ("race f", """
        loop = asyncio.get_running_loop()
        writer = loop.run_in_executor(None, lambda: (write(), next_turn()))
        await (writer if SAFE else loop.run_in_executor(None, turn))
        read(); await writer
    """),
    "a_turn_passes_through_callbacks_that_do_nothing": ("race f", """
        loop, over = asyncio.get_running_loop(), asyncio.Event()
        loop.call_soon(write) if SAFE else loop.call_later(0, write)
        loop.call_soon(int); loop.call_soon(int); loop.call_soon(over.set)
        await over.wait(); read()
    """),
}  # fmt: skip

JOBS = {
    "written_between_the_submission_and_the_registration": ("race f", """
        def reader(): news.get(); read()
        news = queue.Queue(); waiter = thread(reader)
        with futures.ThreadPoolExecutor(2) as pool:
            job = pool.submit(turn)
            SAFE and write(); books.on_done(job, news.put, 1); SAFE or write()
            next_turn(); waiter.join()
    """),
    "only_its_own_job_passes_through": ("race f", """
        news = queue.Queue()
        with futures.ThreadPoolExecutor(2) as pool:
            writer, other = pool.submit(lambda: (turn(), write(), next_turn())), pool.submit(turn, 2)
            books.on_done(writer if SAFE else other, news.put, 1)
            next_turn(); news.get(); read()
    """),
    "a_callbacks_lock_covers_its_write": ("race f", """
        lock = threading.Lock()
        with futures.ThreadPoolExecutor(2) as pool:
            for _ in range(2): books.on_done(pool.submit(turn), books.locked, lock if SAFE else threading.Lock(), write)
            next_turn()
    """),
    "adding_a_callback_that_does_nothing_sends_nothing": ("race f", """
        with futures.ThreadPoolExecutor(2) as pool:
            job = pool.submit(int); job.result()
            writer = thread(lambda: (write(), books.on_done(job, int), job.add_done_callback(id), next_turn()))
            writer.join() if SAFE else turn()
        read(); writer.join()
    """),
    "one_callback_passes_what_it_heard_to_the_next": ("race f", """
        news, writer = queue.Queue(), thread(lambda: (turn(), SAFE and write(), news.put(1), SAFE or write()))
        with futures.ThreadPoolExecutor(2) as pool:
            job = pool.submit(turn)
            books.on_done(job, books.locked, threading.Lock(), news.get); books.on_done(job, read)
            next_turn()
        writer.join()
    """),
}  # fmt: skip


@pytest.fixture
def judge(workspace):
    """Runs a program that has a library, `books`."""
    workspace.write("site-packages/books.py", LIBRARY)
    return lambda source, *arguments: workspace.judge(
        'sys.path.append(os.path.abspath("site-packages")); import books, uvloop\n' + source, *arguments
    )


def in_a_loop(body, runner="asyncio.run"):
    return f"async def main():{body}\n{runner}(main())"


@pytest.mark.parametrize("runner", ["asyncio.run", "uvloop.run"])
@twins(TASKS)
def test_tasks(judge, source, arguments, expected, runner):
    assert judge(in_a_loop(source, runner), *arguments) == expected


@twins(JOBS)
def test_jobs(judge, source, arguments, expected):
    assert judge(f"if True:{source}", *arguments) == expected


def test_what_a_callback_starts_is_no_work_of_the_cancelled_task(judge):
    source = """
        async def replacement(): write()
        async def work(): await asyncio.sleep(30)
        task = asyncio.create_task(work()); books.on_done(task, books.spawn, replacement)
        books.on_done(task, books.spawn_soon, asyncio.get_running_loop(), lambda: asyncio.to_thread(write, "g"))
        await asyncio.sleep(0); task.cancel()
        while not Path("g").exists(): await asyncio.sleep(0.002)
    """
    assert "effect-after-cancel" not in " ".join(judge(in_a_loop(source)))


def test_what_a_jobs_callback_starts_is_no_next_step_of_the_job(judge):
    source = """
        async def later(): read(); next_turn()
        loop, rival = asyncio.get_running_loop(), thread(lambda: (turn(2), write()))
        with futures.ThreadPoolExecutor(2) as pool:
            books.on_done(pool.submit(lambda: (turn(), write())), books.spawn_soon, loop, later)
            next_turn()
        await aturn(2); await books.spawn.task; rival.join()
    """
    assert set(judge(in_a_loop(source))) == {"race f"}


def test_a_callback_that_ignores_the_outcome_acts_on_no_decision(judge):
    source = """
        import agentsan
        @agentsan.tool(effect="chat:room")
        def announce(): pass
        async def progress(): announce(); next_turn(); await asyncio.Event().wait()
        async def work(): await aturn()
        reporter, task = asyncio.create_task(progress()), asyncio.create_task(work())
        task.add_done_callback(lambda _: reporter.cancel())
        await asyncio.wait([reporter, task])
    """
    assert judge(in_a_loop(source)) == []


def test_a_tracked_task_does_not_pass_for_a_wait_for_its_starter(workspace):
    source = """
        async def stray(): write(); next_turn()
        async def starter():
            asyncio.create_task(asyncio.sleep(0)).add_done_callback(id); asyncio.create_task(stray())
        asyncio.create_task(starter())  # The line to blame.
        await aturn(); await asyncio.sleep(0); await asyncio.sleep(0)
    """
    (finding,) = workspace.run(in_a_loop(source)).findings
    lines = (workspace.path / "app.py").read_text().splitlines()
    assert lines[finding["evidence"][0]["line"] - 1].endswith("to blame.")


def test_another_wrappers_callback_is_kept(workspace):
    source = """
        import asyncio, agentsan
        make, seen = asyncio.Handle.__init__, []
        def wrapping(handle, callback, *more): make(handle, seen.append if callback is print else callback, *more)
        asyncio.Handle.__init__ = wrapping
        async def main(): asyncio.get_running_loop().call_soon(print, 1); await asyncio.sleep(0)
        with agentsan.run("late"): asyncio.run(main())
        print(seen)
    """
    assert workspace.execute(sys.executable, workspace.write("app.py", source)).stdout == "[1]\n"


def test_plain_waits_log_no_callback(judge, workspace):
    source = """
        for _ in range(10): await asyncio.gather(asyncio.to_thread(int)); await asyncio.shield(asyncio.to_thread(int))
    """
    assert judge(in_a_loop(source)) == []
    lines = (line for path in workspace.store.glob("traces/*/*.jsonl") for line in path.read_text().splitlines())
    spans = (span for line in lines for span in json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"])
    values = (one for span in spans for one in span["attributes"] if one["key"] == "agentsan.batch.events")
    kinds = [event[5] for one in values for event in json.loads(one["value"]["stringValue"]) if event[0] == "s"]
    assert kinds.count("job") == 20
    assert kinds.count("callback") < 10  # The loop's own start and shutdown have a few.
