"""A wait for a roster covers one that has left it only if that one was sure to have entered before the wait."""

import random

import pytest
from programs import twins

from agentsan.analysis import provisos
from agentsan.analysis.events import Join, Note, Start
from agentsan.analysis.stretches import Stretch
from agentsan.model.events import Kind
from agentsan.model.moments import Moment

KEEPER = """
running = set()
async def work(name):
    try: write(name)
    finally: {leave}
def spawn(name="f"):
    running.add(task := {start})
    {enter}
    task.add_done_callback(lambda _: next_turn())
async def flush():
    {wait}
"""
TASK, GATHER = "asyncio.create_task(work(name))", "await asyncio.gather(*running)"
RECIPE = {"start": TASK, "enter": "task.add_done_callback(running.discard)", "leave": "pass", "wait": GATHER}
JOB = "asyncio.get_running_loop().run_in_executor(None, write, name)"
KEEPERS = {
    "the_recipe": {},
    "a_lambda": {"enter": "task.add_done_callback(lambda done: running.discard(done))"},
    "by_itself": {"enter": "", "leave": "running.discard(asyncio.current_task())"},
    "a_job": {"start": JOB},
    "skipped": {"wait": "if running: await asyncio.wait(running)"},
    "polled": {"wait": "while running: await asyncio.sleep(0)"},
}

SIBLING = """
async def speak(): spawn()
async def report(speaker):
    await aturn(); SAFE and await speaker
    await flush(); read()
async def main():
    speaker = asyncio.create_task(speak())
    await asyncio.gather(speaker, report(speaker))
    await asyncio.gather(*running)
asyncio.run(main())
"""
PROGRAMS = {
    "a_second_wait_learns_nothing_from_the_first": SIBLING.replace("await flush()", "await flush(); await flush()"),
    "the_sibling_is_joined_after_the_wait": SIBLING.replace("await flush()", "await flush(); await speaker"),
    "after_the_signal": """
async def speak(ready): SAFE and spawn(); ready.set(); await asyncio.sleep(0); SAFE or spawn()
async def report(ready): await ready.wait(); await aturn(); await flush(); read()
async def main(): await asyncio.gather(speak(ready := asyncio.Event()), report(ready))
asyncio.run(main())
""",
    "its_own_are_covered_beside_a_siblings": """
async def speak(): spawn("g" if SAFE else "f")
async def report(): spawn("own"); await aturn(2); await flush(); read("own"); read()
async def main(): await asyncio.gather(speak(), report())
asyncio.run(main())
""",
    "a_member_adds_another": """
async def parent(): spawn()
async def main():
    running.add(task := asyncio.create_task(parent())); task.add_done_callback(running.discard)
    await aturn(); await flush(); SAFE and await flush(); read()
asyncio.run(main())
""",
    "a_loop_covers_what_members_add": """
async def parent(depth): keep(parent(depth - 1)) if depth else spawn()
def keep(job): running.add(task := asyncio.create_task(job)); task.add_done_callback(running.discard)
async def main():
    keep(parent(3)); await aturn(); await flush()
    if SAFE:
        while running: await flush()
    read()
asyncio.run(main())
""",
    **{
        f"a_loop_that_breaks_{name}": f"""
async def parent(): spawn()
async def main():
    running.add(task := asyncio.create_task(parent())); task.add_done_callback(running.discard); await aturn()
    await (drain() if SAFE else once()); read()
async def drain():
    while True:
        {look}
        await asyncio.gather(*pending)
async def once():
    while True:
        {look}
        await asyncio.gather(*pending); break
asyncio.run(main())
"""
        for name, look in {
            "on_a_copy": "pending = list(running)\n        if not pending: break",
            "on_the_roster": "pending = running\n        if len(pending) == 0: return",
            "on_all_tasks": "pending = asyncio.all_tasks() - {asyncio.current_task()}\n        if not pending: break",
        }.items()
    },
    "a_callback_retries": """
def retry(task): running.discard(task); spawn()
async def main():
    running.add(task := asyncio.create_task(asyncio.sleep(0))); task.add_done_callback(retry); await aturn()
    await flush()
    if SAFE:
        while running: await flush()
    read()
asyncio.run(main())
""",
    "many_tools_have_each_added_one": """
async def tool(name): spawn(name)
async def main():
    names = [f"out{number}" for number in range(40)]
    await asyncio.gather(*map(tool, names)); late = asyncio.create_task(tool("f")); await aturn(41)
    await flush(); list(map(read, names)); SAFE or read(); await late
asyncio.run(main())
""",
    "in_a_child_process": "import multiprocessing\n"
    + SIBLING.replace(
        "asyncio.run(main())",
        "child = multiprocessing.get_context('fork').Process(target=lambda: asyncio.run(main()))\n"
        "child.start(); child.join()",
    ),
}

