"""Under `agentsan run` a program does exactly what it does without."""

import os
import re
import sys

import pytest

PROGRAMS = {
    "identity": """
        import os, sys, threading
        print(sys.argv, sys.orig_argv[1:], sys.path, __name__, __file__, __spec__, sorted(globals()))
        print(sorted(os.environ.items()), threading.enumerate(), sorted(os.listdir()), sys.stdin.read())
    """,
    "seeded_random": """
        import random, time
        random.seed(1); open("f", "w").close(); time.sleep(0.3); print(random.random())
    """,
    "traceback_of_open": "open('missing')",
    "traceback_through_tasks": """
        import asyncio
        async def fail():
            async with asyncio.Lock(): await asyncio.to_thread(int, "x")
        async def main(): await asyncio.gather(fail())
        asyncio.run(main())
    """,
    "traceback_in_a_callback": """
        import asyncio
        def fail(): raise ValueError
        async def main(): asyncio.get_running_loop().call_soon(fail); await asyncio.sleep(0.01)
        asyncio.run(main())
    """,
    "traceback_in_a_thread": """
        import queue, threading
        threading.Thread(target=queue.Queue().get_nowait).start()
    """,
    "traceback_of_a_lock": "import threading; threading.Lock().release()",
    "traceback_of_a_condition": "import threading; threading.Condition().notify()",
    "traceback_of_an_events_condition": "import threading; threading.Event()._cond.wait()",
    "sockets_that_wake_a_loop": """
        import asyncio, signal, socket
        async def main():
            loop, woken = asyncio.get_running_loop(), asyncio.Event()
            print(type(loop._csock), isinstance(loop._ssock, socket.socket), repr(loop._ssock).split()[0])
            loop.add_signal_handler(signal.SIGUSR1, woken.set)
            await asyncio.to_thread(signal.raise_signal, signal.SIGUSR1); print(await woken.wait())
        asyncio.run(main())
    """,
    "traceback_of_a_full_device": """
        import os
        with open("f", "w") as file: os.close(file.fileno()); file.write("x")
    """,
    "signatures": """
        import copy, inspect, os, pickle, asyncio, threading, shutil
        from concurrent.futures import ThreadPoolExecutor
        print(ThreadPoolExecutor().submit(dict, fn=1, self=2).result(), inspect.signature(ThreadPoolExecutor.submit))
        print(open, inspect.isbuiltin(open), inspect.signature(open), pickle.loads(pickle.dumps(open)) is open)
        print(os.open in os.supports_dir_fd, os.execve in os.supports_fd, shutil.rmtree.avoids_symlink_attacks)
        print(inspect.iscoroutinefunction(asyncio.Lock.acquire), vars(copy.deepcopy(asyncio.Event())))
        class Holder: opener, lock = open, threading.Lock
        Holder().opener(__file__).close(); print(Holder().lock().locked())
    """,
    "locks": """
        import _thread, copy, threading
        print(isinstance(threading.Lock(), _thread.LockType), isinstance(threading.RLock(), type(threading.RLock())))
        print(isinstance(threading.Lock(), type(threading.Lock())), hasattr(threading.Lock(), "_is_owned"))
        try: copy.deepcopy(threading.Lock())
        except TypeError as error: print(error)
    """,
    "the_type_of_a_lock": """
        import _thread, abc, copy, copyreg, pickle, queue, threading
        plain, reentrant = type(threading.Lock()), type(threading.RLock())
        locks = threading.Lock(), threading.RLock(), queue.Queue().mutex
        for kind in plain, reentrant:
            print(kind, kind.__module__, kind.__name__, [isinstance(lock, kind) for lock in locks])
            print(kind == _thread.LockType, kind != _thread.RLock, issubclass(reentrant, kind), kind == threading.Lock)
            try: print(kind().acquire())
            except TypeError as error: print(error)
            try:
                class Own(kind, abc.ABC):
                    def __init__(self, state): super().__init__(); self._state = state
                with (own := Own(1)): print(own._state, own.__class__, isinstance(own, kind), type(Own))
            except TypeError as error: print(error)
        copyreg.pickle(_thread.LockType, lambda lock: (threading.Lock, ()))
        print(copy.deepcopy(locks[0]).locked(), pickle.loads(pickle.dumps(locks[0])).locked())
        print(pickle.loads(pickle.dumps(threading.RLock)) is threading.RLock)
    """,
    "lifetimes": """
        import asyncio, gc, queue, weakref
        from concurrent.futures import ThreadPoolExecutor
        gc.disable()
        class Thing: pass
        def gone(use):
            thing = Thing(); seen = weakref.ref(thing); use(thing); del thing; return seen() is None
        def pooled(thing):
            with ThreadPoolExecutor(1) as pool: pool.submit(id, thing)
        def queued(thing): jobs = queue.Queue(); jobs.put(thing); jobs.get()
        print(gone(pooled), gone(queued), gone(lambda thing: asyncio.run(asyncio.sleep(0, thing)) and None))
        open("f", "w").write("flushed by its last reference"); print(open("f").read())
    """,
    "file_in_a_cycle_is_flushed": """
        import gc
        def leak():
            cycle = [open("f", "w")]; cycle.append(cycle); cycle[0].write("x")
        leak(); gc.collect(); print(open("f").read())
    """,
    "finalisers_at_exit": """
        import threading
        class Late:
            def __init__(self): self.lock, self.file = threading.Lock(), open("f", "w")
            def __del__(self):
                with self.lock: self.file.write("x"); self.file.close(); print("closed")
        late = Late()
    """,
    "fork": """
        import os, time
        open("f", "w").close(); time.sleep(0.05)
        if os.fork() == 0: open("f", "w").close(); raise SystemExit(3)
        print(os.wait()[1])
    """,
    "spawned_pool": """
        import multiprocessing
        def double(n): return 2 * n
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool: print(pool.map(double, [1, 2]))
    """,
    "descriptors": """
        import os, time
        os.closerange(3, 100); mine = os.open("f", os.O_RDWR | os.O_CREAT | os.O_TRUNC); time.sleep(0.3)
        print(mine, os.read(mine, 100))
    """,
    "interrupts_never_leave_a_lock_held": """
        import signal, threading
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        lock = threading.Lock()
        for _ in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001)
                while True:
                    with lock: pass
            except KeyboardInterrupt: assert not lock.locked()
        print("never")
    """,
    "a_signal_handlers_exception_is_not_swallowed": """
        import os, signal
        def late(*_): raise TimeoutError
        signal.signal(signal.SIGALRM, late)
        for _ in range(50):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.002)
                for _ in range(20_000): os.close(os.open(__file__, os.O_RDONLY))
                print("swallowed")
            except TimeoutError: pass
        print("done")
    """,
    "namespaces_that_make_up_names": """
        import collections, threading
        class Tools(dict):
            def __missing__(self, name): print("looked up", name); raise NameError(name)
        for names in (collections.defaultdict(int), Tools()):
            names.update(open=open, Lock=threading.Lock)
            eval("open('f', 'w').close(), Lock()", names); print(sorted(names))
    """,
    "subclasses_and_pickles": """
        import abc, asyncio, os, pickle, queue
        print([pickle.loads(pickle.dumps(kind)) is kind for kind in (asyncio.Task, asyncio.Future, queue.SimpleQueue)])
        class Mine(queue.SimpleQueue, abc.ABC): pass
        print(pickle.loads(pickle.dumps(os.getcwd))() == os.getcwd(), isinstance(queue.SimpleQueue(), Mine))
    """,
    "the_standard_librarys_conditions": """
        import pickle, queue, threading
        from concurrent.futures import Future
        from unittest import mock
        thread = threading.Thread(); thread.start(); thread.join()
        for thing in (threading.Event(), threading.Semaphore(), Future(), thread):
            try: pickle.dumps(thing)
            except TypeError as error: print(error)
        print(type(queue.Queue().not_empty) is threading.Condition)
        with mock.patch.object(threading.Condition, "wait", return_value=True): print(threading.Event().wait(0))
    """,
    "a_done_callback_added_by_no_python": """
        import _thread, queue
        from concurrent.futures import Future
        future, news = Future(), queue.Queue(); future.set_result(1)
        _thread.start_new_thread(future.add_done_callback, (news.put,)); print(news.get().result())
    """,
    "finders_that_ask_the_others": """
        import copy, importlib.util, sys
        class Asking:
            def find_spec(self, *how):
                return next(filter(None, (one.find_spec(*how) for one in sys.meta_path if one is not self)), None)
        class Wrapped:
            def __init__(self, finder): self.find_spec = finder.find_spec
        print(type(copy.deepcopy(importlib.util.find_spec("sqlite3")).loader))
        sys.meta_path.insert(1, Asking()); import sqlite3
        sys.meta_path[:] = [Wrapped(one) for one in sys.meta_path if type(one) is not Asking]; import socketserver
    """,
    "what_makes_locks": """
        import inspect, pickle, threading, typing
        from unittest import mock
        for make in threading.Lock, threading.RLock:
            print(inspect.isclass(make), inspect.isbuiltin(make), pickle.loads(pickle.dumps(make)) is make)
            fake = mock.create_autospec(make)(); fake.acquire(), fake.locked(), fake.release()
            print(typing.get_type_hints(make))
        threading._CRLock = None; print(type(threading.RLock()))  # As gevent does.
    """,
    "tracebacks_of_locks": """
        import copy, threading, traceback
        lock = threading.Lock()
        for mistake in lambda: threading.Lock(1), lambda: type(lock)(1), lambda: copy.copy(lock):
            try: mistake()
            except TypeError: traceback.print_exc()
    """,
    "a_stream_on_a_mock_transport": """
        import asyncio
        from unittest import mock
        async def main():
            asyncio.StreamReader().set_transport(transport := mock.Mock())
            asyncio.StreamReader().set_transport(object())
            print(transport.mock_calls)
        asyncio.run(main())
    """,
    "mocks_of_the_file_system": """
        import agentsan, os, pathlib, socket, sqlite3, subprocess, time
        from contextlib import ExitStack
        from unittest import mock
        save = agentsan.tool(writes="{path}")(lambda path: None)
        pathlib.Path("late.py").write_text("def f(): pass")
        names = "stat lstat fstat access readlink getcwd path.isfile path.isdir path.exists path.abspath path.realpath"
        with ExitStack() as stack:
            mocks = [stack.enter_context(mock.patch(f"os.{name}")) for name in names.split()]
            mocks.append(stack.enter_context(mock.patch("builtins.open")))
            import late
            save("notes/a.md"); subprocess.run(["true"]); sqlite3.connect("db").close(); pathlib.Path("late.py").read_text()
            for end in socket.socketpair(): end.close()
            os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", ":"], {}), 0)
        print([one.call_count for one in mocks])
    """,
    "mocks_of_json_and_hashes": """
        import agentsan, httpx
        from unittest import mock
        client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200)))
        send = agentsan.tool(lambda text: client.post("http://service.test/", json={"text": text}))
        with mock.patch("json.loads") as one, mock.patch("json.dumps") as two, mock.patch("hashlib.sha256") as three:
            send("hello")
        print(one.mock_calls, two.mock_calls, three.mock_calls)
    """,
    "a_mock_of_a_keyed_hash": """
        import sqlite3
        from unittest import mock
        db = sqlite3.connect(":memory:"); db.execute("CREATE TABLE t (a)")
        with mock.patch("hashlib.blake2s") as one: db.execute("INSERT INTO t VALUES (?)", ("text",))
        print(one.mock_calls)
    """,
    "mocks_while_a_library_is_imported": """
        from unittest import mock
        with mock.patch("json.loads") as one, mock.patch("json.dumps") as two, mock.patch("hashlib.sha256") as three:
            import agentsan, httpx
            send = agentsan.tool(lambda text: client.post("http://service.test/", content=text))
        before = one.call_count, two.call_count, three.call_count
        client = httpx.Client(transport=httpx.MockTransport(lambda request: httpx.Response(200)))
        send(b'{"text": "hello"}')
        print(before == (one.call_count, two.call_count, three.call_count))
    """,
    "a_threads_target_is_only_called": """
        import threading
        from unittest import mock
        thread = threading.Thread(target=(work := mock.MagicMock())); thread.start(); thread.join()
        print(work.mock_calls)
    """,
    "a_lazy_module_stays_lazy": """
        import importlib.util, sys
        class Lazy:
            def find_spec(self, name, *how):
                return importlib.util.spec_from_loader(name, importlib.util.LazyLoader(self)) if name == "idle" else None
            def create_module(self, spec): pass
            def exec_module(self, module): print("loaded")
        sys.meta_path.append(Lazy()); module = importlib.import_module("idle"); print("imported"); module.__name__
    """,
    "no_heavy_imports": "import sys; print({'msgspec', 'pandas', 'streamlit', 'sqlalchemy'} & set(sys.modules))",
    "exit_message": "raise SystemExit('stopped')",
    "hard_exit": "import os; os._exit(7)",
    "syntax_error": "def (",
}
if sys.version_info[:2] == (3, 14):  # There, an interrupt can leave a plain program's lock held.
    del PROGRAMS["interrupts_never_leave_a_lock_held"]


