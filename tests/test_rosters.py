"""Work that takes itself out of a collection as it ends. A wait for the rest covers it; nothing less does."""

import pytest
from programs import twins

#: The task has always ended, and left the set, before the wait.
TASK = """
running, others = set(), set()
async def work(): write()
def forget(task): running.discard(task); next_turn()
async def main():
    running.add(task := asyncio.create_task(work()))
    {leave}
    await aturn()
    await drain()
    read()
    await task
async def drain():
    {wait}
asyncio.run(main())
"""
BY_ITS_OWN_METHOD = "task.add_done_callback(running.discard); task.add_done_callback(lambda _: next_turn())"
STILL_RUNNING = "running.add(asyncio.create_task(asyncio.sleep(0)))\n    "

WAITS = {
    "gather": "await asyncio.gather(*running) if SAFE else await asyncio.gather(*others)",
    "gather_of_a_copy": "await asyncio.gather(*list(running), return_exceptions=True) if SAFE else list(running)",
    "gather_in_time": "await asyncio.wait_for(asyncio.gather(*running.copy()), 30) if SAFE else asyncio.gather(*running)",
    "wait": STILL_RUNNING + "await (asyncio.wait(running) if SAFE else asyncio.wait(running, return_when='FIRST_COMPLETED'))",
    "skipped_when_empty": "if SAFE:\n        if running: await asyncio.gather(*running)\n    elif others: await asyncio.wait(others)",
    "returns_when_empty": "tasks = running if SAFE else others\n    if len(tasks) == 0: return\n    await asyncio.wait(tasks)",
    "polled": "if SAFE:\n        while running: await asyncio.sleep(0)\n    else: print(len(running), bool(running))",
    "polled_for_more": "asyncio.get_running_loop().call_soon(running.add, None)\n    if SAFE: await asyncio.gather(*running)\n    while not running: await asyncio.sleep(0)",
    "cleared_first": "pending = list(running); running.clear()\n    await asyncio.gather(*pending) if SAFE else await asyncio.gather(*running)",
    "one_by_one": "if SAFE:\n        for task in list(running): await task\n    for task in list(running): task.cancel()",
    "only_asked": "if SAFE: await settle()\n    if not running: print('idle')\nasync def settle(): await asyncio.gather(*running)",
    "a_sibling_in_the_wait": "async def report(): SAFE or read()\n    await asyncio.gather(*running, report())",
    "only_reported_on": "if running: print('busy')\n    SAFE or read(); await asyncio.gather(*running)",
    "skipped_for_another_reason": "if running:\n        if others: await asyncio.wait(running)\n    SAFE and await asyncio.gather(*running)",
    "waited_for_later": STILL_RUNNING + "wait = asyncio.wait(running); SAFE or read(); await wait; await asyncio.gather(*running)",
    "inside_the_loop": STILL_RUNNING + "for task in list(running):\n        SAFE or read(); await task",
    "a_loop_cut_short": STILL_RUNNING + "for task in list(running):\n        await task\n        if not SAFE: break",
    "all_completed": STILL_RUNNING + "await (asyncio.wait(running, return_when=asyncio.ALL_COMPLETED) if SAFE else asyncio.wait(running, return_when=asyncio.FIRST_EXCEPTION))",
    "as_completed": "if SAFE:\n        for task in asyncio.as_completed(running): await task\n    for task in asyncio.as_completed(running): task.close()",
    "each_in_a_try": "if SAFE:\n        for task in list(running):\n            try: await task\n            except KeyError: pass\n    for task in list(running): others and await task",
    "a_named_copy": "pending = list(running)\n    SAFE or read(); await asyncio.gather(*pending)",
    "a_copy_of_the_unfinished": "pending = [one for one in running if not one.done()]\n    some = [one for one in running if one.get_name() == 'x']\n    await asyncio.gather(*pending) if SAFE else await asyncio.gather(*some)",
    "an_empty_copy_skips_the_wait": "pending = running.copy()\n    SAFE or read()\n    if pending: await asyncio.wait(pending)",
    "a_copy_that_is_not_empty": STILL_RUNNING + "pending = tuple(running)\n    if not pending: return\n    SAFE or read(); await asyncio.wait(pending)",
    "a_copy_that_is_changed": "whole = list(running); part = list(running)\n    del part[1:]\n    await asyncio.gather(*whole) if SAFE else await asyncio.gather(*part)",
    "a_copy_that_is_filtered": "whole = list(running); part = list(running)\n    part[:] = [one for one in part if one.get_name() == 'x']\n    await asyncio.gather(*whole) if SAFE else await asyncio.gather(*part)",
    "a_copy_less_another_set": "whole = set(running); part = set(running)\n    part.difference_update(others)\n    await asyncio.gather(*whole) if SAFE else await asyncio.gather(*part)",
    "a_copy_less_the_waiter": "rest = set(running); rest.discard(asyncio.current_task()); part = set(running); part.clear()\n    await asyncio.gather(*rest) if SAFE else await asyncio.gather(*part)",
    "a_copy_of_another_set": "SAFE and await settle()\n    pending = list(others)\n    await asyncio.gather(*pending)\nasync def settle(): await asyncio.gather(*running)",
    "a_wait_that_times_out": "running.add(asyncio.create_task(asyncio.sleep(0 if SAFE else 60)))\n    await asyncio.wait(running, timeout=30 if SAFE else 0.01)",
    "only_a_look": "if SAFE:\n        if running: await asyncio.wait(running, timeout=30)\n    elif running: await asyncio.wait(running, timeout=0)",
    "a_grace_period": "running.add(asyncio.create_task(asyncio.sleep(60)))\n    done, late = await asyncio.wait(running, timeout=0.01)\n    for task in late: task.cancel()\n    SAFE or read(); await asyncio.gather(*late, return_exceptions=True)",
    "the_first_and_then_the_rest": STILL_RUNNING + "done, rest = await asyncio.wait(running, return_when='FIRST_COMPLETED')\n    await asyncio.gather(*rest) if SAFE else await asyncio.gather(*done)",
    "timed_out": "running.add(asyncio.create_task(asyncio.sleep(0 if SAFE else 60)))\n    try: await asyncio.wait_for(asyncio.gather(*running), 30 if SAFE else 0.01)\n    except TimeoutError: pass",
}  # fmt: skip
LEAVINGS = {
    "remove": BY_ITS_OWN_METHOD.replace("discard", "remove"),
    "function": "task.add_done_callback(forget)",
    "lambda": "task.add_done_callback(lambda done: (running.remove(done), next_turn()))",
}

