"""Work that only the first to come does, and that the others find done."""

import sys

from programs import twins

#: `in_turn` runs each in a thread of its own, one after another by a way that the recorder cannot see.
IN_TURN = """
lock = threading.Lock()
def in_turn(*targets):
    def take(number, target): turn(number); target(); next_turn()
    together(*(lambda pair=pair: take(*pair) for pair in enumerate(targets)))
def in_tasks(*targets):
    async def take(number, target): await aturn(number); await target(); next_turn()
    async def main(): await asyncio.gather(*(take(*pair) for pair in enumerate(targets)))
    asyncio.run(main())
def maybe(lock): return lock if SAFE else threading.Lock()
"""
USE = "\ndef use(): ensure(); read('g')\nin_turn(use, use, use)"
AUSE = "\nasync def use(): await ensure(); read('g')\nin_tasks(use, use, use)"

CASES = {
    "a-global": """
ready = False
def ensure():
    global ready
    with maybe(lock):
        if not ready:
            ready = True
            write("g")"""
    + USE,
    "an-attribute-and-an-early-return": """
class Index:
    path = None
    def ensure(self):
        with maybe(lock):
            if self.path is not None:
                return self.path
            with open("g", "w") as file: file.write("x")
            self.path = "g"
            return self.path
ensure = Index().ensure"""
    + USE,
    "the-callers-lock": """
done = set()
def fetch(name):
    if name not in done:
        write(name)
        done.add(name)
def ensure():
    with maybe(lock): fetch("g")"""
    + USE,
    "a-cache-that-is-asked-first": """
cache = {}
def ensure(name="g"):
    with maybe(lock):
        found = cache.get(name)
        if found is None:
            try: write(name)
            finally: pass
            found = cache[name] = Path(name)"""
    + USE,
    "a-cached-function-under-a-lock": """
import functools
@functools.lru_cache(maxsize=1)
def make(): write("g")
def ensure():
    with maybe(lock): make()"""
    + USE,
    "a-cached-function-of-another-module-in-tasks": """
Path("shared.py").write_text("import functools, pathlib\\n@functools.cache\\ndef make(): pathlib.Path('g').write_text('x')")
from shared import make
async def afresh(): SAFE or make.cache_clear(); await use()
async def use(): make(); await asyncio.sleep(0); read("g")
in_tasks(use, use, afresh)""",
    "a-file": """
def ensure():
    with maybe(lock):
        if not os.path.exists("g") or "--force" in sys.argv: write("g")"""
    + USE,
    "a-folder-that-a-child-fills": """
import subprocess
def ensure():
    with maybe(lock):
        if not Path("repo").is_dir():
            subprocess.run([sys.executable, "-c", "import os; os.mkdir('repo'); open('g', 'w')"], check=True)"""
    + USE,
    "a-task-that-waits-for-a-thread": """
alock = asyncio.Lock()
async def ensure():
    async with alock if SAFE else asyncio.Lock():
        if not Path("g").exists():
            await asyncio.to_thread(write, "g")"""
    + AUSE,
    "one-step-of-a-loop": """
async def ensure():
    if not Path("g").exists():
        if not SAFE: await asyncio.sleep(0)
        write("g")"""
    + AUSE,
    "a-look-that-is-awaited": """
import anyio
alock = asyncio.Lock()
async def ensure():
    async with alock if SAFE else asyncio.Lock():
        if not await anyio.Path("g").exists(): write("g")"""
    + AUSE,
    "a-first-look-at-a-flag-that-is-set-last": """
state = {"ready": False}
def late():
    if not state["ready"]:
        with lock:
            if not state["ready"]:
                write("g")
                state["ready"] = True
def early():
    if not state["ready"]:
        with lock:
            if not state["ready"]:
                state["ready"] = True
                write("g")
ensure = late if SAFE else early"""
    + USE,
    "a-first-look-at-a-file-that-is-moved-into-place": """
def ensure():
    if Path("g").exists(): return
    with lock:
        if Path("g").exists(): return
        write("part" if SAFE else "g")
        os.replace("part", "g") if SAFE else None"""
    + USE,
    "a-first-look-at-a-file-that-is-written-in-one-step": """
alock = asyncio.Lock()
async def ensure():
    if not Path("g").exists():
        async with alock:
            if not Path("g").exists():
                await asyncio.sleep(0)
                write("g") if SAFE else await asyncio.to_thread(write, "g")"""
    + AUSE,
    "one-that-never-asks": """
def ensure():
    with lock:
        if not Path("g").exists(): write("g")
def use(): ensure(); read("g")
in_turn(use, use, use if SAFE else lambda: read("g"))""",
    "one-that-asks-too-late": """
def ensure():
    with lock:
        if not Path("g").exists(): write("g")
def use(): ensure() if SAFE else None; read("g"); ensure()
in_turn(ensure, use)""",
    "one-that-asks-for-another-key": """
cache = {"h": 1}
def ensure(name):
    with lock:
        if name not in cache:
            write(name)
            cache[name] = 1
in_turn(lambda: ensure("g"), lambda: (ensure("g" if SAFE else "h"), read("g")))""",
    "one-that-asks-another-object": """
class Index:
    ready = False
    def ensure(self, name):
        with lock:
            if not self.ready:
                write(name)
                self.ready = True
one, other = Index(), Index()
other.ensure("h")
in_turn(lambda: one.ensure("g"), lambda: ((one if SAFE else other).ensure("g"), read("g")))""",
    "one-that-would-not-have-done-it": """
def ensure(is_writer):
    with lock:
        if not Path("g").exists() and is_writer: write("g")
def either(is_writer):
    with lock:
        if not Path("g").exists(): write("g")
in_turn(lambda: (either if SAFE else ensure)(True), lambda: ((either if SAFE else ensure)(False), read("g")))""",
    "one-that-would-have-been-turned-away": """
def ensure(is_writer):
    with lock:
        if not Path("g").exists():
            print("missing")
            if is_writer: write("g")
def either(is_writer):
    with lock:
        if not Path("g").exists(): write("g")
in_turn(lambda: (either if SAFE else ensure)(True), lambda: ((either if SAFE else ensure)(False), read("g")))""",
    "what-came-before-the-set-up": """
def ensure():
    with lock:
        if not Path("h").exists(): write("h")
write("g")
in_turn(lambda: (write("f" if SAFE else "g"), ensure()), lambda: (ensure(), read("g"), read("h")))""",
    "what-follows-it-under-the-lock": """
def ensure(name):
    with lock:
        if not Path("h").exists(): write("h")
        write(name)
write("g")
in_turn(lambda: ensure("f" if SAFE else "g"), lambda: (ensure("i"), read("g"), read("h")))""",
    "work-that-is-not-waited-for": """
started, ready = [], False
def ensure():
    global ready
    with lock:
        if not ready:
            started.append(thread(write, "g"))
            started[0].join() if SAFE else None
            ready = True
write("g")
in_turn(ensure, lambda: (ensure(), read("g")))
started[0].join()""",
    "those-that-have-passed-still-race": """
def ensure():
    with lock:
        if not Path("g").exists(): write("g")
def use():
    ensure()
    with open("g", "a" if SAFE else "w") as file: file.write("x")
in_turn(ensure, use, use)""",
    "a-refresh": """
class Token:
    value, expired = None, False
    def ensure(self):
        with lock:
            if self.value is None or self.expired:
                write("g")
                self.value = "t"
token = Token()
def use(): token.ensure(); read("g")
in_turn(use, use, lambda: (setattr(token, "expired", not SAFE), token.ensure()))""",
    "a-reset": """
class Token:
    value = None
    def ensure(self):
        with lock:
            if self.value is None:
                write("g")
                self.value = "t"
token = Token()
def use(): token.ensure(); read("g")
in_turn(use, use, lambda: (SAFE or setattr(token, "value", None), token.ensure()))""",
    "a-rebuild-that-happens-to-come-first": """
class Index:
    ready = False
    def ensure(self):
        with lock:
            if not self.ready:
                write("g")
                self.ready = True
index = Index()
index.ensure()
in_turn(lambda: (SAFE or setattr(index, "ready", False), index.ensure()), lambda: (index.ensure(), read("g")))""",
    "agents-that-share-the-holder": """
class Agent:
    fetched = {}
    def ensure(self):
        with maybe(lock):
            if not self.fetched.get("g", False):
                write("g")
                self.fetched["g"] = True
def ensure(): Agent().ensure()"""
    + USE,
    "an-attribute-that-is-absent": """
class Index:
    def ensure(self):
        with maybe(lock):
            if not hasattr(type(self), "built"):
                write("g")
                type(self).built = True
def ensure(): Index().ensure()"""
    + USE,
    "a-closure-for-each-round": """
def round():
    ready = False
    def use():
        nonlocal ready
        with maybe(lock):
            if not ready:
                write("g")
                ready = True
        read("g")
    _turn[0] = 0; in_turn(use, use)
round(); round()""",
    "a-first-look-before-a-lock-of-ones-own": """
ready = False
class Agent:
    def __init__(self): self.lock = threading.Lock()
    def carefully(self):
        global ready
        if not ready:
            with lock:
                if not ready: write("g"); ready = True
    def carelessly(self):
        global ready
        if not ready:
            with self.lock:
                if not ready: write("g"); ready = True
def ensure(): Agent().carefully() if SAFE else Agent().carelessly()"""
    + USE,
    "processes": """
import filelock, multiprocessing
def use():
    with filelock.FileLock("g.lock") if SAFE else lock:
        if not Path("g").exists(): write("g")
    read("g")
children = [multiprocessing.get_context("fork").Process(target=use) for _ in range(3)]
for child in children: child.start(); time.sleep(0.1 * (not SAFE))
for child in children: child.join()""",
}