def compare(workspace, *command, **options):
    plain = workspace.execute(sys.executable, *command, input="typed", **options)
    recorded = workspace.agentsan("run", "--output", os.devnull, *command, input="typed", **options)

    def outcome(done):
        return done.returncode, re.sub(r"\d{8,}", "N", done.stdout), done.stderr

    assert outcome(recorded) == outcome(plain)
    return plain


@pytest.mark.parametrize("name", PROGRAMS)
def test_same_behaviour(workspace, name):
    workspace.write("app.py", PROGRAMS[name])
    plain = compare(workspace, "app.py", "--format", "--", "-m")
    assert plain.stdout or plain.returncode or plain.stderr


def test_dill_copies_a_condition(workspace):
    like_dill = """
        import _thread, pickle, types
        class Pickler(pickle._Pickler):
            dispatch = pickle._Pickler.dispatch | {
                _thread.RLock: lambda self, lock: self.save_reduce(_thread.RLock, (), obj=lock),
                types.MethodType: lambda self, one: self.save_reduce(types.MethodType, (one.__func__, one.__self__)),
            }
    """
    source = """
        import io, pickle, threading
        from dill._dill import Pickler
        Pickler(file := io.BytesIO()).dump((threading.Condition(), type(threading.RLock())))
        condition, kind = pickle.loads(file.getvalue()); print(condition.acquire(), kind)
    """
    workspace.write("dill/_dill.py", like_dill)
    workspace.write("app.py", source)
    assert compare(workspace, "app.py").stdout.startswith("True")


