"""What orders threads and pool jobs, and what only seems to."""

from programs import twins

CASES = {
    "join_with_timeout": ("race f", """
        def work(): write(); next_turn(); turn(2)
        one = thread(work); turn()
        if SAFE: next_turn()
        one.join(30 if SAFE else 0.01); read(); next_turn()
    """),
    "is_alive": ("race f", """
        one = thread(write)
        while SAFE and one.is_alive(): time.sleep(0.001)
        read()
    """),
    "subclass_and_timer": ("race f", """
        class Writer(threading.Thread):
            def run(self): write()
        first, second = Writer(), threading.Timer(0.01, write)
        first.start()
        if SAFE: first.join()
        second.start()
    """),
    "bare_thread": ("race f", """
        import _thread
        if SAFE: write()
        _thread.start_new_thread(lambda: (read(), next_turn()), ())
        turn()
        if not SAFE: write()
    """),
    "exit_handlers_follow_threads": ("destructive-race f", """
        import atexit
        atexit.register(os.remove, "f")
        threading.Thread(target=lambda: (read(), next_turn()), daemon=not SAFE).start(); turn()
    """),
    "event_wait_timed_out": ("race f", """
        event = threading.Event()
        def work(): write(); next_turn(); SAFE or turn(2); event.set()
        thread(work); turn(); event.wait(30 if SAFE else 0.01); read(); next_turn()
    """),
    "event_polled": ("race f", """
        event = threading.Event()
        thread(lambda: (write(), event.set(), next_turn())); turn()
        assert not SAFE or event.is_set()
        read()
    """),
    "queue_orders_only_that_item": ("race f", """
        jobs = queue.Queue()
        def produce(): jobs.put(None); write(); jobs.put(None); next_turn()
        thread(produce); turn(); jobs.get()
        if SAFE: jobs.get_nowait()
        read()
    """),
    "lifo_queue": ("race f", """
        jobs = queue.LifoQueue() if SAFE else queue.Queue()
        def produce(): jobs.put(1); write(); jobs.put(1); next_turn()
        thread(produce); turn(); jobs.get(); read()
    """),
    "priority_queue": ("race f", """
        jobs = queue.PriorityQueue()
        def produce(): jobs.put((5, "early")); write(); jobs.put((1 if SAFE else 9, "late")); next_turn()
        thread(produce); turn(); jobs.get(); read()
    """),
    "simple_queue": ("race f", """
        jobs = queue.SimpleQueue()
        thread(lambda: (write(), jobs.put(item=1)) if SAFE else (jobs.put(1), write()))
        jobs.get(); read()
    """),
    "task_done": ("race f", """
        jobs = queue.Queue(); jobs.put(1)
        thread(lambda: (jobs.get(), write(), jobs.task_done()) if SAFE else (jobs.get(), jobs.task_done(), write()))
        jobs.join(); read()
    """),
    "condition_that_blocks": ("race f", """
        condition = threading.Condition(threading.Lock())
        def produce():
            SAFE and write()
            with condition: condition.notify()
            SAFE or write()
        with condition: thread(produce); condition.wait()
        read()
    """),
    "barrier_rounds": ("race f", """
        barrier = threading.Barrier(2)
        def writer():
            for _ in range(5): write(); barrier.wait(); SAFE and barrier.wait()
        def reader():
            for _ in range(5): barrier.wait(); read(); SAFE and barrier.wait()
        together(writer, reader)
    """),
    "semaphore_of_none_is_a_message": ("race f", """
        ready = threading.Semaphore(0 if SAFE else 2)
        thread(lambda: (write(), ready.release(), next_turn())); turn()
        ready.acquire(); read()
    """),
    "lock_as_a_signal": ("race f", """
        done = threading.Lock(); done.acquire()
        thread(lambda: (write(), done.release()) if SAFE else (done.release(), write()))
        done.acquire(); read()
    """),
    "future_result_timed_out": ("race f", """
        with futures.ThreadPoolExecutor(2) as pool:
            job = pool.submit(lambda: (write(), next_turn(), SAFE or turn(2))); turn()
            try: job.result(30 if SAFE else 0.01)
            except TimeoutError: pass
            read(); next_turn()
    """),
    "future_that_raises": ("race f", """
        with futures.ThreadPoolExecutor(2) as pool:
            job = pool.submit(lambda: (write(), next_turn(), 1 / 0)); turn()
            try: SAFE and job.result()
            except ZeroDivisionError: pass
            read()
    """),
    "pool_map": ("race f", """
        with futures.ThreadPoolExecutor(2) as pool:
            results = pool.map(write, ["f", "g"])
            SAFE and list(results)
            read()
    """),
    "queue_shutdown": ("race f", """
        def consume():
            try: items.get()
            except queue.ShutDown: pass
            read()
        items = queue.Queue(); consumer = thread(consume)
        SAFE and write()
        items.shutdown() if sys.version_info >= (3, 13) else items.put(None)
        SAFE or write(); consumer.join()
    """),
    "shutdown_without_waiting": ("race f", """
        pool = futures.ThreadPoolExecutor(2); pool.submit(lambda: (write(), next_turn())); turn()
        pool.shutdown(wait=SAFE); read()
    """),
    "callback_on_a_finished_future": ("lost-update f", """
        with futures.ThreadPoolExecutor(2) as pool:
            job = pool.submit(write); time.sleep(0.05)
            job.add_done_callback(lambda done: (done.result(), read()))
            SAFE or read()
        write()
    """),
    "pool_initializer": ("race f", """
        with futures.ThreadPoolExecutor(1, initializer=write) as pool:
            pool.submit(read)
            SAFE or read()
    """),
    "one_worker_does_not_order_its_submitters": ("race f", """
        pool = futures.ThreadPoolExecutor(1)
        def first(): write(); pool.submit(int).result(); next_turn()
        def second(): turn(); pool.submit(int).result(); read()
        (first(), second()) if SAFE else together(first, second)
    """),
    "one_worker_keeps_order_across_submitters": ("destructive-race f", """
        pool = futures.ThreadPoolExecutor(1)
        first = thread(lambda: (pool.submit(read), next_turn())); turn()
        SAFE and first.join()
        thread(pool.submit, os.remove, "f").join()
    """),
    "multiprocessing_thread_pool": ("race f", """
        from multiprocessing.pool import ThreadPool
        with ThreadPool(2) as pool:
            first = pool.apply_async(write); time.sleep(0.05)
            SAFE and first.get()
            pool.apply(write)
            pool.close(); pool.join()
        read()
    """),
    "condition_loop_that_is_never_entered": ("race f", """
        condition, ready = threading.Condition(), []
        def produce():
            SAFE and write()
            with condition: ready.append(1); condition.notify()
            SAFE or write()
            next_turn()
        def consume():
            turn()
            with condition:
                while not ready: condition.wait()
            read()
        together(produce, consume)
    """),
    "condition_that_only_the_last_notifies": ("race f", """
        condition, busy = threading.Condition(), {1, 2}
        def leave(n):
            with condition:
                busy.remove(n)
                if not busy: condition.notify_all()
        thread(lambda: (SAFE and write(), leave(1), SAFE or write(), next_turn())); turn()
        thread(lambda: (leave(2), next_turn())); turn(2)
        with condition: condition.wait_for(lambda: not busy)
        read()
    """),
    "joining_every_listed_thread": ("race f", """
        thread(write); time.sleep(0.05)
        for one in threading.enumerate() if SAFE else (): one is threading.current_thread() or one.join()
        read()
    """),
    "a_thread_pools_results_pass_through_one_thread": ("race f", """
        from multiprocessing.pool import ThreadPool
        with ThreadPool(2) as pool:
            first = pool.apply_async(write, callback=lambda _: next_turn()); turn()
            pool.apply(int); SAFE and first.get(); read(); first.get()
    """),
    "a_thread_pools_map_waits_for_every_chunk": ("race f", """
        from multiprocessing.pool import ThreadPool
        with ThreadPool(2) as pool:
            results = pool.map_async(lambda n: turn() if n else (write(), next_turn()), range(3), 1)
            results.get() if SAFE else turn()
            read(); results.get()
    """),
    "a_thread_pools_callbacks_take_turns": ("race f", """
        from multiprocessing.pool import ThreadPool
        pool = ThreadPool(2)
        for _ in range(2): pool.apply_async(int, callback=lambda _: write()) if SAFE else pool.apply_async(write)
        pool.close(); pool.join(); read()
    """),
    "a_thread_pools_jobs_pass_through_one_thread": ("race f", """
        from multiprocessing.pool import ThreadPool
        with ThreadPool(2) as pool:
            other = thread(lambda: (write(), pool.apply(int), next_turn()))
            other.join() if SAFE else turn()
            pool.map(read, "f"); other.join()
    """),
    "a_thread_pool_draws_on_a_generator": ("race f", """
        from multiprocessing.pool import ThreadPool
        def names(): SAFE and write(); yield "f"; SAFE or write()
        with ThreadPool(2) as pool: list(pool.imap(read, names()))
    """),
    "imap_ends_after_its_generator": ("race f", """
        from multiprocessing.pool import ThreadPool
        def numbers(): yield 1; write(); next_turn()
        with ThreadPool(2) as pool:
            results = pool.imap(abs, numbers()); turn(); list(results) if SAFE else None; read(); list(results)
    """),
    "imap_raises_a_jobs_error": ("race f", """
        import contextlib, multiprocessing.pool
        def fail(_): write(); next_turn(); raise KeyError
        with multiprocessing.pool.ThreadPool(2) as pool, contextlib.suppress(KeyError):
            results = pool.imap(fail, [1]); turn()
            with contextlib.suppress(KeyError): SAFE and next(results)
            read(); list(results)
    """),
    "a_thread_pool_of_one": ("race f", """
        from multiprocessing.pool import ThreadPool
        with ThreadPool(1 if SAFE else 2) as pool: pool.map(write, "ff")
    """),
    "a_thread_pool_of_one_orders_no_submitters": ("race f", """
        from multiprocessing.pool import ThreadPool
        with ThreadPool(1) as pool:
            other = thread(lambda: (write(), pool.apply(int), next_turn()))
            other.join() if SAFE else turn()
            pool.apply(int); read(); other.join()
    """),
    "a_thread_pool_of_one_keeps_the_order_of_submission": ("race f", """
        from multiprocessing.pool import ThreadPool
        with ThreadPool(1) as pool:
            other = thread(lambda: (pool.apply_async(write), next_turn()))
            other.join() if SAFE else turn()
            list(pool.imap(abs, [])); pool.apply(int); read(); other.join(); pool.close(); pool.join()
    """),
    "a_thread_pool_of_one_is_a_lock": ("race f", """
        from multiprocessing.pool import ThreadPool
        with ThreadPool(1 if SAFE else 2) as pool: together(lambda: pool.apply(write), lambda: pool.apply(write))
    """),
    **{
        f"the_end_of_imap_follows_no_other_submitter_in_a_{kind}": ("race f", f"""
            from multiprocessing.pool import {kind}
            __import__("multiprocessing").set_start_method("fork")
            with {kind}(2) as pool:
                other = thread(lambda: (write(), pool.apply(int), next_turn()))
                other.join() if SAFE else turn()
                list(pool.imap(abs, iter([1]))); list(pool.imap_unordered(abs, [])); read(); other.join()
        """)
        for kind in ("ThreadPool", "Pool")
    },
    "a_thread_pools_initializer": ("race f", """
        from multiprocessing.pool import ThreadPool
        def prepare(): write(str(threading.get_ident())); SAFE or read()
        with ThreadPool(2, prepare) as pool: pool.apply(lambda: (read(str(threading.get_ident())), write()))
    """),
    "imap": ("race f", """
        from multiprocessing.pool import ThreadPool
        with ThreadPool(2) as pool:
            results = pool.imap_unordered(write, ["f"]); SAFE and next(results); read(); list(results)
    """),
    "request_and_reply": ("race f", """
        import http.server, urllib.request
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self): read("g"); SAFE and write(); self.send_error(404); SAFE or write()
            def log_message(self, *args): pass
        server = http.server.HTTPServer(("127.0.0.1", 0), Handler); serving = thread(server.serve_forever, 0.01)
        write("g")
        try: urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}")
        except OSError: read()
        server.shutdown(); serving.join(); server.server_close(); read()
    """),
    "clients_of_one_server": ("race f", """
        import http.client, http.server
        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            def do_GET(self): self.send_response(204); self.end_headers()
            def log_message(self, *args): pass
        server = http.server.HTTPServer(("127.0.0.1", 0), Handler); thread(server.serve_forever, 0.01)
        shared = http.client.HTTPConnection("127.0.0.1", server.server_port)
        def ask(): shared.request("GET", "/"); shared.getresponse().read()
        def first(): write(); ask(); next_turn()
        def second(): turn(); ask(); write()
        (first(), second()) if SAFE else together(first, second)
        shared.close(); server.shutdown(); server.server_close()
    """),
    "socket_pair": ("race f", """
        import socket
        near, far = socket.socketpair()
        thread(lambda: (write(), far.send(b"x")) if SAFE else (far.send(b"x"), write()))
        near.recv(1); read()
    """),
}  # fmt: skip