@twins({name: ("g", source) for name, source in CASES.items()})
def test_twins(workspace, source, arguments, expected):
    assert sorted({one.split()[1] for one in workspace.judge(IN_TURN + source, *arguments)}) == expected


def test_the_finding_names_the_one_that_never_asks(workspace):
    source = CASES["one-that-never-asks"].replace('lambda: read("g")', "careless")
    source = IN_TURN + "def careless(): open('g').close()" + source
    (finding,) = workspace.run(source).findings
    assert [(one["mode"], one["symbol"]) for one in finding["evidence"]] == [("write", "write"), ("read", "careless")]


def test_the_audit_says_why_the_file_is_safe(workspace):
    workspace.run(IN_TURN + CASES["a-file"], "safe")
    (workspace.path / "g").unlink()
    audit = workspace.agentsan("run", "--format", "markdown", "app.py", "safe")
    assert "set up by the first to come" in audit.stderr


def test_the_rewriting_keeps_the_order_of_evaluation_and_of_lines(workspace):
    source = """
        def key():
            global table
            table = {}
            return "k"
        def fill():
            if key() not in table:
                table[key()] = str(1)
            value = table.get("j")
            if value is None:
                value = str(2)
                table["j"] = value
            return value
        def tracer(frame, event, argument):
            if frame.f_code.co_name == "fill": print(event, frame.f_lineno); return tracer
        sys.settrace(tracer); fill()
    """
    recorded = workspace.run(source)
    assert (recorded.stdout, recorded.status) == (workspace.execute(sys.executable, "app.py").stdout, 0)
    assert recorded.stdout.count("line") == 7


def test_the_points_around_a_cached_call_come_to_rest(workspace):
    source = """
        import functools
        @functools.cache
        def get(): return 1
        def loop():
            for _ in range(1100): get()
        loop()
        points = [one for one in loop.__code__.co_consts if getattr(one, "name", "") == "get()"]
        assert [bool(point.resting) for point in points] == [True, True]
    """
    assert workspace.judge(source) == []