def test_dill_finds_no_globals_of_ours(workspace):
    like_dill = """
        def globalvars(func):
            names = set(func.__code__.co_names) if hasattr(func, "__code__") else set()
            for cell in getattr(func, "__closure__", None) or (): names |= globalvars(cell.cell_contents)
            return names
    """
    source = """
        import threading, dill.detect
        def closing_over(make, start): return lambda: (make, start)  # As a dataclass's `__init__` has its factories.
        print(sorted(dill.detect.globalvars(closing_over(threading.RLock, threading.Thread.start))))
    """
    workspace.write("dill/detect.py", like_dill)
    workspace.write("app.py", source)
    assert "_CRLock" in compare(workspace, "app.py").stdout


def test_a_module(workspace):
    workspace.write("tool/__main__.py", "import sys; print(sys.argv, sys.path[0], __spec__.name)")
    assert "--name" in compare(workspace, "-m", "tool", "--name", "x", "--", "y").stdout


def test_the_programs_own_modules_win(workspace):
    for name in ("random", "logging", "analysis"):
        workspace.write(f"{name}.py", "MINE = True")
    workspace.write("own/app.py", "import random, logging, analysis; print(random.MINE, logging.MINE, analysis.MINE)")
    for name in ("random", "logging", "analysis"):
        (workspace.path / f"{name}.py").rename(workspace.path / "own" / f"{name}.py")
    assert compare(workspace, "own/app.py").stdout == "True True True\n"


