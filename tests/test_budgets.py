"""Budgets, enforced or not; rates; and predicted time."""

import textwrap

import pytest

from agentsan.analysis import critical_path
from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces.files import read_paths


def only(workspace, source, *flags):
    result = workspace.run("import agentsan" + textwrap.dedent(source), flags=flags)
    assert result.report["exit_status"] == 0, result.stderr
    (finding,) = [one for one in result.findings if one["severity"] != "note"]
    assert any(line["file"] == "app.py" for line in finding["evidence"])
    return finding


def judge(workspace, source, *arguments, flags=()):
    return workspace.judge("import agentsan" + textwrap.dedent(source), *arguments, flags=flags)


WORK = """
        @agentsan.branch
        async def work(depth=0, fail=False, linger=0):
            agentsan.spend(input_tokens=30, output_tokens=10); await asyncio.sleep(linger)
            if fail: raise OSError
            await asyncio.gather(*(work(depth - 1) for _ in range(2 * depth)))
        async def tree(depth):
            agentsan.spend(tokens=20)
            await asyncio.gather(*(tree(depth - 1) for _ in range(2 * bool(depth))))
        async def main(): {}
        asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("body", "rule", "cause", "factor"),
    [
        ("await asyncio.gather(*(work() for _ in range(5)))", "budget-amplification", "fan-out", 2),
        ("await asyncio.gather(work(1), work(1))", "budget-amplification", "recursion", 2.4),
        ("await tree(3)", "budget-amplification", "recursion", 3),
        ("await tree(2)", "budget-amplification", "fan-out", 1.4),
        ("await asyncio.gather(*(work(fail=n) for n in range(3)), return_exceptions=True)", "budget-amplification", "retries", 1.2),
        ("await asyncio.wait([asyncio.create_task(work(linger=n)) for n in range(3)], return_when='FIRST_COMPLETED')",
         "budget-amplification", "discarded work", 1.2),
        ("[await asyncio.create_task(work()) for _ in range(3)]", "budget-exceeded", None, 1.2),
    ],
)  # fmt: skip
def test_overspending_has_a_factor_and_a_cause(workspace, body, rule, cause, factor):
    finding = only(workspace, WORK.format(body), "--budget", "tokens=100")
    assert (finding["rule"], finding["details"].get("cause"), finding["details"]["factor"]) == (rule, cause, factor)


def test_spending_exactly_the_budget_is_clean(workspace):
    source = WORK.format("await asyncio.gather(work(), work())")
    assert judge(workspace, source, flags=["--budget", "tokens=80", "--budget", "branches=2"]) == []
    assert judge(workspace, source, flags=["--budget", "branches=1"]) == ["budget-amplification"]


def test_grants_in_sequence_or_within_the_parents_are_clean(workspace):
    source = """
        def child(tokens):
            with agentsan.branch(budget={"tokens": tokens}): pass
        with agentsan.run(budget={"tokens": 10}): child(10); child(10)
        with agentsan.run(budget={"tokens": 10}): together(lambda: child(5), lambda: child(5))
    """
    assert judge(workspace, source) == []


def test_enforcement_counts_calls_in_flight(workspace):
    result = workspace.run("""
        import agentsan
        @agentsan.tool
        async def search(): await asyncio.sleep(0.01); agentsan.spend(tokens=40)
        async def wave(count): print([type(one).__name__ for one in await asyncio.gather(*(search() for _ in range(count)), return_exceptions=True)].count("BudgetExceeded"))
        with agentsan.run(budget={"tool_calls": 3}, enforce=True): asyncio.run(wave(5))
        with agentsan.branch(budget={"tokens": 120}, enforce=True): asyncio.run(wave(1)); asyncio.run(wave(5))
    """)
    assert (result.stdout.split(), set(result.summary)) == (["2", "0", "3"], {"duplicate-work"})


SLOW = {
    "lock wait": """
        lock = threading.Lock()
        def work():
            with lock: time.sleep(0.25)
        together(*[work] * 4)
    """,
    "full pool": """
        with futures.ThreadPoolExecutor(2) as pool: list(pool.map(time.sleep, [0.25] * 8))
    """,
    "full pool (of one)": """
        with futures.ThreadPoolExecutor(1) as pool: list(pool.map(time.sleep, [0.25] * 4))
    """,
    "full pool (to_thread)": """
        async def main():
            asyncio.get_running_loop().set_default_executor(futures.ThreadPoolExecutor(2))
            await asyncio.gather(*(asyncio.to_thread(time.sleep, 0.25) for _ in range(8)))
        asyncio.run(main())
    """,
    "blocked loop": """
        async def work(): time.sleep(0.2)
        async def main(): await asyncio.gather(*(work() for _ in range(5)))
        asyncio.run(main())
    """,
    "hidden dependency": """
        async def work(ready, done): await ready.wait(); await asyncio.sleep(0.25); done.set()
        async def main():
            events = [asyncio.Event() for _ in range(5)]; events[0].set()
            await asyncio.gather(*map(work, events, events[1:]))
        asyncio.run(main())
    """,
    "lock wait (in SQLite)": """
        import sqlite3
        def work():
            with sqlite3.connect("d.db") as db: db.execute("insert into t values (1)"); time.sleep(0.25)
        sqlite3.connect("d.db").execute("create table t (n)")
        together(*[work] * 3)
    """,
    "lock wait (in BEGIN IMMEDIATE)": """
        import sqlite3
        def work():
            with sqlite3.connect("d.db") as db: db.execute("begin immediate"); time.sleep(0.25)
        together(*[work] * 3)
    """,
    "straggler (in a statement that waits for nobody)": """
        import sqlite3
        def work(name, seconds):
            db = sqlite3.connect(name); db.create_function("nap", 1, time.sleep); db.execute("create table t (n)")
            with db: db.execute("insert into t values (nap(?))", [seconds]); time.sleep(0.2)
        together(lambda: work("a.db", 0), lambda: work("b.db", 0.6))
    """,
    "serial branches": """
        with futures.ThreadPoolExecutor(4) as pool: [pool.submit(time.sleep, 0.2).result() for _ in range(3)]
    """,
    "serial branches (tasks)": """
        async def main():
            for _ in range(3): await asyncio.create_task(asyncio.sleep(0.2))
        asyncio.run(main())
    """,
    "slower work (in rounds)": """
        for _ in range(3): together(*[lambda: time.sleep(0.2)] * 2)
    """,
    "slower work (in steps that only leave the loop)": """
        async def main():
            for _ in range(3): await asyncio.to_thread(time.sleep, 0.2)
        asyncio.run(main())
    """,
    "straggler": """
        async def work(seconds): await asyncio.sleep(seconds)
        async def main(): await asyncio.gather(*map(work, [0.2, 1, 0.2, 0.2]))
        asyncio.run(main())
    """,
    "straggler (in a pool)": """
        with futures.ThreadPoolExecutor() as pool: list(pool.map(time.sleep, [0.2, 1, 0.2, 0.2]))
    """,
    "slower work (in a pool with a thread for results)": """
        from multiprocessing.pool import ThreadPool
        with ThreadPool(2) as pool: pool.map(time.sleep, [1, 1])
    """,
    "slower work": """
        together(*[lambda: time.sleep(1)] * 2)
    """,
}


@pytest.mark.parametrize("cause", SLOW)
def test_a_blowup_names_its_cause(workspace, cause):
    body = textwrap.indent(textwrap.dedent(SLOW[cause]), "    ")
    result = workspace.run(f"import agentsan\nwith agentsan.run('r', predicted_seconds=0.25):{body}")
    (details,) = (one["details"] for one in result.findings if one["rule"] == "wall-time-blowup")
    assert details["cause"] == cause.partition(" (")[0], details
    assert sum(details["causes"].values()) == pytest.approx(details["seconds"] - 0.25, rel=0.05)
    assert sum(leg["seconds"] for leg in details["critical_path"]) == pytest.approx(details["seconds"], rel=0.2)


@pytest.mark.parametrize(("cause", "workers", "jobs"), [("full pool", 2, [0.2] * 8), ("straggler", 3, [0.1, 0.8, 0.1])])
@pytest.mark.parametrize("ending", ["pool.shutdown()", ""])
def test_a_whole_programs_path_goes_through_jobs_and_not_idle_workers(workspace, cause, workers, jobs, ending):
    source = f"""
        def agent(seconds): time.sleep(seconds)
        pool = futures.ThreadPoolExecutor({workers})
        list(pool.map(agent, {jobs})); {ending}
    """
    details = only(workspace, source, "--predict", "0.2")["details"]
    assert details["cause"] == cause
    assert {step["branch"] for step in details["critical_path"]} == {"main", "agent"}
    assert judge(workspace, source, flags=["--predict", "60"]) == []


def test_serial_branches_cite_their_line_and_keep_the_fingerprint_of_slower_work(workspace):
    serial = only(workspace, "\ndef nap(): time.sleep(0.1)\nfor _ in range(4): thread(nap).join()", "--predict", "0.1")
    assert serial["explanation"].startswith("4 branches run one after another")
    assert (serial["details"]["cause"], serial["evidence"][0]["symbol"]) == ("serial branches", "thread")
    assert serial["fingerprint"] == only(workspace, "\ntime.sleep(0.3)", "--predict", "0.1")["fingerprint"]


def test_a_child_that_has_ended_is_not_waited_for_again_at_exit(workspace):
    source = """
        import multiprocessing
        child = multiprocessing.get_context("fork").Process(target=next_turn); child.start(); child.join(); time.sleep(0.5)
    """
    path = only(workspace, source, "--predict", "0.1")["details"]["critical_path"]
    assert max(path, key=lambda step: step["seconds"])["branch"] == "main"


POOLS = {
    "an_executor": "with futures.ProcessPoolExecutor(workers) as pool: list(pool.map(agent, jobs))",
    "an_executor_only_shut_down": "with futures.ProcessPoolExecutor(workers) as pool: [pool.submit(agent, one) for one in jobs]",
    "processes": "with multiprocessing.Pool(workers) as pool: pool.map(agent, jobs)",
    "threads": "with multiprocessing.pool.ThreadPool(workers) as pool: pool.starmap(agent, zip(jobs))",
}


@pytest.mark.parametrize(
    ("cause", "workers", "jobs"), [("full pool", 2, [0.25] * 8), ("straggler", 3, [0.2, 1.5, 0.2])]
)
@pytest.mark.parametrize("pool", POOLS)
def test_every_pool_has_its_cause_and_its_jobs_names(workspace, cause, workers, jobs, pool):
    source = f"""
        import multiprocessing.pool
        multiprocessing.set_start_method("fork")
        def agent(seconds): time.sleep(seconds)
        workers, jobs = {workers}, {jobs}
        {POOLS[pool]}
    """
    details = only(workspace, source, "--predict", "0.2")["details"]
    assert details["cause"] == cause
    assert max(details["critical_path"], key=lambda step: step["seconds"])["branch"] == "agent"


@pytest.mark.parametrize(("budget", "expected"), [(150, ["budget-amplification"]), (300, [])])
def test_a_thread_pools_jobs_belong_to_the_run_that_submits_them(workspace, budget, expected):
    source = f"""
        import agentsan, multiprocessing.pool
        def agent(number): agentsan.spend(tokens=100)
        with multiprocessing.pool.ThreadPool(3) as pool, agentsan.run("r", budget={{"tokens": {budget}}}):
            last = pool.apply_async(agent, [0]); pool.map(agent, range(2)); last.get()
    """
    assert workspace.judge(source) == expected


def test_imports_are_neither_a_blowup_nor_a_blocked_loop(workspace):
    for name in "abc":
        workspace.write(f"site-packages/slow_{name}.py", "import time; time.sleep(0.7)")
    source = """
        sys.path.append(os.path.abspath("site-packages"))
        async def work(name): __import__(f"slow_{name}")
        async def main(): await asyncio.gather(*map(work, "abc"))
        asyncio.run(main())
    """
    assert judge(workspace, source, flags=["--predict", "1"]) == []


def test_blocking_in_sequence_is_no_blocked_loop(workspace):
    source = """
        async def work(): time.sleep(0.6)
        async def main(): [await asyncio.create_task(work()) for _ in range(3)]
        asyncio.run(main())
    """
    assert judge(workspace, source) == []


@pytest.mark.parametrize(("tasks", "expected"), [(5, ["blocked-loop"]), (500, [])])
def test_unexplained_slow_steps_count_only_if_typical(workspace, tasks, expected):
    source = f"""
        import select
        async def work(n): n < 5 and select.select([], [], [], 0.4)
        async def main(): await asyncio.gather(*map(work, range({tasks})))
        asyncio.run(main())
    """
    assert judge(workspace, source) == expected


def test_a_scope_lasts_through_a_plain_decorator(workspace):
    source = """
        async def work(): await asyncio.sleep(0); agentsan.spend(tokens=10)
        asyncio.run(agentsan.branch("b", budget={"tokens": 5})(lambda: work())())
    """
    assert judge(workspace, source) == ["budget-exceeded"]


def test_a_later_wait_does_not_hide_concurrent_calls(workspace):
    workspace.write("agentsan.toml", 'resources."api:search".max_concurrency = 2')
    source = """
        stats = asyncio.Lock()
        @agentsan.tool(reads="api:search")
        async def search():
            await asyncio.sleep(0.1)
            async with stats: await asyncio.sleep(0.01)
        async def main(): await asyncio.gather(*(search() for _ in range(6)))
        asyncio.run(main())
    """
    assert judge(workspace, source) == ["rate-limit-exceeded api:search"]


LIMITED = """
        gate = asyncio.Semaphore(2 if SAFE else 9)
        @agentsan.tool(reads="api:search/{n}")
        async def search(n):
            async with gate: await asyncio.sleep(0.1)
        async def main(): await asyncio.gather(*map(search, range(6)))
        asyncio.run(main())
