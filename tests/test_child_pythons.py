"""Python children record into their parent's run, however they are started."""

import textwrap

import pytest
from programs import twins

HEAD = """\
import multiprocessing as mp, os, subprocess, sys, threading, time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
SAFE = "safe" in sys.argv
def write(name="f"): Path(name).write_text("x")
def read(name="f"): return Path(name).read_text()
def edit(lock):
    with lock: read(); write()
def after(step, work):
    while step and not os.path.exists(f"done{step - 1}"): time.sleep(0.005)
    work(); os.mkdir(f"done{step}")
def run(context, *calls):
    children = [context.Process(target=call[0], args=call[1:]) for call in calls]
    for child in children: child.start()
    return children
def finish(children):
    for child in children: child.join(); assert child.exitcode == 0
def tell(channel, method, *args): write(); getattr(channel, method)(*args)
def consume(queue): queue.get(); write(); queue.task_done()
def private(_): os.environ["MINE"] = "x"; os.chdir("."); return os.environ["MINE"]
def hold(lock, step):
    import agentsan
    after(step, lambda: edit(agentsan.holding(lock)))
def announce(key):
    import agentsan
    write(); agentsan.signal(key); os.mkdir("done0")
def learn(key):
    import agentsan
    after(1, lambda: (agentsan.after(key), read()))
def in_background():
    import asyncio
    async def save(): await asyncio.to_thread(write)
    async def main():
        task = asyncio.create_task(save())
        while not task.get_coro().cr_frame is None: await asyncio.sleep(0.001)
        if SAFE: await task
    asyncio.run(main())
def record_locked():
    import fcntl
    with open("guard", "a") as file: fcntl.lockf(file, fcntl.LOCK_EX); read(); write()
"""


def judge(workspace, source, *arguments, method="fork"):
    body = textwrap.indent(f"write(); context = mp.get_context({method!r})\n" + textwrap.dedent(source), "    ")
    workspace.write("app.py", f"{HEAD}if __name__ == '__main__':\n{body}")
    result = workspace.report("run", "app.py", *arguments)
    assert (result.report["exit_status"], result.run["losses"], result.run["blind_spots"]) == (0, [], []), result.stderr
    assert "Traceback" not in result.stderr
    return result.summary


EVERY_METHOD = {
    "join": ("race f", "children = run(context, [write]); SAFE and finish(children); read(); finish(children)"),
    "lock": (
        "lost-update f",
        "a, b = context.Lock(), context.RLock(); finish(run(context, (edit, a), (edit, a if SAFE else b)))",
    ),
    "a child's task": ("orphan-branch f", "finish(run(context, [in_background]))"),
    "a job's task": (
        "orphan-branch f",
        "with ProcessPoolExecutor(1, mp_context=context) as pool: pool.submit(in_background).result()",
    ),
    "holding": ("lost-update f", "finish(run(context, (hold, 'a', 0), (hold, 'a' if SAFE else 'b', 1)))"),
    "signal to a parent": (
        "race f",
        "children = run(context, (announce, 'a')); learn('a' if SAFE else 'b'); finish(children)",
    ),
    "signal to a child": (
        "race f",
        "children = run(context, (learn, 'a')); announce('a' if SAFE else 'b'); finish(children)",
    ),
    "executor": (
        "race f",
        """
        with ProcessPoolExecutor(2, mp_context=context) as pool:
            first = pool.submit(after, 0, write); SAFE and first.result()
            pool.submit(after, 1, read).result(); list(pool.map(private, range(6)))
        """,
    ),
}