def test_the_programs_own_sitecustomize_runs(workspace):
    workspace.write("extra/sitecustomize.py", "MINE = True")
    workspace.write("app.py", "import os, sitecustomize; print(sitecustomize.MINE, os.environ['PYTHONPATH'])")
    workspace.environment["PYTHONPATH"] = "extra"
    assert compare(workspace, "app.py").stdout == "True extra\n"


@pytest.mark.parametrize(("asked", "count"), [("", 4), ("1", 5)])
def test_warnings_from_open_name_the_programs_own_lines(workspace, asked, count):
    source = """
        import os, subprocess, warnings
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, kind, file, line, *_: print(kind.__name__, os.path.basename(file), line)
        open("f", "wb", buffering=1).close()
        subprocess.Popen(["true"], bufsize=1, stdout=subprocess.PIPE).communicate()
        open("g", "w").close()
        open("f", "wb", type("One", (int,), {})(1)).close()
        open("f", "rb", opener=lambda *how: warnings.warn("old", stacklevel=2) or os.open(*how)).close()
    """
    workspace.write("app.py", source)
    workspace.environment |= {"PYTHONWARNDEFAULTENCODING": asked}
    plain = workspace.execute(sys.executable, "app.py").stdout
    assert workspace.report("run", "app.py").stdout == plain and len(plain.splitlines()) == count
