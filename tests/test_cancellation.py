"""`effect-after-cancel`, `orphan-branch`, an effect before a cancellation, and the four levels."""

import pytest
from batches import Batch
from cancellation_cases import CLEAN, FIXES
from programs import PRELUDE, twins

BATCH = Batch(FIXES, CLEAN)
reports = BATCH.fixture()


@pytest.mark.parametrize("name", BATCH.sources)
def test_program(reports, name):
    BATCH.check(reports, name)


@pytest.mark.parametrize(
    ("name", "proved", "reason"),
    [
        ("shielded-racy", 2, "task commit went on running"),
        ("result_times_out-racy", 0, "never told to stop"),
        ("swallowed-racy", 1, "carried on"),
        ("running_future-racy", 1, "thread went on running"),
        ("thread_under_timeout-racy", 2, "thread work went on running"),
        ("check_beside_agent-racy", 3, "effect on email:ann"),
        ("clean_up", 3, "log changed"),
        ("nothing_left", 4, ""),
        ("job_that_never_began", 4, ""),
    ],
)
def test_levels(reports, name, proved, reason):
    (one,) = reports[name]["cancellations"]
    levels = [one[level] for level in ("requested", "task_stopped", "call_stopped", "no_effect")]

    assert levels == [True] * proved + [False] * (4 - proved), one
    assert reason in one["reason"] and bool(reason) == bool(one["reason"])
    assert one["file"].endswith("app.py") and one["line"]


STOP_FLAG = """
    import contextlib
    class Job: stop, verbose = False, False
    job, state, stop = Job(), {{"stop": False}}, False
    def work():
        write("progress"); next_turn(); turn(2)
        if {flag} if SAFE else job.verbose: write("progress"); return
        write("progress")
    async def main():
        global stop
        job.verbose = True
        running = asyncio.ensure_future(asyncio.to_thread(work))
        await aturn()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0): await running
        {flag} = True; next_turn()
    asyncio.run(main())
"""


@twins(
    {
        flag: ("effect-after-cancel progress", STOP_FLAG.format(flag=flag))
        for flag in ("job.stop", "state['stop']", "stop")
    }
)
def test_a_thread_that_sees_a_plain_stop_flag_may_clean_up(workspace, source, arguments, expected):
    assert workspace.judge(source, *arguments) == expected


def test_a_flag_does_not_excuse_a_fresh_effect(workspace):
    declared = "    import agentsan\n    charge = agentsan.tool(effect='pay:1')(lambda: None)\n"
    source = STOP_FLAG.format(flag="job.stop").replace('write("progress"); return', "charge(); return")
    assert workspace.judge(declared + source, "safe") == ["effect-after-cancel pay:1"]


def test_a_shutdown_cancels_no_branch(reports):
    assert reports["cut_off_at_shutdown-racy"]["cancellations"] == []


def test_an_orphan_keeps_its_fingerprint_whatever_its_branch_is_called(workspace):
    source = """
        import agentsan
        async def save(name):
            with agentsan.branch(name): write(name)
        async def main(name): asyncio.create_task(save(name)); await asyncio.sleep(0)
        for name in ("request-1", "request-2"):
            with agentsan.run(name): asyncio.run(main(name))
    """
    first, second = workspace.run(source).findings
    assert first["fingerprint"] == second["fingerprint"]


def test_python_waits_for_threads_and_pools_at_exit(workspace):
    assert workspace.judge("thread(write, 'a'); futures.ThreadPoolExecutor().submit(write, 'b')") == []


def test_an_exit_handler_can_wait(workspace):
    source = """
        import atexit
        worker = threading.Thread(target=write, args=["out"], daemon=True); worker.start(); atexit.register(worker.join)
        async def save(): write("late")
        async def flush(): await asyncio.gather(save())
        atexit.register(lambda: asyncio.run(flush()))
    """
    assert workspace.judge(source) == []


@pytest.mark.parametrize("work", ["pay", "lambda: pay()"])
def test_the_fix_for_a_tool_that_was_under_way_puts_the_check_inside_it(workspace, work):
    source = f"""
        import agentsan, contextlib
        @agentsan.tool(effect="pay:1")
        def pay(): next_turn(); turn(2)
        with futures.ThreadPoolExecutor() as pool:
            job = pool.submit({work}); turn(1)
            with contextlib.suppress(TimeoutError): job.result(timeout=10 if SAFE and not next_turn() else 0.1)
            next_turn()
    """
    (finding,) = workspace.run(source).findings
    assert finding["fix"].endswith("check it just before pay acts.")
    assert workspace.judge(source, "safe") == []


def test_the_sibling_that_decides_is_not_named_after_a_call_in_passing(workspace):
    source = """
        import agentsan
        @agentsan.tool(effect="mail:{to}")
        def send(to): pass
        @agentsan.tool
        def look_up(): pass
        async def draft(): send("ann"); next_turn(); await asyncio.Event().wait()
        async def review(): look_up(); await aturn(); await asyncio.sleep(0.2)
        async def main():
            drafting = asyncio.create_task(draft())
            await asyncio.create_task(review()); drafting.cancel(); await asyncio.wait([drafting])
        asyncio.run(main())
    """
    (finding,) = workspace.run(source).findings
    assert "before review has ended" in finding["message"]


def test_rivals_of_one_name_are_told_apart(workspace):
    source = """
        import agentsan
        @agentsan.tool(effect="mail:{to}")
        def send(to): pass
        async def attempt(to, seconds):
            with agentsan.branch("attempt"): send(to); await asyncio.sleep(seconds)
        async def main():
            rivals = [asyncio.create_task(attempt(*one)) for one in (("ann", 0.05), ("bob", 60))]
            _, (slow,) = await asyncio.wait(rivals, return_when=asyncio.FIRST_COMPLETED)
            slow.cancel(); await asyncio.wait([slow])
        asyncio.run(main())
    """
    (finding,) = workspace.run(source).findings
    assert finding["message"].startswith("attempt has an effect on mail:bob before the other attempt has ended")


@pytest.mark.parametrize(
    ("ending", "flags", "expected"),
    [
        ("pass", [], ["orphan-branch out"]),
        ("pass", ["--no-watch"], []),
        ("await drain(running)", [], []),
        ("await asyncio.gather(*running, return_exceptions=True)", [], []),
        ("await drain(set(running))", [], []),
        ("while _turn[0] < 1: await asyncio.sleep(0.01)", [], []),
        ("while running and time.time(): await asyncio.sleep(0.01)", [], []),
    ],
)
def test_keeping_a_task_in_a_set_is_no_wait(workspace, ending, flags, expected):
    workspace.write("prelude.py", PRELUDE)  # Its polling would pass for a wait.
    source = f"""
        from prelude import *
        from prelude import _turn
        running = set()
        async def save(): write("out"); next_turn()
        async def drain(tasks):
            if tasks: await asyncio.wait(tasks, timeout=5)
        async def main():
            running.add(task := asyncio.create_task(save())); task.add_done_callback(running.discard)
            await aturn(); await asyncio.sleep(0.01)
            {ending}
        asyncio.run(main())
    """
    workspace.write("app.py", source)
    result = workspace.report("run", *flags, "app.py")
    assert (result.report["exit_status"], result.summary) == (0, expected)
