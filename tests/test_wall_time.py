"""Predicted time, its critical path and its causes."""

import textwrap

import model_server
import pytest
from api_programs import judge, only

from agentsan.analysis import critical_path
from agentsan.analysis.analyser import analyse
from agentsan.analysis.traces.files import read_paths

SLOW = {
    "lock wait": """
        lock = threading.Lock()
        def work():
            with lock: time.sleep(0.25)
        together(*[work] * 4)
    """,
    "lock wait (in filelock)": """
        import filelock
        def work():
            with filelock.FileLock("g.lock"): time.sleep(0.25)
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
    "full pool (anyio's limiter)": """
        import anyio
        async def main():
            limiter = anyio.CapacityLimiter(2)
            await asyncio.gather(*(anyio.to_thread.run_sync(time.sleep, 0.25, limiter=limiter) for _ in range(8)))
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


@pytest.mark.parametrize(("inside", "outside", "rules"), [(0, 0.4, []), (0.4, 0, ["wall-time-blowup"])])
def test_a_generator_is_not_charged_for_its_consumer(workspace, inside, outside, rules):
    source = f"""
        import agentsan
        @agentsan.branch(predicted_seconds=0.3)
        def retrieve():
            for page in range(3): yield time.sleep({inside})
        for page in retrieve(): time.sleep({outside})
    """
    assert workspace.judge(source) == rules


def test_a_context_manager_is_charged_for_its_block(workspace):
    source = """
        import agentsan, contextlib
        @contextlib.contextmanager
        @agentsan.branch(predicted_seconds=0.1)
        def stage(): yield
        with stage(): time.sleep(0.5)
    """
    assert workspace.judge(source) == ["wall-time-blowup"]


def test_the_path_goes_on_past_the_reply_of_a_server_that_is_not_recorded(workspace):
    with model_server.serving() as url:
        source = f"""
            import agentsan, httpx, subprocess
            subprocess.run([sys.executable, "-c", ""])  # From here on, a connection may lead to a recorded process.
            async def ask(client, limit):
                async with limit:
                    await client.post("{url}/slow/v1/chat/completions", json={{"model": "m", "messages": []}})
            async def main():
                async with httpx.AsyncClient() as client:
                    with agentsan.branch("all", predicted_seconds=0.2):
                        limit = asyncio.Semaphore(2)
                        await asyncio.gather(*(ask(client, limit) for _ in range(16)))
            asyncio.run(main())
        """
        (finding,) = [one for one in workspace.run(source).findings if one["rule"] == "wall-time-blowup"]
    line = (workspace.path / "app.py").read_text().splitlines()[finding["evidence"][0]["line"] - 1]
    assert (finding["details"]["cause"], line.strip()) == ("full pool", "async with limit:")
