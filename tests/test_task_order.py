"""What orders asyncio and anyio tasks, on every loop and whoever makes the tasks."""

import sys
import textwrap

import pytest
from programs import twins

TASKS = {
    "wait_timed_out": ("race f", """
        async def work(): write(); await aturn(0 if SAFE else 1)
        task = asyncio.create_task(work())
        await asyncio.wait([task], timeout=30 if SAFE else 0.02); read(); next_turn(); await task
    """),
    "first_completed": ("race f", """
        async def slow(): write(); await aturn()
        tasks = [asyncio.create_task(slow()), asyncio.create_task(asyncio.sleep(0.01))]
        SAFE and next_turn()
        await asyncio.wait(tasks, return_when=asyncio.ALL_COMPLETED if SAFE else asyncio.FIRST_COMPLETED)
        read(); next_turn(); await tasks[0]
    """),
    "cancel_is_no_wait": ("race f", """
        async def work(): write(); next_turn(); await asyncio.sleep(30)
        task = asyncio.create_task(work()); await aturn(); task.cancel(); await asyncio.sleep(0.01)
        if SAFE: await asyncio.gather(task, return_exceptions=True)
        read()
    """),
    "timeout_leaves_the_thread_running": ("race f", """
        try: await asyncio.wait_for(asyncio.to_thread(lambda: (write(), SAFE or turn())), 30 if SAFE else 0.1)
        except TimeoutError: pass
        read(); next_turn()
    """),
    "all_tasks_is_no_wait": ("race f", """
        async def work(): write()
        task = asyncio.create_task(work()); await asyncio.sleep(0.01)
        task.done() if SAFE else (asyncio.all_tasks(), repr(task))
        read()
    """),
    "task_made_directly": ("race f", """
        async def work(): write()
        first = asyncio.Task(work())
        if SAFE: await asyncio.sleep(0.01); await first
        await asyncio.Task(work())
    """),
    "task_factory_of_the_program": ("race f", """
        class Mine(asyncio.tasks._PyTask): pass
        asyncio.get_running_loop().set_task_factory(lambda loop, coro, **more: Mine(coro, loop=loop, **more))
        async def work(): write()
        first = asyncio.create_task(work())
        if SAFE: await asyncio.sleep(0.01); await first
        await asyncio.create_task(work())
    """),
    "task_group_that_is_already_empty": ("race f", """
        async def work(): write()
        async with asyncio.TaskGroup() as group:
            group.create_task(work()); await asyncio.sleep(0.02)
            SAFE or read()
        read()
    """),
    "timer_callback": ("race f", """
        loop = asyncio.get_running_loop(); done = loop.create_future()
        loop.call_later(0.001, lambda: (write(), done.set_result(1))); await asyncio.sleep(0.02)
        if SAFE: await done
        read()
    """),
    "call_soon_keeps_its_order": ("race f", """
        loop = asyncio.get_running_loop()
        loop.call_soon(write) if SAFE else loop.call_later(0, write)
        loop.call_soon(read); await asyncio.sleep(0.02)
    """),
    "callback_follows_its_registration": ("race f", """
        task = asyncio.create_task(asyncio.sleep(0.01))
        SAFE and write()
        task.add_done_callback(lambda task: read())
        SAFE or write()
        await asyncio.sleep(0.05)
    """),
    "from_another_thread": ("race f", """
        loop = asyncio.get_running_loop()
        async def work(): write()
        def outside():
            sent = asyncio.run_coroutine_threadsafe(work(), loop)
            sent.result() if SAFE else time.sleep(0.05)
            read()
        await asyncio.to_thread(outside)
    """),
    "full_queue_does_not_order_the_producer": ("race f", """
        jobs = asyncio.Queue(1)
        async def consume(): write(); await jobs.get(); jobs.task_done(); await jobs.get(); jobs.task_done()
        task = asyncio.create_task(consume()); await jobs.put(1); await jobs.put(2)
        if SAFE: await jobs.join()
        read(); await task
    """),
    "event_set_and_cleared_at_once": ("race f", """
        event = asyncio.Event()
        async def produce(): SAFE and write(); event.set(); event.clear(); SAFE or write()
        task = asyncio.create_task(produce()); await event.wait(); read(); await task
    """),
    "condition": ("race f", """
        condition, ready = asyncio.Condition(), []
        async def produce():
            SAFE and write()
            async with condition: ready.append(1); condition.notify_all()
            SAFE or write()
        task = asyncio.create_task(produce()); await asyncio.sleep(0.01)
        async with condition: await condition.wait_for(lambda: ready)
        read(); await task
    """),
    "barrier": ("race f", """
        barrier = asyncio.Barrier(2)
        async def writer():
            for _ in range(3): write(); await barrier.wait(); SAFE and await barrier.wait()
        async def reader():
            for _ in range(3): await barrier.wait(); read(); SAFE and await barrier.wait()
        await asyncio.gather(writer(), reader())
    """),
    "streams_over_a_socket": ("race f", """
        async def handle(reader, writer):
            await reader.readline(); read("g"); SAFE and write(); writer.write(b"ok"); SAFE or write(); writer.close()
        async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            write("g"); writer.write(b"go\\n"); await reader.readexactly(2); read(); writer.close()
    """),
    "anyio_stream_with_a_blocked_sender": ("race f", """
        send, receive = anyio.create_memory_object_stream(0)
        async def produce(): SAFE and write(); await send.send(1); SAFE or write()
        with send, receive:
            async with anyio.create_task_group() as group:
                group.start_soon(produce); await anyio.sleep(0.02); await receive.receive(); read()
    """),
    "anyio_stream_ends_after_all_senders": ("race f", """
        send, receive = anyio.create_memory_object_stream(0)
        async def produce(clone, name, delay):
            with clone: await anyio.sleep(delay); SAFE and write(name)
            SAFE or write(name)
        async with anyio.create_task_group() as group:
            with send: group.start_soon(produce, send.clone(), "f", 0); group.start_soon(produce, send.clone(), "g", 0.02)
            with receive:
                async for _ in receive: pass
            read()
    """),
    "anyio_started": ("race f", """
        async def serve(task_status): SAFE and write(); task_status.started(); SAFE or write()
        async with anyio.create_task_group() as group: await group.start(serve); read()
    """),
    "anyio_lock_hand_off": ("race f", """
        lock = anyio.Lock()
        async def work():
            SAFE or write()
            async with lock: SAFE and write(); await anyio.sleep(0.01)
            SAFE or write()
        await asyncio.gather(work(), work())
    """),
    "anyio_limiter_of_one": ("race f", """
        limiter = anyio.CapacityLimiter(1 if SAFE else 2)
        await asyncio.gather(*(anyio.to_thread.run_sync(write, limiter=limiter) for _ in range(2)))
    """),
    "anyio_from_thread": ("race f", """
        async def work(): write()
        task = asyncio.create_task(anyio.to_thread.run_sync(lambda: (anyio.from_thread.run(work), read())))
        if SAFE: await task
        read(); await task
    """),
}  # fmt: skip


