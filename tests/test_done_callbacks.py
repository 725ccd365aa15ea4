"""A wait for a task comes after the task's done-callbacks only if it does so in every schedule."""

import sys
import textwrap

import pytest
from programs import twins

PROGRAM = """
import uvloop
async def work(steps=0):
    for _ in range(steps): await asyncio.sleep(0)
async def fail(): await work(5); raise KeyError
def saving(task, save=lambda _: write()): task.add_done_callback(save); return task
def start(steps=0): return asyncio.create_task(work(steps))
async def main():{body}
{runner}(main())
"""

CASES = {
    "await": "task = saving(start(5)); SAFE or await work(1); await task; read()",
    "gather": "task = saving(start()); await asyncio.gather(start(5), *[task] * SAFE); read(); await task",
    "gather_of_gathers": "task = saving(start()); await asyncio.gather(asyncio.gather(start(2), *[task] * SAFE), work(5)); read(); await task",
    "gather_that_fails": """
        task = saving(start())
        try: await asyncio.gather(task, fail(), return_exceptions=SAFE)
        except KeyError: pass
        read(); await task
    """,
    "one_by_one": """
        tasks = [start(), saving(start(9))]
        for task in tasks[::-1] if SAFE else tasks: await task
        read()
    """,
    "wait_for": "task = saving(start(5)); SAFE or await work(1); await asyncio.wait_for(task, 30); read()",
    "shield": "task = saving(start(5)); SAFE or await work(1); await asyncio.shield(task); read()",
    "a_later_wait": """
        tasks = [saving(start()), start(5)]; await work(3)
        await (asyncio.wait(tasks) if SAFE else asyncio.gather(tasks[1])); await tasks[0]; read()
    """,
    "a_wait_that_times_out": """
        tasks = [saving(start()), asyncio.create_task(aturn(0 if SAFE else 1))]
        await asyncio.wait(tasks, timeout=30 if SAFE else 0.02); read(); next_turn(); await tasks[1]
    """,
    "as_completed": """
        tasks = [saving(start(5)), start()]; await work(1)
        for one in asyncio.as_completed(tasks) if SAFE else tasks: await one
        read()
    """,
    "added_after_the_wait_began": """
        async def add(): saving(task)
        task, adder = start(5), asyncio.create_task(work() if SAFE else add())
        SAFE and saving(task); await asyncio.gather(task, adder); read()
    """,
    "added_by_another": """
        async def add(): saving(task)
        task, adder = start(9), asyncio.create_task(work() if SAFE else add())
        SAFE and saving(task); await work(2); await asyncio.wait([task]); read(); await adder
    """,
    "a_task_group": """
        async with asyncio.TaskGroup() as group:
            task = group.create_task(work(3)); SAFE or await work(1); saving(task); group.create_task(work(9))
        read()
    """,
    "the_last_of_a_task_group": """
        async with asyncio.TaskGroup() as group: task = group.create_task(work(3)); SAFE or await work(1); saving(task)
        read()
    """,
    "two_callbacks": """
        first = saving(start()); second = saving(first if SAFE else start(), lambda _: read())
        await asyncio.gather(first, second)
    """,
    "a_jobs_future": """
        job = saving(asyncio.get_running_loop().run_in_executor(None, int)); await work(1)
        await (asyncio.wait([job]) if SAFE else job); read()
    """,
    "the_callbacks_of_two_tasks": "await asyncio.gather(saving(start()), saving(start(3), lambda _: SAFE or write()))",
}  # fmt: skip


def program(body, runner="asyncio.run"):
    return PROGRAM.format(body="\n" + textwrap.indent(textwrap.dedent(body), "    "), runner=runner)


@pytest.mark.parametrize("runner", ["asyncio.run", "uvloop.run"])
@twins({name: ("race f", body) for name, body in CASES.items()})
def test_order(workspace, source, arguments, expected, runner):
    assert workspace.judge(program(source, runner), *arguments) == expected


def test_a_later_gather_is_judged_as_this_python_runs_it(workspace):
    body = """
        task = saving(start(), lambda _: next_turn()); await work(1); await asyncio.gather(task)
        assert _turn == [sys.version_info < (3, 12)]
        task = saving(start(5)); await work(1); await asyncio.gather(task); read()
    """
    assert workspace.judge(program(body)) == ([] if sys.version_info < (3, 12) else ["race f"])


def test_a_later_await_can_indeed_come_before_the_callback(workspace):
    body = "task = saving(start(), lambda _: next_turn()); await work(1); await task; assert _turn == [0]"
    assert workspace.judge(program(body)) == []


def test_callbacks_may_collect_results_in_shared_state(workspace):
    body = """
        import agentsan
        results = agentsan.shared({}, "results")
        await asyncio.gather(*(saving(start(n), lambda _, n=n: results.update({n: 1})) for n in range(4)))
        assert len(results) == 4
    """
    assert workspace.judge(program(body)) == []
