"""Programs that repeat an effect or some work, each with its correction, and programs that only seem to."""

SERVER = """
        import http.server, urllib.request
        @contextlib.contextmanager
        def serving(*statuses):
            statuses = list(statuses)
            class Handler(http.server.BaseHTTPRequestHandler):
                def do_POST(self):
                    self.rfile.read(int(self.headers["Content-Length"]))
                    self.send_response(statuses.pop(0)); self.send_header("Content-Length", "2"); self.end_headers(); self.wfile.write(b"{}")
                def log_message(self, *args): pass
            def post(path, body=b"{}", **headers):
                request = urllib.request.Request(f"http://127.0.0.1:{server.server_port}/{path}", body, headers)
                with contextlib.suppress(OSError), urllib.request.urlopen(request) as reply: return reply.read()
            with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
                loop = thread(server.serve_forever, 0.01)
                try: yield post
                finally: server.shutdown(); loop.join()
"""

FIXES = {
    "post_retried": ("duplicate-effect payments retry", SERVER + """
        with serving(502, 200) as post:
            while not post("payments", **({"Idempotency-Key": "k"} if SAFE else {})): pass
    """),
    "new_key_for_each_attempt": ("duplicate-effect payments retry", SERVER + """
        with serving(500, 200) as post:
            for attempt in "ab": post("payments", **{"Idempotency-Key": "k" if SAFE else attempt})
    """),
    "keys_in_the_request": ("duplicate-effect form retry", SERVER + """
        with serving(*[500] * 6) as post:
            for key in "kk" if SAFE else "ab":
                post("form", b"sum=1&idempotency_key=" + key.encode())
                post("json", b'{"input": {"idempotencyKey": "%s"}}' % key.encode())
                post(f"url?idempotency_key={key}")
    """),
    "key_in_an_argument": ("duplicate-effect pay:1 retry", """
        @agentsan.tool(effect="pay:{order}", idempotency_key="{idempotency_key}")
        def charge(order, idempotency_key): raise TimeoutError
        for key in "kk" if SAFE else "ab":
            with contextlib.suppress(TimeoutError): charge(1, key)
    """),
    "key_that_is_only_called_key": ("duplicate-effect pay:1 retry", """
        import uuid
        @agentsan.tool(effect="pay:{order}", idempotency_key="{key}")
        def charge(order, key): raise TimeoutError
        first = uuid.uuid4()
        for key in (first, first if SAFE else uuid.uuid4().hex):
            with contextlib.suppress(TimeoutError): charge(1, key)
    """),
    "request_inside_a_tool": ("duplicate-effect pay:1 repeat", SERVER + """
        @agentsan.tool(effect="pay:{order}")
        def charge(order): post("payments", **({"Idempotency-Key": "k"} if SAFE else {}))
        with serving(200, 200) as post: charge(1); charge(1)
    """),
    "fallback_to_another_endpoint": ("duplicate-effect email:ann retry", SERVER + """
        @agentsan.tool(effect="email:{to}")
        def send_primary(to):
            if not post("primary"): raise TimeoutError
        @agentsan.tool(effect="email:{to}")
        def send_backup(to): post("backup")
        with serving(503 if SAFE else 504, 200) as post:
            try: send_primary("ann")
            except TimeoutError: send_backup("ann")
    """),
    "two_tools_and_one_request": ("duplicate-effect pay:1 repeat", SERVER + """
        @agentsan.tool(effect="pay:{order}")
        def authorize(order): post("login"); post("payments")
        @agentsan.tool(effect="pay:{order}")
        def capture(order): post("login"); post("captures" if SAFE else "payments")
        with serving(*[200] * 4) as post: authorize(1); capture(1)
    """),
    "a_tool_that_stands_in": ("duplicate-effect pay:1 retry", """
        @agentsan.tool(effect="pay:{order}")
        def charge(order): raise TimeoutError
        @agentsan.tool(effect="pay:{order}")
        def retry_charge(order): pass
        @agentsan.tool(effect="pay:{order}")
        def void_charge(order): pass
        try: charge(1)
        except TimeoutError: (void_charge if SAFE else retry_charge)(1)
    """),
    "two_tools_and_one_block": ("duplicate-effect email:ann repeat", """
        def tell():
            with agentsan.access("email:ann", "effect"): pass
        @agentsan.tool
        def close(ticket): tell()
        @agentsan.tool
        def resolve(ticket): tell()
        close(1); resolve(2 if SAFE else 1)
    """),
    "one_tenant_twice": ("duplicate-effect reports repeat", SERVER + """
        with serving(200, 200) as post:
            for tenant in "ab" if SAFE else "aa": post("reports", **{"X-Tenant-Id": tenant})
    """),
    "model_asked_to_retry": ("duplicate-effect pay:1 retry", """
        class ModelRetry(Exception): pass
        @agentsan.tool(effect="pay:{order}")
        def pay(order): raise ModelRetry from (None if SAFE else TimeoutError())
        for attempt in range(2):
            with contextlib.suppress(ModelRetry): pay(1)
    """),
    "key_that_is_empty": ("duplicate-effect pay:1 repeat", """
        @agentsan.tool(effect="pay:{order}", idempotency_key="{key}")
        def pay(order, key): pass
        for attempt in range(2): pay(1, "k" if SAFE else "")
    """),
    "key_named_without_braces": ("duplicate-effect pay:1 retry", """
        @agentsan.tool(effect="pay:{order}", idempotency_key="key")
        def pay(order, key): raise TimeoutError
        from uuid import uuid4; key = uuid4()
        for attempt in range(2):
            with contextlib.suppress(TimeoutError): pay(1, key if SAFE else uuid4())
    """),
    "key_of_a_mapping": ("duplicate-effect ticket:1 repeat", """
        @agentsan.tool(effect="ticket:{fields[ids][0]}")
        def close(fields): pass
        for number in (1, 2 if SAFE else 1): close({"ids": [number]})
    """),
    "same_prompt": ("duplicate-work coordinator", SERVER + """
        with serving(200, 200) as post:
            for name in ("prices", "reviews"):
                with agentsan.branch(name): post("v1/chat/completions", name.encode() if SAFE else b"summarise")
    """),
    "retry": ("duplicate-effect pay:1 retry", """
        @agentsan.tool(effect="pay:{order}", idempotency_key="{order}" if SAFE else None)
        def charge(order):
            next_turn()
            if _turn[0] == 1: raise TimeoutError
        for attempt in range(3):
            with contextlib.suppress(TimeoutError): charge(1); break
    """),
    "retry_of_a_method": ("duplicate-effect pay:1 retry", """
        class Bank:
            attempts = 0
            @agentsan.tool(effect="pay:{order}", idempotency_key="{order}" if SAFE else None)
            async def charge(self, order):
                self.attempts += 1; next_turn()
                if self.attempts == 1: await forever()
        async def main(bank):
            async with timed_out(): await bank.charge(1)
            await bank.charge(order=1)
        asyncio.run(main(Bank()))
    """),
    "retry_of_a_whole_step": ("duplicate-effect pay:1 retry", """
        @agentsan.branch
        async def step(attempt):
            await pay(key="k" if SAFE else None)
            if not attempt: raise OSError
        for attempt in range(2):
            with contextlib.suppress(OSError): asyncio.run(step(attempt))
    """),
    "coordinators": ("duplicate-effect pay:2 coordinator", """
        async def coordinate(*orders):
            for order in orders: await pay(order, order if SAFE else None)
        async def main(): await asyncio.gather(coordinate(1, 2), coordinate(3, 2))
        asyncio.run(main())
    """),
    "redelivery": ("duplicate-effect pay:1 queue", """
        async def work(jobs):
            while not jobs.empty(): await pay(order := await jobs.get(), order if SAFE else None)
        async def main():
            jobs = asyncio.Queue()
            for order in (1, 2, 1): jobs.put_nowait(order)
            await asyncio.gather(work(jobs), work(jobs))
        asyncio.run(main())
    """),
    "repeat": ("duplicate-effect pay:1 repeat", """
        for _ in range(2): asyncio.run(pay(key="k" if SAFE else None))
    """),
    "status_set_back": ("duplicate-effect status repeat", SERVER + """
        with serving(200, 200, 200) as post:
            for state in (b"busy", b"idle", b"busy") if SAFE else (b"idle", b"busy", b"busy"): post("agents/7/status", state)
    """),
    "status_for_each_job": ("duplicate-effect agent:7 queue", """
        @agentsan.tool(effect="agent:7")
        def set_status(state): pass
        @agentsan.tool(effect="agent:7")
        def send_status_report(state): pass
        jobs, tell = queue.Queue(), set_status if SAFE else send_status_report
        def work():
            while jobs.get(): tell("busy"); tell("idle")
        for job in (1, 2, 0): jobs.put(job)
        thread(work).join()
    """),
    "same_summary_in_each_task": ("duplicate-work coordinator", """
        @agentsan.tool
        def summarise(topic): agentsan.spend(tokens=100)
        async def research(): summarise("catalogue")
        async def main():
            if SAFE:  # One branch that repeats itself, in a task for each time limit.
                for _ in range(2): await asyncio.wait_for(research(), 30)
            else: await asyncio.gather(research(), research())
        asyncio.run(main())
    """),
    "same_summary": ("duplicate-work coordinator", """
        @agentsan.tool
        def summarise(topic): agentsan.spend(tokens=100)
        shared = SAFE and [summarise({"of": "catalogue"})]
        for name in ("prices", "reviews"):
            with agentsan.branch(name): shared or summarise({"of": "catalogue"})
    """),
}  # fmt: skip