FORKED = {
    "queue": (
        "race f",
        "q = context.Queue(); children = run(context, (tell, q, 'put', 1)); SAFE and q.get(); read(); SAFE or q.get(); finish(children)",
    ),
    "task_done": (
        "race f",
        "q = context.JoinableQueue(); children = run(context, (consume, q)); write(); q.put(1); SAFE and q.join(); read(); finish(children)",
    ),
    "manager's lock": (
        "lost-update f",
        """
        with context.Manager() as manager:
            a, b = manager.Lock(), manager.Lock(); finish(run(context, (edit, a), (edit, a if SAFE else b)))
        """,
    ),
    "lockf": ("lost-update f", "finish(run(context, [record_locked], [record_locked] if SAFE else [write]))"),
    "pool": (
        "race f",
        """
        with context.Pool(2) as pool:
            pool.map(write, "abcdefgh", 1); [read(name) for name in "abcdefgh"]
            first = pool.apply_async(after, (0, write)); SAFE and first.get()
            pool.apply(after, (1, read)); first.get()
            for name, _ in zip("pq", pool.imap(read, (write(name) or name for name in "pq"))): write(name)
        """,
    ),
    "a lone worker": (
        "race f",
        """
        with ProcessPoolExecutor(1 if SAFE else 2, mp_context=context) as pool: pool.submit(write); pool.submit(read)
        """,
    ),
    "os.fork": (
        "race f",
        """
        if not (child := os.fork()): write(); os._exit(0)
        SAFE and os.waitpid(child, 0); read(); SAFE or os.wait()
        """,
    ),
    "a replaced environment": (
        "race f",
        """
        child = subprocess.Popen([sys.executable, "-c", "import app; app.write()"], env={})
        SAFE and child.wait(); read(); child.wait()
        """,
    ),
    "pipes": (
        "lost-update f",
        """
        worker = "import app, sys\\nfor line in sys.stdin: app.write(); print(flush=True)"
        child = subprocess.Popen([sys.executable, "-c", worker], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        for _ in "12":
            write(); child.stdin.write(b"\\n"); SAFE and child.stdout.readline(); read(); SAFE or child.stdout.readline()
        child.terminate(); child.wait()
        """,
    ),
    "a server": (
        "race f",
        """
        import urllib.request
        Path("serve.py").write_text('''
        import app, http.server
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self): app.write(); self.send_response(204); self.end_headers()
        server = http.server.HTTPServer(("127.0.0.1", 0), Handler); print(server.server_port, flush=True); server.serve_forever()
        '''.replace("\\n    ", "\\n"))
        child = subprocess.Popen([sys.executable, "serve.py"], stdout=subprocess.PIPE)
        url = f"http://127.0.0.1:{int(child.stdout.readline())}"
        write(); urllib.request.urlopen(url); read()
        other = threading.Thread(target=after, args=(0, lambda: urllib.request.urlopen(url))); other.start()
        SAFE and other.join(); after(1, lambda: urllib.request.urlopen(url)); other.join(); child.kill(); child.wait()
        """,
    ),
    "a lock held while waiting": (
        "race f",
        """
        lock = threading.Lock()
        def step():
            with lock: child = subprocess.Popen([sys.executable, "-c", "import app; app.write()"]); SAFE and child.wait()
            child.wait()
        other = threading.Thread(target=after, args=(0, step)); other.start(); after(1, step); other.join()
        """,
    ),
}


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@twins(EVERY_METHOD)
def test_every_start_method(workspace, source, arguments, expected, method):
    assert judge(workspace, source, *arguments, method=method) == expected


@twins(FORKED)
def test_order_crosses_the_boundary(workspace, source, arguments, expected):
    assert judge(workspace, source, *arguments) == expected


def test_every_way_of_hearing_from_a_child_creates_order(workspace):
    source = """
        from multiprocessing.connection import wait
        manager, (near, far) = context.Manager(), context.Pipe()
        for channel, say, hear in [
            (context.SimpleQueue(), ("put", 1), "get"), (manager.Queue(), ("put", 1), "get"), (far, ("send", 1), "recv"),
            (context.Event(), ("set",), "wait"), (context.Semaphore(0), ("release",), "acquire"), (context.Barrier(2), ("wait",), "wait"),
        ]:
            children = run(context, (tell, channel, *say))
            getattr(near if channel is far else channel, hear)(); read(); finish(children)
        manager.shutdown()
        children = run(context, [write]); wait([children[0].sentinel]); read(); finish(children)
        run(context, [write])
        while mp.active_children(): time.sleep(0.002)
        read()
    """
    assert judge(workspace, source) == []


def test_a_child_works_and_spends_for_the_branch_that_started_it(workspace):
    workspace.write("child.py", "import agentsan; agentsan.spend(input_tokens=5); open('g', 'w')")
    result = workspace.run("""
        import agentsan, subprocess
        with agentsan.branch("lane", writes=["f"]): subprocess.run([sys.executable, "child.py"])
    """)
    assert (result.summary, result.run["usage"]["input_tokens"]) == (["undeclared-access g"], 5)
    assert ("lane", "child.py") in {(one["branch"], one["file"]) for one in result.findings[0]["evidence"]}


def test_a_child_killed_from_outside_leaves_the_verdict_open(workspace):
    result = workspace.run("""
        import subprocess
        subprocess.run([sys.executable, "-c", "import ctypes, os; open('g', 'w'); ctypes.CDLL(None).kill(os.getpid(), 9)"])
    """)
    assert (result.report["verdict"], result.status) == ("incomplete", 67)


def test_shared_memory_needs_no_declaration(workspace):
    assert judge(workspace, "import agentsan\nwith agentsan.branch(writes='g'): context.Value('i', 0)") == []


@pytest.mark.parametrize("ending", ["sys.exit()", "os._exit(0)"])
@pytest.mark.parametrize("start", ["job()", "finish(run(context, [job]))"])
@pytest.mark.parametrize(("wait", "expected"), [("task", []), ("asyncio.sleep(0.01)", ["orphan-branch g"])])
def test_a_main_task_that_exits_the_process_is_no_orphan(workspace, start, ending, wait, expected):
    source = f"""
        import asyncio
        async def save(): write("g")
        async def main(): task = asyncio.create_task(save()); await {wait}; write(); {ending}
        def job(): asyncio.run(main())
        {start}
    """
    assert judge(workspace, source) == expected
