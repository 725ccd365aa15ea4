"""What Python 3.14 and later have added or changed. A row is left out of its table where Python is too old for it."""

import sys
import textwrap

import pytest
from batches import Batch
from batches import summary as findings_of
from programs import PRELUDE

from agentsan.instrument import digests


def rows(*tables):
    return {name: row for since, table in tables if sys.version_info >= since for name, row in table.items()}


FIXES = rows(
    (
        (3, 11),
        {
            "callbacks-from-a-thread": (
                "race f",
                """
                async def main():
                    loop = asyncio.get_running_loop()
                    def ask(*calls):
                        for call in calls: loop.call_soon_threadsafe(call)
                    jobs = [(write, read)] if SAFE else [(write,), (read,)]
                    await asyncio.gather(*(asyncio.to_thread(ask, *calls) for calls in jobs))
                asyncio.run(main())
                """,
            ),
            "clearing-the-environment": (
                "race env:ANY",
                """
                before = dict(os.environ)
                os.environ["OTHER" if SAFE else "ANY"] = "1"
                look = lambda: os.environ.get("ANY")
                (look(), os.environ.clear()) if SAFE else together(look, os.environ.clear)
                os.environ.update(before)
                """,
            ),
            "all-tasks": (
                "race f",
                """
                async def work(): write(); next_turn()
                async def main():
                    task = asyncio.create_task(work())
                    await (task if SAFE else aturn())
                    asyncio.all_tasks(), read()
                    await task
                asyncio.run(main())
                """,
            ),
        },
    ),
    (
        (3, 14),
        {
            "path-copy": ("race g", 'together(lambda: Path("f").copy("g"), lambda: write("h" if SAFE else "g"))'),
            "path-move": ("race g", 'together(lambda: Path("f").move("g"), lambda: write("h" if SAFE else "g"))'),
            "eager-start": (
                "race f",
                """
                async def work():
                    if not SAFE: await asyncio.sleep(0)
                    write()
                async def main():
                    task = asyncio.create_task(work(), eager_start=True)
                    if SAFE: await task
                    read()
                    await task
                asyncio.run(main())
                """,
            ),
        },
    ),
    (
        (3, 15),
        {
            "serialized-iterator": (
                "lost-update f",
                """
                def steps():
                    while True: yield Path("f").write_text(read() + "x")
                one = threading.serialize_iterator(steps())
                other = one if SAFE else threading.serialize_iterator(steps())
                together(lambda: next(one), lambda: next(other))
                """,
            ),
        },
    ),
)
CLEAN = rows(
    (
        (3, 11),
        {
            "text-signature": """
                exec("def save(*names): pass", module := {"__name__": "os"})
                module["save"].__text_signature__ = "(name=curdir)"  # A global of that module.
                agentsan.tool(writes="file:{name}")(module["save"])()
                """,
        },
    ),
    (
        (3, 14),
        {
            "deferred-annotations": """
                looked = []
                class Tools:
                    @agentsan.tool(writes="file:{name}")
                    def save(self, name: Later, *, how: looked.append(1) = "w") -> Later: write(name)
                Tools().save("g")
                agentsan.tool(writes="file:{name}")(Tools().save)("g")
                assert not looked
                """,
            "buffered-map": """
                with futures.ThreadPoolExecutor(2) as pool:
                    for name, _ in zip("abc", pool.map(write, "abc", buffersize=1)): read(name)
                """,
        },
    ),
    (
        (3, 15),
        {
            "cancelled-group": """
                async def work():
                    try: await forever()
                    finally: write()
                async def main():
                    async with asyncio.TaskGroup() as group:
                        group.create_task(work())
                        await asyncio.sleep(0)
                        group.cancel()
                    await asyncio.sleep(0)
                    write()
                asyncio.run(main())
                """,
        },
    ),
)
BATCH = Batch(FIXES, CLEAN)
reports = BATCH.fixture("command")


@pytest.mark.parametrize("name", BATCH.sources)
def test_small_programs(reports, name):
    BATCH.check(reports, name)


_SERVER = """
    import multiprocessing
    context = multiprocessing.get_context("forkserver")
    def start(target=int):
        child = context.Process(target=target); child.start(); child.join()
"""
_POOL = """
    import multiprocessing
    os.environ.get("ANY")
    if __name__ == "__main__":
        write()
        with futures.ProcessPoolExecutor(2, multiprocessing.get_context(sys.argv[1])) as pool:
            together(lambda: (write(), pool.submit(int).result(), next_turn()), lambda: (turn(), pool.submit(read)))
"""
_OTHER_INTERPRETER = "code that ran in another interpreter: what it touched is not recorded"