def program(body, runner):
    return f"import anyio, uvloop\nasync def main():{textwrap.indent(textwrap.dedent(body), '    ')}\n{runner}(main())"


def races(summary):
    """Several of these programs leave a task unawaited on purpose."""
    return [one for one in summary if one != "orphan-branch f"]


@pytest.mark.parametrize("runner", ["asyncio.run", "uvloop.run"])
@twins(TASKS)
def test_order(workspace, source, arguments, expected, runner):
    assert races(workspace.judge(program(source, runner), *arguments)) == expected


LOOPS = {
    "queue_shutdown": ("race f", """
        async def consume(items):
            try: await items.get()
            except asyncio.QueueShutDown: pass
            read()
        async def main():
            consumer = asyncio.create_task(consume(items := asyncio.Queue())); await asyncio.sleep(0)
            SAFE and write()
            items.shutdown() if sys.version_info >= (3, 13) else items.put_nowait(None)
            SAFE or write(); await consumer
        asyncio.run(main())
    """),
    "eager_tasks": ("race f", """
        async def work(): write(); await asyncio.sleep(0)
        async def main():
            asyncio.get_running_loop().set_task_factory(getattr(asyncio, "eager_task_factory", None))
            if SAFE: await asyncio.create_task(work()); await asyncio.create_task(work())
            else: await asyncio.gather(work(), work())
        asyncio.run(main())
    """),
    "work_queued_before_the_loop_runs": ("race f", """
        async def work(): read()
        loop = asyncio.new_event_loop(); task = loop.create_task(work())
        write() if SAFE else thread(write)
        loop.run_until_complete(task); loop.close()
    """),
    "stopping_the_loop": ("race f", """
        loop = asyncio.new_event_loop()
        loop.call_soon(write); loop.call_soon(loop.stop) if SAFE else loop.call_later(0.01, loop.stop)
        loop.run_forever(); read(); loop.close()
    """),
    "a_closed_loop_runs_nothing_more": ("race f", """
        async def work(): write()
        async def main(): task = asyncio.create_task(work()); await asyncio.sleep(0.01); SAFE or read()
        asyncio.run(main()); read()
    """),
    "steps_of_two_loops_interleave": ("lost-update f", """
        async def edit(): read(); write()
        async def main(): await asyncio.gather(edit(), edit())
        asyncio.run(main()) if SAFE else together(lambda: asyncio.run(edit()), lambda: asyncio.run(edit()))
    """),
    "loops_that_take_turns": ("lost-update f", """
        async def edit(): read(); SAFE or await asyncio.sleep(0); write()
        loops = [asyncio.new_event_loop() for _ in range(3)]
        tasks = [loop.create_task(edit()) for loop in loops]
        for loop in loops: loop.run_until_complete(asyncio.sleep(0))
        for loop, task in zip(loops, tasks): loop.run_until_complete(task); loop.close()
    """),
    "loops_that_take_turns_beside_a_child_process": ("lost-update f", """
        async def edit(): read(); SAFE or await asyncio.sleep(0); write()
        async def start(): tasks.append(asyncio.create_task(edit())); await asyncio.sleep(0)
        tasks, loops = [], [asyncio.new_event_loop() for _ in range(3)]
        loops[0].run_until_complete(asyncio.sleep(0)); loops[0].close(); os.waitpid(os.fork() or os._exit(0), 0)
        for loop in loops[:0:-1]: loop.run_until_complete(start())
        for loop, task in zip(loops[:0:-1], tasks): loop.run_until_complete(task)
    """),
    "a_loop_that_moves_to_a_thread": ("lost-update f", """
        async def edit(): read(); write()
        loops = [asyncio.new_event_loop() for _ in range(2)]
        for loop in loops: loop.run_until_complete(asyncio.sleep(0))
        moved = thread(loops[0].run_until_complete, edit())
        SAFE and moved.join(); loops[1].run_until_complete(edit()); moved.join()
    """),
    "closing_one_of_two_loops": ("race f", """
        async def work(): write()
        loops = [asyncio.new_event_loop() for _ in range(2)]
        task = loops[1].create_task(work())
        for loop in loops: loop.run_until_complete(asyncio.sleep(0))
        loops[SAFE].close(); read()
    """),
    "loops_of_jobs_that_share_a_thread_by_chance": ("lost-update f", """
        async def edit(): read(); write()
        def job(): loops.append(asyncio.new_event_loop()); loops[-1].run_until_complete(edit()); next_turn()
        loops = []
        with futures.ThreadPoolExecutor(1 if SAFE else 2) as pool: pool.submit(job); turn(); pool.submit(job)
    """),
}  # fmt: skip


@twins(LOOPS)
def test_loops(workspace, source, arguments, expected):
    assert races(workspace.judge(source, *arguments)) == expected


def test_an_unknown_loop_is_never_clean(workspace):
    result = workspace.run("""
        class Homemade(asyncio.AbstractEventLoop): pass
        asyncio._set_running_loop(Homemade()); asyncio._set_running_loop(None)
    """)
    assert result.status == 67
    assert "unknown event loop, Homemade" in result.run["blind_spots"][0]


def test_asyncio_classes_look_unchanged(workspace):
    source = """
        import _asyncio, abc
        async def main():
            task, gathered = asyncio.create_task(asyncio.sleep(0)), asyncio.gather(asyncio.sleep(0))
            print(type(task), isinstance(task, asyncio.Future), isinstance(gathered, asyncio.Future))
            print(isinstance(_asyncio.Future(), asyncio.Future), isinstance(gathered, asyncio.Task), repr(task))
            print(asyncio.get_running_loop().call_soon(write, "g"))
            await task; await gathered
        class Mixed(asyncio.Future, abc.ABC): pass
        asyncio.run(main())
    """
    assert workspace.run(source).stdout == workspace.execute(sys.executable, "app.py").stdout != ""