CLEAN = {
    "one_hook_after_two_writes": SERVER + """
        @agentsan.tool(effect="site:{page}", writes="{page}")
        def publish(page, text): Path(page).write_text(text); post("rebuild")
        with serving(200, 200) as post: publish("a", "draft"); publish("a", "final")
    """,
    "posts_that_are_refused": SERVER + """
        with serving(429, 503, 200) as post:
            while not post("payments"): pass
    """,
    "two_keys_mean_two_orders": SERVER + """
        with serving(200, 200) as post:
            for key in "ab": post("payments", **{"Idempotency-Key": key})
    """,
    "other_arguments": """
        class Letter:
            def __init__(self, text): self.text = text
        for text in ("a", "b", Letter("a"), Letter("b"), object(), object()): send(text=text)
    """,
    "refused_and_tried_again": """
        @agentsan.tool(effect="pay:{order}")
        def charge(order):
            next_turn()
            if _turn[0] == 1: raise ConnectionRefusedError
        for attempt in range(2):
            with contextlib.suppress(OSError): charge(1)
    """,
    "keys_that_name_the_subject": """
        import uuid
        @agentsan.tool(effect="tracker:comments", idempotency_key="{key}")
        def comment(key, text): pass
        @agentsan.tool(effect="mail:out", idempotency_key="{order_id}")
        def thank(order_id): pass
        for ticket in ("BUG-1", "BUG-2"): comment(ticket, "done"); thank(uuid.uuid4())
    """,
    "random_keys_that_name_the_subject": """
        import hashlib, uuid
        @agentsan.tool(effect="vault:revocations", idempotency_key="{key}")
        def revoke(key): pass
        @agentsan.tool(effect="storage:{bucket}", idempotency_key="{key}")
        async def publish(bucket, key): revoke(uuid.uuid4())
        keys = hashlib.sha256(b"a").hexdigest(), hashlib.sha256(b"b").hexdigest(), "2026-01-01-000001"
        async def main(): await asyncio.gather(*(publish("site", key) for key in keys))
        asyncio.run(main())
    """,
    "blocks_have_no_arguments": """
        def notify():
            with agentsan.access("slack:alerts", "effect"): pass
        notify(); notify(); together(notify, notify)
    """,
    "one_call_with_two_effects": """
        @agentsan.tool
        def announce(text):
            for _ in range(2):
                with agentsan.access("slack:alerts", "effect"): pass
        announce("a"); announce("b")
    """,
}  # fmt: skip