#: The same, where the racy twin waits for another collection of the same kind.
KEPT = """
import collections, contextlib, functools
class Jobs:
    def __init__(self): self.running = {empty}
    def start(self, key):
        task = asyncio.create_task(self.work(key))
        {enter}
        task.add_done_callback(lambda _: next_turn())
        return task
    async def work(self, key):
        try: write()
        finally: {leave}
    def forget(self, key, task): del self.running[key]
    async def drain(self):
        {wait}
async def main():
    jobs, others = Jobs(), Jobs()
    task = jobs.start("key"); await aturn(); await (jobs if SAFE else others).drain(); read(); await task
asyncio.run(main())
"""
BY_KEY, IN_TURN = "self.running[key] = task", "self.running.append(task); task.add_done_callback(self.running.remove)"
POPPED = BY_KEY + "; task.add_done_callback(lambda _: self.running.pop(key, None))"
EACH, VALUES = "await asyncio.gather(*self.running)", "await asyncio.gather(*self.running.values())"
COPIED = "tasks = list(self.running.values())\n        "
KEEPINGS = {
    "a_list": ("[]", IN_TURN, "pass", EACH),
    "a_deque": ("collections.deque()", IN_TURN, "pass", EACH),
    "a_dict": ("{}", POPPED, "pass", VALUES),
    "an_ordered_dict": ("collections.OrderedDict()", POPPED, "pass", VALUES),
    "a_dict_by_task": ("{}", "self.running[task] = key; task.add_done_callback(self.running.pop)", "pass", EACH),
    "a_partial_pop": ("{}", BY_KEY + "; task.add_done_callback(functools.partial(self.running.pop, key))", "pass", VALUES),
    "a_del": ("{}", BY_KEY + "; task.add_done_callback(functools.partial(self.forget, key))", "pass", VALUES),
    "it_pops_itself": ("{}", BY_KEY, "self.running.pop(key)", VALUES),
    "it_deletes_itself": ("{}", BY_KEY, "del self.running[key]", VALUES),
    "it_discards_itself": ("set()", "self.running.add(task)", "self.running.discard(asyncio.current_task())", EACH),
    "a_polled_dict": ("{}", POPPED, "pass", "while self.running: await asyncio.sleep(0)"),
    "each_is_cancelled": ("{}", POPPED, "pass", "for key, task in list(self.running.items()):\n            task.cancel()\n            try: await task\n            except asyncio.CancelledError: pass"),
    "each_result": ("[]", IN_TURN, "pass", "for task in self.running.copy():\n            with contextlib.suppress(OSError): result = await task"),
    "a_slice": ("[]", IN_TURN, "pass", "for task in self.running[:]: await task"),
    "a_copy_in_a_variable": ("{}", POPPED, "pass", COPIED + "await asyncio.gather(*tasks)"),
    "an_empty_copy": ("{}", POPPED, "pass", COPIED + "if not tasks: return\n        await asyncio.wait(tasks)"),
    "a_copy_of_a_copy": ("{}", POPPED, "pass", COPIED + "live = [one for one in tasks if not one.done()]; await asyncio.gather(*live)"),
}  # fmt: skip

