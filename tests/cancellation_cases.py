"""Programs that cancel: those with a fault and its fix, and correct ones."""

FIXES = {
    "cut_off_before_it_writes": ("orphan-branch", """
        async def save():
            await asyncio.sleep(0 if SAFE else 60)
            write("out")
        async def beat():
            while True:
                await asyncio.sleep(60)
                write("never")
        async def idle():
            await asyncio.Event().wait()
            write("never")
        async def serve(): await asyncio.Future()
        async def main():
            task = asyncio.create_task(save())
            others = [asyncio.create_task(one()) for one in (beat, idle, serve)]
            await asyncio.sleep(0)
            if SAFE: await task
        asyncio.run(main())
    """),
    "cut_off_inside_its_last_call": ("orphan-branch", """
        async def save(): Path("out").write_text(await (asyncio.sleep(0, "x") if SAFE else asyncio.sleep(60)))
        async def main():
            task = asyncio.create_task(save())
            await (task if SAFE else asyncio.sleep(0))
        asyncio.run(main())
    """),
    "coroutine_from_a_thread_times_out": ("effect-after-cancel out", """
        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        async def work(): next_turn(); await aturn(2); write("out"); next_turn()
        future = asyncio.run_coroutine_threadsafe(work(), loop); turn()
        with contextlib.suppress(TimeoutError): future.result(0.001)
        next_turn(); turn(3)
        if SAFE: future.result()
    """),
    "thread_under_wait_for": ("effect-after-cancel out", """
        stop = threading.Event()
        def work():
            next_turn(); turn(2)
            if not (SAFE and stop.is_set()): write("out")
        async def main():
            job = asyncio.ensure_future(asyncio.to_thread(work))
            await aturn()
            with contextlib.suppress(TimeoutError): await asyncio.wait_for(job, 0.001)
            if SAFE: stop.set()
            next_turn()
        asyncio.run(main())
    """),
    "thread_under_timeout": ("effect-after-cancel email:ann", """
        stop = threading.Event()
        def work():
            next_turn(); turn(2)
            if not (SAFE and stop.is_set()): send()
        async def main():
            async with timed_out(): await asyncio.to_thread(work)
            if SAFE: stop.set()
            next_turn()
        asyncio.run(main())
    """),
    "own_thread_under_timeout": ("effect-after-cancel out", """
        stop, started = threading.Event(), []
        def work():
            next_turn(); turn(2)
            if not (SAFE and stop.is_set()): write("out")
        async def main():
            async with timed_out():
                started.append(thread(work)); await forever()
            if SAFE: stop.set()
            next_turn(); started[0].join()
        asyncio.run(main())
    """),
    "anyio_abandoned_thread": ("effect-after-cancel out", """
        stop = threading.Event()
        def work():
            next_turn(); turn(2)
            if not (SAFE and stop.is_set()): write("out")
            next_turn()
        async def call(): await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
        async def main():
            async with anyio.create_task_group() as group:
                group.start_soon(call); await aturn(); group.cancel_scope.cancel()
            if SAFE: stop.set()
            next_turn(); await aturn(3)
        anyio.run(main)
    """),
    "running_future": ("effect-after-cancel out", """
        stop = threading.Event()
        def work():
            next_turn(); turn(2)
            if not (SAFE and stop.is_set()): write("out")
        with futures.ThreadPoolExecutor() as pool:
            job = pool.submit(work); turn(); job.cancel()
            if SAFE: stop.set()
            next_turn()
    """),
    "result_times_out": ("effect-after-cancel out", """
        with futures.ThreadPoolExecutor() as pool:
            job = pool.submit(lambda: (turn(), write("out")))
            with contextlib.suppress(TimeoutError): job.result(0.001)
            next_turn()
            if SAFE: job.result()
    """),
    "wait_times_out": ("effect-after-cancel a; effect-after-cancel b", """
        with futures.ThreadPoolExecutor(2) as pool:
            a, b = (pool.submit(lambda name: (turn(), write(name)), name) for name in "ab")
            futures.wait([a], 0.001)
            with contextlib.suppress(TimeoutError): next(futures.as_completed([b], 0.001))
            next_turn()
            if SAFE: futures.wait([a]); next(futures.as_completed([b]))
    """),
    "join_times_out": ("effect-after-cancel out", """
        worker = thread(lambda: (turn(), write("out"), next_turn()))
        worker.join(0.001); next_turn(); turn(2)
        if SAFE: worker.join()
    """),
    "swallowed": ("effect-after-cancel out", """
        async def work():
            try: next_turn(); await forever()
            except asyncio.CancelledError:
                if SAFE: raise
            await asyncio.sleep(0); write("out")
        async def main():
            task = asyncio.create_task(work()); await aturn(); await cancel(task)
        asyncio.run(main())
    """),
    "swallowed_then_effect": ("effect-after-cancel email:ann", """
        async def work():
            with contextlib.suppress(KeyError if SAFE else BaseException): next_turn(); await forever()
            send()
        async def main():
            task = asyncio.create_task(work()); await aturn(); await cancel(task)
        asyncio.run(main())
    """),
    "swallowed_inside_timeout": ("effect-after-cancel out", """
        async def main():
            async with timed_out():
                with contextlib.suppress(KeyError if SAFE else BaseException): next_turn(); await forever()
                await asyncio.sleep(0); write("out")
        asyncio.run(main())
    """),
    "swallowed_in_group": ("effect-after-cancel out", """
        async def work():
            with contextlib.suppress(KeyError if SAFE else BaseException): next_turn(); await forever()
            await asyncio.to_thread(write, "out")
        async def fail(): await aturn(); raise OSError
        async def main():
            with contextlib.suppress(ExceptionGroup):
                async with asyncio.TaskGroup() as group: group.create_task(work()); group.create_task(fail())
            write("after")
        asyncio.run(main())
    """),
    "shielded": ("effect-after-cancel out", """
        async def commit(): next_turn(); await aturn(2); write("out"); next_turn()
        async def main():
            task = asyncio.create_task(commit())
            async with timed_out(): await asyncio.shield(task)
            next_turn(); await aturn(3)
            if SAFE: await task
        asyncio.run(main())
    """),
    "forgotten_task": ("orphan-branch out", """
        async def save(): write("out"); next_turn()
        async def main():
            task = asyncio.create_task(save()); await aturn()
            if SAFE: await task
        asyncio.run(main())
    """),
    "cut_off_at_shutdown": ("orphan-branch out", """
        @agentsan.branch(writes=["out"])
        async def save(): next_turn(); await aturn(2); write("out")
        async def main():
            task = asyncio.create_task(save()); task.add_done_callback(id); await aturn()
            if SAFE: next_turn(); await task
        asyncio.run(main())
    """),
    "forgotten_job": ("orphan-branch out", """
        async def main():
            job = asyncio.get_running_loop().run_in_executor(None, write, "out")
            if SAFE: await job
        asyncio.run(main())
    """),
    "daemon": ("orphan-branch out", """
        worker = threading.Thread(target=lambda: (write("out"), next_turn()), daemon=True); worker.start(); turn()
        if SAFE: worker.join()
    """),
    "rest_of_failed_gather": ("orphan-branch out", """
        async def save(): write("out"); next_turn(); await aturn(2)
        async def fail(): await aturn(); raise OSError
        async def main():
            task = asyncio.create_task(save())
            with contextlib.suppress(OSError): await asyncio.gather(task, fail())
            if SAFE: next_turn(); await task
        asyncio.run(main())
    """),
    "check_beside_agent": ("premature-effect email:ann", """
        async def check(): await aturn(0 if SAFE else 1); return False
        async def agent(verdict):
            if SAFE and not await asyncio.shield(verdict): await forever()
            await asyncio.to_thread(send); next_turn(); await forever()
        async def main():
            verdict = asyncio.create_task(check()); working = asyncio.create_task(agent(verdict))
            if not await verdict: await cancel(working)
        asyncio.run(main())
    """),
    "first_wins": ("premature-effect email:ann", """
        async def slow():
            if not SAFE: send()
            next_turn(); await forever()
        async def main():
            tasks = [asyncio.create_task(one) for one in (slow(), fast())]
            _, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            await cancel(*pending)
            if SAFE: send()
        async def fast(): await aturn()
        asyncio.run(main())
    """),
    "check_in_group": ("premature-effect email:ann", """
        async def agent():
            if not SAFE: send()
            next_turn(); await forever()
        async def check(): await aturn(); raise PermissionError
        async def main():
            with contextlib.suppress(ExceptionGroup):
                async with asyncio.TaskGroup() as group: group.create_task(agent()); group.create_task(check())
                send()
        asyncio.run(main())
    """),
}  # fmt: skip