CASES = {
    **{name: ("race f", KEEPER.format_map(RECIPE | changes) + SIBLING) for name, changes in KEEPERS.items()},
    **{name: ("race f", KEEPER.format_map(RECIPE) + program) for name, program in PROGRAMS.items()},
    "all_tasks": ("race f", """
        async def work(): write(); next_turn()
        async def speak(): asyncio.create_task(work())
        async def drain(): await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        async def main():
            speaker = asyncio.create_task(speak()); await aturn(); SAFE and await speaker
            await drain(); read()
        asyncio.run(main())
    """),
    "all_tasks_and_a_timer": ("race f", """
        async def work(): write(); next_turn()
        async def main():
            asyncio.create_task(work()) if SAFE else asyncio.get_running_loop().call_later(0, asyncio.create_task, work())
            await aturn(); await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}); read()
        asyncio.run(main())
    """),
    "a_pools_future": ("race f", """
        running, ready = set(), threading.Event()
        def speak(pool):
            ready.set()
            running.add(job := pool.submit(lambda: (turn(), write())))
            job.add_done_callback(running.discard); job.add_done_callback(lambda _: next_turn()); next_turn()
        def main():
            with futures.ThreadPoolExecutor(2) as pool:
                speaker = thread(speak, pool); ready.wait(); turn(2); SAFE and speaker.join()
                futures.wait(running); read(); speaker.join()
        main()
    """),
}  # fmt: skip


@twins(CASES)
def test_a_wait_covers_no_late_entry(workspace, source, arguments, expected):
    assert workspace.judge(source, *arguments) == expected


@pytest.mark.parametrize(("together", "expected"), [(True, ["lost-update f"]), (False, [])])
def test_turns_that_flush_and_then_add_are_not_put_in_order(workspace, together, expected):
    turns = "await asyncio.gather(take(0), take(1))" if together else "await take(0); await take(1)"
    source = f"""
        running = set()
        async def charge(): text = read(); await asyncio.sleep(0); Path("f").write_text(text + "x")
        async def take(number):
            await aturn(number); await asyncio.gather(*running)
            running.add(task := asyncio.create_task(charge()))
            task.add_done_callback(running.discard); task.add_done_callback(lambda _: next_turn())
        async def main(): {turns}; await asyncio.gather(*running)
        asyncio.run(main())
    """
    assert workspace.judge(source) == expected


@pytest.mark.parametrize("seed", range(5))
def test_provisos_are_judged_as_whole_sets_of_forerunners_would(seed):
    pick = random.Random(seed).choice
    events, before, latest, expected = [Start(1, 1, 0, None, Kind.MAIN, 0, 0, "")], {1: {1}}, {1: 1}, {}

    def add(event, heard):
        before[event.id] = {event.id} | before.get(latest.get(event.strand), set()) | before.get(heard, set())
        latest[event.strand] = event.id
        events.append(event)

    while (new := len(events) + 1) < 300:
        strand, other, subject = pick(list(latest)), pick(events).id, pick([*before, 1000])
        if (what := pick([Moment.PROVIDED, Moment.PROVIDED_SO_FAR, None])) is None:
            add(Start(new, new, 0, None, Kind.TASK, other, 0, ""), other)
            continue
        holds = subject not in before or subject in before[strand if what == Moment.PROVIDED else latest[strand]]
        add(Note(new, strand, 0, None, what, subject, 0, {}), 0)
        expected[new + 1] = other if holds else 0
        add(Join(new + 1, strand, 0, other), expected[new + 1])

    assert 0 < list(expected.values()).count(0) < len(expected)
    for _ in range(2):
        provisos.judge([stretch := Stretch(events)])
        assert {join.id: join.after for join in stretch.of(Join)} == expected