CENSUS = """
async def work(): write(); next_turn()
async def main():
    task, me = asyncio.create_task(work()), None
    await aturn(); await drain(task); read(); await task
async def drain(task):
    me = asyncio.current_task()
    {}
asyncio.run(main())
"""
CENSUSES = {
    "all_tasks": "await asyncio.gather(*asyncio.all_tasks() - {me}) if SAFE else await asyncio.gather(*asyncio.all_tasks() - {me, task})",
    "all_other_tasks": "others = [one for one in asyncio.all_tasks() if one is not me]\n    some = [one for one in asyncio.all_tasks() if one.get_name() == 'pump']\n    await asyncio.gather(*others) if SAFE else await asyncio.gather(*some)",
    "all_tasks_if_any": "left = asyncio.all_tasks(); left.discard(me)\n    if SAFE:\n        if left: await asyncio.wait(left)",
    **{
        f"all_tasks_{name}": f"rest = asyncio.all_tasks(); rest -= {{me}}\n    part = asyncio.all_tasks(); part.discard(me); {cut}\n    await asyncio.gather(*rest) if SAFE else await asyncio.gather(*part)"
        for name, cut in {"but_one": "part.discard(task)", "less_one": "part -= {task}", "less_some": "part -= {me, task}"}.items()
    },
    "all_tasks_of_another_loop": "loop = asyncio.new_event_loop(); left = asyncio.all_tasks(loop=None if SAFE else loop); loop.close()\n    await asyncio.gather(*left - {me})",
}  # fmt: skip