CLEAN = {
    "clean_up": """
        async def work():
            write("part")
            try:
                with open("log", "w") as log: log.write("x"); next_turn(); await forever()
            finally: os.remove("part")
        async def main():
            task = asyncio.create_task(work()); await aturn(); await cancel(task)
        asyncio.run(main())
    """,
    "nothing_left": """
        async def work():
            write("part")
            try: next_turn(); await forever()
            finally: await asyncio.to_thread(os.remove, "part")
        async def main():
            task = asyncio.create_task(work()); await aturn(); await cancel(task)
        asyncio.run(main())
    """,
    "handler_reports_and_returns": """
        async def work():
            try: next_turn(); await forever()
            except asyncio.CancelledError: write("status"); send()
            write("summary")
        async def main():
            task = asyncio.create_task(work()); await aturn(); await cancel(task)
        asyncio.run(main())
    """,
    "goes_on_after_timeouts": """
        async def main():
            earlier = thread(lambda: (turn(), write("earlier")))
            for attempt in range(3):
                async with timed_out(0): await forever()
                with anyio.move_on_after(0): await forever()
                with contextlib.suppress(TimeoutError): await asyncio.wait_for(forever(), 0.001)
                await asyncio.sleep(0); send(text=attempt); await asyncio.to_thread(write)
            next_turn(); earlier.join()
        asyncio.run(main())
    """,
    "goes_on_after_groups": """
        async def fail(): raise OSError
        async def main():
            async with anyio.create_task_group() as group:
                group.start_soon(forever); await asyncio.sleep(0); group.cancel_scope.cancel(); await forever()
            await asyncio.sleep(0); send(text=1)
            with contextlib.suppress(ExceptionGroup):
                async with anyio.create_task_group() as group: group.start_soon(forever); group.start_soon(fail)
            await asyncio.sleep(0); send(text=2)
            with contextlib.suppress(ExceptionGroup):
                async with asyncio.TaskGroup() as group: group.create_task(forever()); group.create_task(fail())
            await asyncio.sleep(0); send(text=3)
        asyncio.run(main())
    """,
    "uncancels": """
        async def work():
            try: next_turn(); await forever()
            except asyncio.CancelledError: asyncio.current_task().uncancel()
            await asyncio.sleep(0); send()
        async def main():
            task = asyncio.create_task(work()); await aturn(); await cancel(task)
        asyncio.run(main())
    """,
    "drains_its_shielded_job": """
        async def work():
            job = asyncio.ensure_future(asyncio.to_thread(lambda: (next_turn(), turn(2), write("out"))))
            try: await asyncio.shield(job)
            except asyncio.CancelledError: next_turn(); await job; raise
        async def main():
            task = asyncio.create_task(work()); await aturn(); await cancel(task)
        asyncio.run(main())
    """,
    "workers_cancelled_when_done": """
        async def work(jobs):
            while True: send(text=await jobs.get()); jobs.task_done()
        async def produce(jobs):
            for n in range(4): await jobs.put(n)
            await jobs.join()
        async def main():
            jobs = asyncio.Queue(); workers = [asyncio.create_task(work(jobs)) for _ in range(2)]
            await asyncio.create_task(produce(jobs))
            for worker in workers: worker.cancel()
        asyncio.run(main())
    """,
    "cancelled_for_another_reason": """
        async def agent(n): send(text=n); next_turn(); await forever()
        async def sibling(): await aturn(2)
        async def main():
            tasks = [asyncio.create_task(agent(n)) for n in range(2)]
            await asyncio.create_task(sibling()); await asyncio.sleep(0.001)
            for task in tasks: await cancel(task)
        asyncio.run(main())
    """,
    "stopped_by_a_signal": """
        async def serve(stop): send(); stop.set(); await forever()
        async def main():
            stop = asyncio.Event(); tasks = [asyncio.create_task(one) for one in (serve(stop), stop.wait())]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED); await cancel(tasks[0])
        asyncio.run(main())
    """,
    "consumer_cancelled_when_its_producer_ends": """
        async def consume(jobs):
            while True: await asyncio.to_thread(send, text=await jobs.get()); next_turn()
        async def produce(jobs): await jobs.put(1); await aturn()
        async def main():
            jobs = asyncio.Queue(); consumer = asyncio.create_task(consume(jobs))
            await asyncio.create_task(produce(jobs)); await cancel(consumer)
        asyncio.run(main())
    """,
    "hedged_under_one_key": """
        async def slow(): await pay(key="k"); next_turn(); await forever()
        async def fast(): await aturn(); await pay(key="k")
        async def main():
            task = asyncio.create_task(slow()); await asyncio.create_task(fast()); await cancel(task)
        asyncio.run(main())
    """,
    "heartbeat_cancelled": """
        async def beat(): write("alive"); next_turn(); await forever()
        async def main():
            task = asyncio.create_task(beat()); await aturn(); task.cancel(); await asyncio.sleep(0)
        asyncio.run(main())
    """,
    "tasks_that_remove_themselves": """
        async def save(n): write(f"out{n}"); next_turn()
        async def main():
            running = set()
            for n in range(3):
                running.add(task := asyncio.create_task(save(n))); task.add_done_callback(running.discard)
            await aturn(3); await asyncio.gather(*running)
        asyncio.run(main())
    """,
    "waits_for_all_tasks": """
        async def save(): write("out"); next_turn()
        async def main():
            asyncio.create_task(save()); await aturn()
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        asyncio.run(main())
    """,
    "daemons": """
        jobs = queue.Queue()
        def work():
            while True: write(jobs.get()); jobs.task_done()
        def watch(): read(); os.environ.get("HOME"); next_turn(); threading.Event().wait()
        for target in (work, watch): threading.Thread(target=target, daemon=True).start()
        jobs.put("a"); jobs.put("b"); jobs.join(); turn()
    """,
    "worker_started_by_a_cancelled_task": """
        jobs = queue.Queue()
        def work():
            while True: write(jobs.get()); jobs.task_done()
        async def first_user(): threading.Thread(target=work, daemon=True).start(); next_turn(); await forever()
        async def main():
            task = asyncio.create_task(first_user()); await aturn(); await cancel(task)
            jobs.put("a"); jobs.join()
        asyncio.run(main())
    """,
    "map_with_a_failure": """
        def work(n):
            if n == 0: turn(); raise OSError
            next_turn(); turn(2); write("out")
        with futures.ThreadPoolExecutor(2) as pool:
            with contextlib.suppress(OSError): list(pool.map(work, range(2)))
            next_turn()
    """,
    "job_that_never_began": """
        with futures.ThreadPoolExecutor(1) as pool:
            pool.submit(turn); assert pool.submit(write, "out").cancel(); next_turn()
    """,
}  # fmt: skip