@twins(CASES)
def test_order(workspace, source, arguments, expected):
    assert workspace.judge(source, *arguments) == expected


def test_a_scheduler_that_hides_races_is_a_blind_spot(workspace):
    result = workspace.run("import dask; dask.compute(dask.delayed(write)(), scheduler='threads')")
    assert [spot.partition(" that")[0] for spot in result.run["blind_spots"]] == ["races between Dask's tasks"]


def test_a_component_is_named_by_its_class(workspace):
    source = """
        class Writer:
            def run(self): Path("f").write_text("x")
        class Reader:
            def forward(self): Path("f").read_text()
        together(lambda: Writer().run(), lambda: Reader().forward())
    """
    assert {one["branch"] for one in workspace.run(source).findings[0]["evidence"]} == {"Writer", "Reader"}


def test_green_threads_make_a_run_incomplete(workspace):
    workspace.write("site-packages/gevent/hub.py", "class Hub: pass")
    workspace.write("site-packages/eventlet/hubs/hub.py", "class BaseHub: pass")
    result = workspace.run("""
        sys.path.insert(0, os.path.abspath("site-packages"))
        import eventlet.hubs.hub, gevent.hub
        eventlet.hubs.hub.BaseHub(), gevent.hub.Hub()
    """)
    assert (result.status, result.run["losses"]) == (67, ["tasks run by eventlet", "tasks run by gevent"])
