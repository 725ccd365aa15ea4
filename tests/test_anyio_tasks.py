"""anyio's task groups and handles, under the rules on cancellation."""

import pytest
from batches import Batch

FIXES = {
    "check_in_group": ("premature-effect email:ann", """
        async def agent():
            if not SAFE: send()
            next_turn(); await forever()
        async def check(): await aturn(); raise PermissionError
        async def main():
            with contextlib.suppress(ExceptionGroup):
                async with anyio.create_task_group() as group: group.start_soon(agent); group.start_soon(check)
        asyncio.run(main())
    """),
    "thread_outlives_its_handle": ("effect-after-cancel out", """
        def upload():
            next_turn(); turn(2)
            if not SAFE: write("out")
            next_turn()
        async def agent(): await anyio.to_thread.run_sync(upload, abandon_on_cancel=True)
        async def main():
            async with anyio.create_task_group() as group:
                handle = group.start_soon(agent); await aturn(); handle.cancel()
            next_turn(); await aturn(3)
        asyncio.run(main())
    """),
}  # fmt: skip

CLEAN = {
    "delete_after_cancelling_a_handle": """
        async def report():
            while True: write("work/progress"); next_turn(); await anyio.sleep(0.01)
        async def main():
            os.mkdir("work")
            async with anyio.create_task_group() as group:
                handle = group.create_task(report()); await aturn(); handle.cancel(); shutil.rmtree("work")
        asyncio.run(main())
    """,
    "clean_up_of_a_cancelled_handle": """
        async def agent():
            try: write("part"); next_turn(); await forever()
            finally: os.remove("part"); write("status")
        async def main():
            async with anyio.create_task_group() as group:
                handle = group.start_soon(agent); await aturn(); handle.cancel()
        asyncio.run(main())
    """,
    "service_stops_when_the_work_says_so": """
        async def service(): send(); next_turn(); await forever()
        async def work(done): await aturn(); done.set()
        async def main():
            async with anyio.create_task_group() as group:
                group.start_soon(service); group.start_soon(work, done := anyio.Event())
                await done.wait(); group.cancel_scope.cancel()
        asyncio.run(main())
    """,
}  # fmt: skip

BATCH = Batch(FIXES, CLEAN)
reports = BATCH.fixture()


@pytest.mark.parametrize("name", BATCH.sources)
def test_program(reports, name):
    BATCH.check(reports, name)


def test_the_line_that_cancels_a_group_is_cited(workspace):
    (finding,) = workspace.run("""
        import anyio
        def upload(): next_turn(); turn(2); write("out")
        async def main():
            async with anyio.create_task_group() as group:
                group.start_soon(asyncio.to_thread, upload); await aturn()
                group.cancel_scope.cancel()
            next_turn()
        asyncio.run(main())
    """).findings
    line = (workspace.path / "app.py").read_text().splitlines()[finding["evidence"][0]["line"] - 1]
    assert (finding["rule"], line.strip()) == ("effect-after-cancel", "group.cancel_scope.cancel()")


@pytest.mark.parametrize(("way", "expected"), [("racy", ["orphan-branch out"]), ("safe", [])])
def test_a_child_that_is_never_waited_for(workspace, way, expected):
    source = """
        import anyio
        async def main():
            child = await anyio.open_process([sys.executable, "-c", "open('out', 'w').close()"])
            while not os.path.exists("out"): await anyio.sleep(0.01)
            await (child.wait() if SAFE else anyio.sleep(1))
        asyncio.run(main())
    """
    assert workspace.judge(source, way) == expected