CASES = {
    **{
        name: ("race f", KEPT.format(empty=empty, enter=enter, leave=leave, wait=wait))
        for name, (empty, enter, leave, wait) in KEEPINGS.items()
    },
    **{name: ("race f", CENSUS.format(wait)) for name, wait in CENSUSES.items()},
    "never_entered": ("race f", KEPT.replace("jobs if SAFE else others", "jobs").format(
        empty="{}", enter="SAFE and self.running.update({key: task}); task.add_done_callback(lambda _: self.running.pop(key, 0))",
        leave="pass", wait=VALUES,
    )),
    "a_deque_with_a_limit": ("race f", KEPT.replace("jobs if SAFE else others", "jobs").format(
        empty="collections.deque(maxlen=None if SAFE else 1)", enter=IN_TURN, leave="pass", wait=EACH,
    )),
    "it_goes_on_after_it_has_left": ("race f", KEPT.replace("jobs if SAFE else others", "jobs").format(
        empty="{}", enter=BY_KEY, leave="del self.running[key]; SAFE or write()", wait=VALUES,
    )),
    "a_copy_from_before_it_began": ("race f", """
        async def work(): write()
        async def main():
            running = []
            early = list(running)
            running.append(task := asyncio.create_task(work())); task.add_done_callback(running.remove)
            task.add_done_callback(lambda _: next_turn())
            await aturn(); late = list(running)
            await asyncio.gather(*late) if SAFE else await asyncio.gather(*early)
            read(); await task
        asyncio.run(main())
    """),
    "a_new_list_at_the_old_ones_address": ("race f", """
        async def work(): write()
        async def drain(running): await asyncio.gather(*running)
        async def main():
            running = [task := asyncio.create_task(work())]; task.add_done_callback(running.remove)
            task.add_done_callback(lambda _: next_turn())
            await aturn(); old, made = id(running), []
            if not SAFE:
                del running
                while len(made) < 1000: running = []; made.append(running)
                (running,) = (one for one in made if id(one) == old)
            await drain(running); read(); await task
        asyncio.run(main())
    """),
    "another_list_at_the_old_ones_address": ("race f", """
        async def work(): write()
        async def drain(batch): await asyncio.gather(*batch)
        async def main():
            running = [task := asyncio.create_task(work())]; task.add_done_callback(running.remove)
            task.add_done_callback(lambda _: next_turn())
            await aturn(); SAFE and await asyncio.gather(*running)
            del running
            for batch in tuple([] for _ in range(100)): await drain(batch)
            read(); await task
        asyncio.run(main())
    """),
    "a_pools_futures_by_key": ("race f", """
        def main():
            running = {}
            with futures.ThreadPoolExecutor(2) as pool:
                running["key"] = job = pool.submit(lambda: (turn(), write()))
                job.add_done_callback(lambda _: (running.pop("key"), next_turn()))
                next_turn(); turn(2); SAFE and futures.wait(list(running.values())); read()
        main()
    """),
    **{name: ("race f", TASK.format(leave=BY_ITS_OWN_METHOD, wait=wait)) for name, wait in WAITS.items()},
    **{name: ("race f", TASK.format(leave=leave, wait=WAITS["gather"])) for name, leave in LEAVINGS.items()},
    "an_attribute": ("race f", """
        class Background:
            def __init__(self): self.tasks = set()
            def add(self, task): self.tasks.add(task); task.add_done_callback(self.tasks.discard); return task
            async def close(self): await asyncio.gather(*self.tasks)
        async def main():
            one, other = Background(), Background()
            job = one.add(asyncio.get_running_loop().run_in_executor(None, write))
            job.add_done_callback(lambda _: next_turn())
            await aturn(); await (one if SAFE else other).close(); read(); await job
        asyncio.run(main())
    """),
    "a_pools_futures": ("race f", """
        def main():
            running = set()
            with futures.ThreadPoolExecutor(2) as pool:
                running.add(job := pool.submit(lambda: (turn(), write())))
                job.add_done_callback(running.discard); job.add_done_callback(lambda _: next_turn())
                next_turn(); turn(2); SAFE and futures.wait(running); read()
        main()
    """),
    "a_pools_callback_outlasts_the_wait": ("race f", """
        running = set()
        def finished(job): SAFE or write(); running.discard(job); next_turn()
        def main():
            with futures.ThreadPoolExecutor(2) as pool:
                running.add(job := pool.submit(lambda: (turn(), SAFE and write())))
                job.add_done_callback(finished)
                next_turn(); turn(2); futures.wait(running); read()
        main()
    """),
    "a_pools_callback_comes_before_the_set_is_empty": ("race f", """
        running = set()
        def finished(job): write(); running.discard(job); next_turn()
        def main():
            with futures.ThreadPoolExecutor(2) as pool:
                running.add(job := pool.submit(turn)); job.add_done_callback(finished)
                next_turn(); turn(2)
                if SAFE:
                    while running: futures.wait(running)
                read()
        main()
    """),
    "taken_out_by_another_task": ("race f", """
        async def work(): write(); next_turn()
        async def adopt(running, task): await aturn(); await task; SAFE or running.discard(task); next_turn()
        async def main():
            running = {task := asyncio.create_task(work())}
            adopter = asyncio.create_task(adopt(running, task))
            await aturn(2); await asyncio.gather(*running); read(); await adopter
        asyncio.run(main())
    """),
}  # fmt: skip


@twins(CASES)
def test_a_wait_for_the_rest_covers_those_that_have_left(workspace, source, arguments, expected):
    assert workspace.judge(source, *arguments) == expected


@pytest.mark.parametrize("wait", ["await asyncio.gather(*running)", "while running: await asyncio.sleep(0)"])
def test_those_that_have_left_are_not_put_in_order_with_each_other(workspace, wait):
    source = f"""
        async def work(): write()
        async def main():
            running = set()
            for _ in range(2):
                running.add(task := asyncio.create_task(work())); task.add_done_callback(running.discard)
                task.add_done_callback(lambda _: next_turn())
            await aturn(2)
            {wait}
        asyncio.run(main())
    """
    assert workspace.judge(source) == ["race f"]


def test_what_is_removed_may_be_bound_on_the_way_to_the_set(workspace):
    assert workspace.judge("def forget(): {(task := 1)}.remove(task)\nforget()") == []


def test_a_nested_functions_copy_is_another_variable(workspace):
    source = """
        async def drain(pending):
            def inner(tasks): pending = list(tasks)
            await asyncio.gather(*pending)
        asyncio.run(drain([]))
    """
    assert workspace.run(source).run["blind_spots"] == []