#: The words after `python`, what is found, what is lost, and the program, which must print what it does unrecorded.
PROGRAMS = rows(
    (
        (3, 11),
        {
            "fork-server-orders-no-callers": (
                "app.py any arguments",
                ["race f", "race g"],
                [],
                _SERVER
                + """
    def second(): turn(); start(read); write("g")
    if __name__ == "__main__":
        write()
        together(lambda: (write(), write("g"), start(), next_turn()), second)
                """,
            ),
            **{
                f"top-level-of-a-{name}": (
                    words,
                    [],
                    [],
                    _SERVER + '    write()\n    if __name__ == "__main__": start(read); write(); start(read)',
                )
                for name, words in (("script", "app.py"), ("module", "-m app"))
            },
            **{
                f"preload-that-{name}": (
                    "app.py",
                    found,
                    [],
                    _SERVER
                    + f"""
    def second(): turn(); start(read)
    if __name__ == "__main__":
        Path("early.py").write_text({early!r}); write(); context.set_forkserver_preload(["early"])
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        together(lambda: ({first}, start(), next_turn()), second)
                    """,
                )
                for name, early, first, found in (
                    ("writes", "open('f', 'w').close()", "read()", []),
                    ("runs-a-command", "import os; os.system('echo > f')", "read()", []),
                    ("touches-nothing", "", "write()", ["race f"]),
                )
            },
            "jobs-follow-what-their-worker-began-with": (
                "app.py",
                [],
                [],
                """
                import multiprocessing, subprocess
                def copy(): subprocess.run(["cp", "f", f"copy{os.getpid()}"])
                def read_copy(): read(f"copy{os.getpid()}")
                write(); context = multiprocessing.get_context("fork")
                with futures.ProcessPoolExecutor(2, context, copy) as pool: pool.submit(read_copy).result()
                with futures.ProcessPoolExecutor(2, context, (ready := context.Event()).wait) as pool:
                    job = pool.submit(read); write(); ready.set(); job.result()
                """,
            ),
            **{
                f"{way}-worker-orders-no-jobs": (f"app.py {way}", ["race f"], [], _POOL)
                for way in ("spawn", "forkserver")
            },
        },
    ),
    (
        (3, 14),
        {
            "interpreters": (
                "app.py",
                [],
                [_OTHER_INTERPRETER],
                """
                from concurrent import interpreters
                print("top level", flush=True)
                def script(): items = [1]; items[0] += 1; print(items[0], flush=True)
                def pair(): return lambda items: items[0], lambda items: items[1]
                if __name__ == "__main__":
                    other = interpreters.create()
                    other.exec(script)
                    print([other.call(one, (1, 2)) for one in pair()])
                    other.close()
                    with futures.InterpreterPoolExecutor(1) as pool: print(pool.submit(pair()[1], (1, 2)).result())
                """,
            ),
            "readinto": (
                "app.py",
                [],
                [],
                """
                import subprocess
                code = "open('f', 'w').close(); print(flush=True); input()"
                child = subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1)
                os.readinto(child.stdout.fileno(), bytearray(1)), read(), child.communicate(b"\\n")
                """,
            ),
            "context-aware-warnings": (
                "-B -X context_aware_warnings=1 app.py",
                [],
                [],
                """
                import warnings
                Path("odd.py").write_text("def f(x): return x.y is 1")
                with warnings.catch_warnings(record=True, action="always") as caught: import odd
                print(len(caught))
                """,
            ),
            "inherited-context": (
                "-X thread_inherit_context=1 app.py",
                ["race f"],
                [],
                """
                import agentsan
                with agentsan.run() as run, futures.ThreadPoolExecutor(1) as pool:
                    with agentsan.branch("first"): pool.submit(int).result()
                    with agentsan.branch("second"): pool.submit(write)
                    write()
                assert "second" in run.report.findings[0].message
                """,
            ),
            "template-strings": (
                "app.py",
                ["lost-update memory:count"],
                [],
                """
                count = 0
                def step(key: Undefined = None):
                    global count
                    text = t"{count!r:>{count}} {[count][0]=}"
                    count = text.values[0] + 1
                    return text.strings, [one.expression for one in text.interpolations]
                print(step())
                together(step, step)
                """,
            ),
        },
    ),
    (
        (3, 15),
        {
            "lazy-imports": (
                "-X lazy_imports=all app.py",
                ["lost-update 0"],
                [],
                """
                lazy from queue import SimpleQueue
                TABLE = frozendict(a=[0])
                def step():
                    TABLE["a"][0] += 1
                    return [*one for one in TABLE.values()], {**one for one in [TABLE]}
                print(step())
                inbox = SimpleQueue()
                together(lambda: (write(), inbox.put(1), step()), lambda: (inbox.get(), read(), step()))
                """,
            ),
        },
    ),
)


@pytest.mark.parametrize(("words", "found", "lost", "source"), PROGRAMS.values(), ids=PROGRAMS)
def test_whole_programs(workspace, words, found, lost, source):
    workspace.write("app.py", PRELUDE.removesuffix("write()\n") + textwrap.dedent(source))
    command = sys.executable, *words.split()
    result = workspace.report("run", "--", *command)
    assert result.report["exit_status"] == 0, result.stderr
    runs = result.report["runs"]
    assert [one for run in runs for one in findings_of(run)] == found
    assert [one for run in runs for one in run["losses"]] == lost
    if "print" in source:
        assert result.stdout == workspace.execute(*command).stdout


def test_any_python_can_read_a_globs_pattern(workspace):
    assert workspace.judge('list(Path().glob("*.md"))') == []
    recorded = "".join(path.read_text() for path in workspace.store.rglob("*.otlp.jsonl"))
    assert "\\Z" in recorded and "\\z" not in recorded


@pytest.mark.parametrize("kind", [dict, digests.FROZEN_DICT])
def test_a_mapping_is_digested_by_its_items(kind):
    assert digests.of(kind(a=1, b=2)) == digests.of({"b": 2, "a": 1}) != digests.of(kind(a=1, b=3))


def test_a_python_newer_than_we_know_is_a_blind_spot(workspace):
    source = """
        import sys, agentsan
        from agentsan.instrument import pythons
        for pythons.NEWEST in sys.version_info[:2], (3, 10):
            with agentsan.run() as run: pass
            print(run.report.verdict, *run.report.blind_spots)
    """
    printed = workspace.execute(sys.executable, workspace.write("app.py", source)).stdout
    assert printed == "clean\nclean whatever is new in this Python: agentsan knows them up to 3.10\n"
