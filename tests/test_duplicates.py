"""`duplicate-effect` and `duplicate-work` within a run."""

import pytest
from batches import Batch
from programs import WarmWorkspace

from agentsan.analysis.aftermath import states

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

BATCH = Batch(FIXES, CLEAN)
reports = BATCH.fixture()


@pytest.mark.parametrize("name", BATCH.sources)
def test_program(reports, name):
    BATCH.check(reports, name)


def test_a_new_key_hides_no_retry_wherever_it_is(reports):
    assert "(and 2 more)" in reports["keys_in_the_request-racy"]["findings"][0]["message"]


@pytest.fixture
def workspace(tmp_path):
    return WarmWorkspace(tmp_path.resolve())


def test_a_heartbeat_may_be_stopped_by_a_flag(workspace):
    source = """
        import agentsan
        @agentsan.tool(effect="lease:job")
        def renew(): pass
        class Beat:
            stopped = False
            def run(self):
                while not self.stopped:
                    renew(); next_turn()
                    if _turn[0] == 2: turn(3)
            def stop(self): self.stopped = True
        beating = thread((beat := Beat()).run)
        turn(2); beat.stop(); next_turn(); beating.join()
    """
    assert [one["severity"] for one in workspace.run(source).findings] == ["note"]


def test_heartbeats_are_a_note_however_few_and_in_every_run(workspace):
    source = """
        import agentsan
        @agentsan.tool(effect="lease:{name}")
        def renew(name): pass
        async def beat():
            for _ in range(2): await asyncio.to_thread(renew, "task")
            next_turn(); await asyncio.Event().wait()
        async def work(): await aturn(_turn[0] + 1)
        async def main():
            beating = asyncio.create_task(beat())
            await asyncio.create_task(work()); beating.cancel()
        def beat_in_thread(stop):
            for _ in range(2): renew("thread")
            stop.wait()
        for _ in range(2):
            with agentsan.run("job", workflow_id="w"):
                asyncio.run(main())
                beating = thread(beat_in_thread, stop := threading.Event()); stop.set(); beating.join()
    """
    result = workspace.run(source)
    assert (result.status, {one["severity"] for one in result.findings}) == (0, {"note"})


@pytest.mark.parametrize(("status", "listed"), [(500, 1), (200, 0)])
def test_a_failed_request_that_another_call_sends_again_is_a_blind_spot(workspace, status, listed):
    source = f"""
        import agentsan, contextlib
        {SERVER}
        @agentsan.tool(effect="pay:{{order}}")
        def charge(order, attempt): post("payments")
        with serving({status}, 200) as post: charge(1, 0); charge(1, 1)
    """
    run = workspace.run(source).run
    assert (run["findings"], ["a call of charge repeats" in spot for spot in run["blind_spots"]]) == (
        [],
        [True] * listed,
    )


def test_two_tools_on_one_resource_make_two_effects(workspace):
    source = """
        import agentsan
        @agentsan.tool(effect="pay:{order}")
        def charge(order): pass
        @agentsan.tool(effect="pay:{order}")
        def refund(order): pass
        charge(1); refund(1)
        if not SAFE: together(lambda: charge(2), lambda: refund(2))
        for tool in (charge, refund) if "runs" in sys.argv else ():
            with agentsan.run("step", workflow_id="w"): tool(3)
    """
    for ways, spots in ((["safe"], 0), ([], 1), (["safe", "runs"], 1)):
        result = workspace.run(source, *ways)
        listed = [spot for run in result.report["runs"] for spot in run["blind_spots"]]
        assert (result.findings, len(set(listed))) == ([], spots)
        assert all(spot.startswith("whether charge and refund do the same thing twice") for spot in listed)


@pytest.mark.parametrize(
    ("loop", "status"),
    [
        ("while True: await renew(1); next_turn(); await asyncio.sleep(60)", 66),  # It does more than beat.
        ("while True: await renew(1); await asyncio.sleep(60)", 0),
        ("while True: paid = await renew(1); await asyncio.sleep(60)", 66),
        ("while not SAFE: await renew(1); await asyncio.sleep(60)", 66),
        ("await renew(1); await asyncio.sleep(60)", 66),
    ],
)
def test_a_heartbeat_may_beat_once_and_be_started_again(workspace, loop, status):
    source = f"""
        import agentsan
        @agentsan.tool(effect="lease:{{job}}")
        async def renew(job): next_turn()
        async def beat():
            {loop}
        async def work(until): await aturn(until)
        async def main():
            for _ in range(2):
                beating = asyncio.create_task(beat())
                await asyncio.create_task(work(_turn[0] + 1)); beating.cancel()
                await asyncio.gather(beating, return_exceptions=True)
        asyncio.run(main())
    """
    assert workspace.run(source).status == status


def test_a_name_that_only_sounds_like_a_state_is_none():
    setting = [("agent:7", "set_status"), ("agent:7", "setWorkerState"), ("agent:7/status", "report")]
    setting += [("https://example.com/payments/7/status", ""), ("slack:presence", "update")]
    adding = [("twitter:me", "update_status"), ("email:ops", "update_ticket_status"), ("email:status", "tell")]
    adding += [("slack:channels/status", "post_message"), ("crm:7", "update_estate"), ("deal:7", "settle_state")]
    assert [names for names in setting + adding if states.is_set_by(*names)] == setting


def test_a_repeat_by_another_branch_names_both(workspace):
    source = """
        import agentsan
        @agentsan.tool(effect="refund:{order}")
        def refund(order): pass
        for name in ("triage", "billing"):
            with agentsan.branch(name): refund(1)
    """
    (finding,) = workspace.run(source).findings
    assert finding["message"].endswith("twice, by triage and then by billing")
    assert finding["details"]["cause"] == "repeat"


@pytest.mark.parametrize(("orders", "listed"), [((1, 1), 1), ((1, 2), 0)])
def test_a_call_that_repeats_one_which_asked_for_a_retry_is_a_blind_spot(workspace, orders, listed):
    source = f"""
        import agentsan, contextlib
        class ModelRetry(Exception): pass
        @agentsan.tool(effect="pay:{{order}}")
        def pay(order): raise ModelRetry
        for order in {orders}:
            with contextlib.suppress(ModelRetry): pay(order)
    """
    assert ["ModelRetry" in spot for spot in workspace.run(source).run["blind_spots"]] == [True] * listed