"""


@pytest.mark.parametrize("limit", ["max_concurrency = 2", 'rate_limit = "2 per 0.09s"'])
def test_registry_limits(workspace, limit):
    workspace.write("agentsan.toml", f'[[resources]]\nid = "api:search"\n{limit}')
    assert judge(workspace, LIMITED) == ["rate-limit-exceeded api:search"]
    assert judge(workspace, LIMITED, "safe") == []


PACED = {
    "aiolimiter": """
        from aiolimiter import AsyncLimiter
        limiter = AsyncLimiter(1 if SAFE else 100, 0.1)
        async def fetch(): await limiter.acquire()
    """,
    "langchain": """
        from langchain_core.rate_limiters import InMemoryRateLimiter
        limiter = InMemoryRateLimiter(requests_per_second=10 if SAFE else 1000, check_every_n_seconds=0.002, max_bucket_size=9)
        fetch = limiter.aacquire
    """,
    "by_sleeping_before_a_request": """
        import httpx
        client, places = httpx.AsyncClient(transport=httpx.MockTransport(lambda request: httpx.Response(200))), iter(range(9))
        async def fetch():
            await asyncio.sleep(SAFE * next(places) / 10)
            await client.get("http://search.test/")
    """,
}


@pytest.mark.parametrize("name", PACED)
def test_a_tool_that_paces_itself(workspace, name):
    workspace.write("agentsan.toml", 'resources."api:search".rate_limit = "5 per 0.3s"')
    source = f"""{PACED[name]}
        @agentsan.tool(reads="api:search")
        async def search(n): await fetch()
        async def main(): await asyncio.gather(*map(search, range(8)))
        asyncio.run(main())
    """
    assert judge(workspace, source) == ["rate-limit-exceeded api:search"]
    assert judge(workspace, source, "safe") == []


def test_a_rate_that_only_the_requests_keep_is_a_blind_spot(workspace):
    workspace.write("agentsan.toml", 'resources."api:search".rate_limit = "5 per 0.3s"')
    source = f"""{PACED["by_sleeping_before_a_request"]}
        import agentsan
        @agentsan.tool(reads="api:search")
        async def search(n): await fetch()  # Whether it has called the service before it sleeps cannot be seen.
        async def main(): await asyncio.gather(*map(search, range(8)))
        asyncio.run(main())
    """
    result = workspace.run(source, "safe")
    (spot,) = result.run["blind_spots"]
    assert (result.summary, spot.startswith("whether calls to api:search keep to 5")) == ([], True)


def test_each_leg_of_the_path_looks_only_at_its_own_waits(workspace, monkeypatch):
    source = """
        async def hold(lock):
            async with lock: await asyncio.sleep(0.002)
        async def main(lock):
            for _ in range(100):
                holder = asyncio.create_task(hold(lock)); await asyncio.sleep(0)
                async with lock: await holder
                await asyncio.create_task(asyncio.sleep(0))
        asyncio.run(main(asyncio.Lock()))
    """
    assert judge(workspace, source, flags=["--predict", "0.05"]) == ["wall-time-blowup"]
    looked, shared = [], critical_path._shared
    monkeypatch.setattr(critical_path, "_shared", lambda *times: looked.append(times) or shared(*times))
    analyse(read_paths([str(workspace.store)]))
    assert 0 < len(looked) < 1000


#: The name that takes the time, and a program in which another has the longest call or leg.
MISLEADING = {
    "main": "ping(); time.sleep(0.6)",
    "search": "plan(); [search(n) for n in range(20)]",
    "turn_of_model": """
        async def turn_of_model(): await asyncio.sleep(0.004)
        async def loop():
            time.sleep(0.03)
            for _ in range(150): await asyncio.shield(turn_of_model())
        asyncio.run(loop())
    """,
}


@pytest.mark.parametrize("slow", MISLEADING)
def test_slower_work_is_put_down_to_what_takes_the_time(workspace, slow):
    tools = """
        @agentsan.tool
        def ping(): pass
        @agentsan.tool
        def plan(): time.sleep(0.1)
        @agentsan.tool
        def search(n): time.sleep(0.03)
    """
    source = textwrap.dedent(tools) + textwrap.dedent(MISLEADING[slow])
    finding = only(workspace, source, "--predict", "0.1")
    assert finding["fix"].startswith(f"speed up {slow},")
    assert f"{slow} (" in finding["explanation"]
    assert judge(workspace, source, flags=["--predict", "60"]) == []


def test_the_steps_of_the_path_add_up_to_the_time(workspace):
    details = only(workspace, "\ntime.sleep(0.3)", "--predict", "0.1")["details"]
    assert sum(step["seconds"] for step in details["critical_path"]) == pytest.approx(details["seconds"], abs=0.01)
