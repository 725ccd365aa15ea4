"""Every way to touch a file, the working directory and the environment; and what is harmless."""

import sys
import textwrap

import pytest
from programs import twins

SETUP = """
import fileinput, glob, gzip, io, logging, logging.handlers, mmap, zipfile
os.makedirs("d/sub"); write("d/a.txt"); write("d/sub/b.txt"); write("g"); os.symlink("f", "link")
folder = os.open("d", os.O_RDONLY)
"""

PAIRS = [
    ("open('f', 'w').close()", "read()", "race f"),
    ("open(b'f', 'wb', buffering=0).close()", "read()", "race f"),
    ("io.FileIO('f', 'w').close()", "read()", "race f"),
    ("os.close(os.open('a.txt', os.O_WRONLY, dir_fd=folder))", "read('d/a.txt')", "race d/a.txt"),
    ("open('a.txt', 'w', opener=lambda p, f: os.open(p, f, dir_fd=folder)).close()", "read('d/a.txt')", "race d/a.txt"),
    ("os.truncate('f', 0)", "read()", "race f"),
    ("os.pwrite(os.open('f', os.O_RDWR | os.O_CREAT), b'x', 0)", "read()", "race f"),
    ("mmap.mmap(os.open('f', os.O_RDWR), 1).write(b'y')", "read()", "race f"),
    ("write('link')", "read('d/../f')", "race f"),
    ("read()", "shutil.copy('g', 'f')", "race f"),
    ("read()", "gzip.open('f', 'wb').close()", "race f"),
    ("read()", "zipfile.ZipFile('f', 'w').close()", "race f"),
    ("read()", "os.replace('g', 'f')", "race f"),
    ("open('f', 'a').close()", "read()", "race f"),
    ("open('f', 'a').close()", "write()", "race f"),
    ("read()", "os.unlink('f')", "destructive-race f"),
    ("read()", "shutil.move('f', 'd')", "destructive-race f"),
    ("read('d/a.txt')", "os.unlink('a.txt', dir_fd=folder)", "destructive-race d/a.txt"),
    ("read('d/sub/b.txt')", "os.rename('d', 'e')", "destructive-race d/sub/b.txt"),
    ("write('d/new')", "shutil.rmtree('d')", "destructive-race d/new"),
    ("shutil.rmtree('d')", "list(Path('d').glob('*')), os.path.exists('d') or os.mkdir('d'), os.listdir('d')",
     "destructive-race d"),
    ("os.listdir('d')", "os.remove('d/a.txt')", "destructive-race d"),
    ("read('link')", "os.remove('link')", "destructive-race link"),
    ("os.listdir('d')", "write('d/new')", "race d"),
    ("glob.glob('d/*.txt')", "write('d/new.txt')", "race d"),
    ("list(Path('d').rglob('*.txt'))", "write('d/sub/new.txt')", "race d/sub"),
    ("os.environ['KEY'] = 'a'", "os.getenv('KEY')", "race env:KEY"),
    ("os.environ.update(KEY='a')", "os.putenv('KEY', 'b')", "race env:KEY"),
    ("read()", "os.chdir('d')", "race process:cwd"),
    ("Path.cwd()", "os.chdir('d')", "race process:cwd"),
    (r"write(os.fsdecode(b'\xff'))", r"write(os.fsdecode(b'\xff'))", r"race \udcff"),
    ("write('é 日本')", "write('é 日本')", "race é 日本"),
    ("read()", "read()", None),
    ("open('f', 'r+').close()", "read()", None),
    ("os.environ.setdefault('A', 'a')", "os.environ.setdefault('A', 'a')", None),
    ("open('f', 'a').close()", "print(file=open('f', 'a'))", None),
    ("os.makedirs('n/m', exist_ok=True)", "os.makedirs('n/m', exist_ok=True)", None),
    ("Path('marker').touch()", "Path('marker').touch()", None),
    ("os.listdir('d')", "write('d/a.txt'), write('d/sub/new')", None),
    ("glob.glob('d/*.txt'), glob.glob('d/**/*.txt', recursive=True)", "write('d/new.json')", None),
    ("list(Path('d').glob('*.txt')), list(Path('d').rglob('*.txt'))", "write('d/new.json')", None),
    ("os.listdir('d')", "tempfile.NamedTemporaryFile(dir='d').close()", None),
    ("write('d/a.txt2')", "shutil.rmtree('d/sub'), os.remove('d/a.txt')", None),
    ("os.remove('f')", "Path('f').unlink(missing_ok=True)", None),
    ("read()", "os.remove('link')", None),
    ("write(os.devnull)", "write(os.devnull)", None),
    ("write(os.path.abspath('/' + tempfile.mkdtemp(dir='/' + HERE) + '/x'))", "os.chdir('d')", None),
    ("os.environ['A'] = 'a'", "os.environ['B'] = 'b'; os.environ.copy()", None),
    ("logging.FileHandler('log', 'w').close()", "logging.handlers.RotatingFileHandler('log', backupCount=1).doRollover()",
     None),
]  # fmt: skip


@pytest.mark.parametrize(("first", "second", "expected"), PAIRS)
def test_two_threads(workspace, first, second, expected):
    source = f"""
        HERE = os.getcwd(); tempfile.gettempdir()
        def first(): {first}; next_turn()
        def second(): turn(); {second}
        together(first, second)
    """
    assert workspace.judge(SETUP + textwrap.dedent(source)) == ([expected] if expected else [])


CASES = {
    "file_kept_open_across_an_await": ("lost-update f", """
        async def edit():
            with open("f", "r+") as file:
                text = file.read()
                if not SAFE: await asyncio.sleep(0)
                file.seek(0); file.write(text + "x")
        async def main(): await asyncio.gather(edit(), edit())
        asyncio.run(main())
    """),
    "announced_before_it_is_flushed": ("race f", """
        ready = threading.Event()
        def produce():
            with open("f", "w") as file: file.write("x"); SAFE and file.flush(); ready.set()
        thread(produce); ready.wait(); read()
    """),
    "one_open_file_shared_for_writing": ("race f", """
        with open("f", "w") as log:
            together(lambda: print(1, file=log, flush=True), lambda: print(2, file=log, flush=True) if SAFE else read())
    """),
    "descriptor_handed_to_a_thread": ("race f", """
        descriptor = os.open("f", os.O_WRONLY)
        def fill():
            with os.fdopen(descriptor, "w") as file: file.write("x")
        (thread(fill).join(), read()) if SAFE else together(fill, read)
    """),
    "truncating_an_appended_file": ("lost-update f", """
        async def edit():
            with open("f", "a+") as file:
                file.seek(0); file.read(); SAFE or await asyncio.sleep(0); file.truncate(0); file.write("x")
        async def main(): await asyncio.gather(edit(), edit())
        asyncio.run(main())
    """),
    "scratch_file": ("clobbered-state f", """
        def work(name): write(name); read(name)
        together(lambda: work("f"), lambda: work("g" if SAFE else "f"))
    """),
    "scratch_file_in_a_loop": ("clobbered-state f", """
        lock = threading.Lock()
        def work():
            for _ in range(3):
                with lock if SAFE else threading.Lock(): write(); read()
        together(work, work)
    """),
    "scratch_file_in_a_job_for_each_round": ("clobbered-state f", """
        lock = threading.Lock()
        def one_round():
            with lock: write(); read()
        def work():
            for _ in range(2): thread(one_round).join()
        together(work, work if SAFE else write)
    """),
    "created_by_a_load_and_saved_later": ("lost-update g", """
        lock = threading.RLock()
        def creator():
            with lock if SAFE else threading.Lock():
                with lock: write("g"); read("g")
                with lock: write("g")
            next_turn()
        def other():
            turn()
            with lock: read("g"); write("g")
        together(creator, other)
    """),
    "saved_and_then_updated_in_a_loop": ("lost-update f", """
        lock = threading.Lock()
        def work():
            with lock if SAFE else threading.Lock():
                write()
                for _ in range(2): read(); write()
        together(work, work)
    """),
    "created_by_the_line_that_updates_it": ("lost-update g", """
        lock = threading.Lock()
        def work():
            for _ in range(3):
                with lock:
                    os.path.exists("g") or write("g")
                    read("g")
                    if SAFE: write("g")
                if not SAFE:
                    with lock: write("g")
        together(work, work)
    """),
    "variable_set_and_read_back": ("clobbered-state env:KEY", """
        lock = asyncio.Lock()
        async def work(value):
            async with lock if SAFE else asyncio.Lock():
                os.environ["KEY"] = value; await asyncio.sleep(0); os.environ["KEY"]
        async def main(): await asyncio.gather(work("a"), work("b"))
        asyncio.run(main())
    """),
    "directory_restored_within_a_step": ("race process:cwd", """
        import contextlib
        async def visit():
            with contextlib.chdir("."): SAFE or await asyncio.sleep(0)
        async def stay(): read()
        async def main(): await asyncio.gather(visit(), stay())
        asyncio.run(main())
    """),
    "only_one_exclusive_creation_wins": ("race claim", """
        def claim():
            try: open("claim", "x" if SAFE else "w").close()
            except FileExistsError: pass
        together(claim, claim)
    """),
    "imports": ("race helper.py", """
        Path("helper.py").write_text(""); Path("other.py").write_text("")
        together(lambda: __import__("helper"), lambda: __import__("other"), lambda: write("g"))
        SAFE or together(lambda: read("helper.py"), lambda: write("helper.py"))
    """),
}  # fmt: skip


@twins(CASES)
def test_twins(workspace, source, arguments, expected):
    assert workspace.judge(source, *arguments) == expected


@pytest.mark.xfail(reason="stat and exists are not reads: polling for a file would be a false alarm")
def test_checking_for_a_file_that_another_thread_makes(workspace):
    assert workspace.judge("together(lambda: os.path.exists('g'), lambda: write('g'))") == ["race g"]


@pytest.mark.xfail(reason="os.write on a bare descriptor is not watched; only the os.open is")
def test_a_descriptor_written_after_it_is_announced(workspace):
    source = """
        descriptor = os.open("f", os.O_WRONLY)
        together(lambda: os.write(descriptor, b"y"), read)
    """
    assert workspace.judge(source) == ["race f"]


@pytest.mark.parametrize(
    "cleanup", ["shutil.rmtree('in')", "[os.remove(f'in/{n}') for n in os.listdir('in')]; os.rmdir('in')"]
)
def test_one_cause_is_one_finding_for_any_number_of_files(workspace, cleanup):
    result = workspace.run(f"""
        os.mkdir("in"); os.mkdir("out")
        for n in range(2000): write(f"in/{{n}}")
        def transfer():
            for name in os.listdir("in"):
                shutil.copyfile(f"in/{{name}}", f"out/{{name}}")
            next_turn()
        def cleanup(): turn(); {cleanup}
        together(transfer, cleanup)
    """)
    (finding,) = result.findings
    assert finding["message"] == "in/ (2,000 files) can be deleted while it is being copied"
    assert (finding["resource"], finding["resource_count"], finding["fix"]) == (
        "file:in", 2000, "make cleanup wait for transfer."
    )  # fmt: skip


def test_two_causes_on_one_file_are_two_findings(workspace):
    source = """
        def a(): Path("f").write_text("")
        def b(): Path("f").write_text("")
        def c(): Path("f").write_text("")
        def d(): Path("f").write_text("")
        together(a, b); together(c, d)
    """
    assert workspace.judge(source) == ["race f", "race f"]


def test_what_cannot_be_seen_is_listed_without_its_arguments(workspace):
    workspace.write("app.py", """
        import agentsan, os, subprocess
        with agentsan.run() as run: subprocess.run(["true", "--token=s3cret"]); os.system("KEY=s3cret true")
        for spot in run.report.blind_spots: print(spot.partition(":")[0])
    """)  # fmt: skip
    assert workspace.execute(sys.executable, "app.py").stdout == "child process `true`\nchild process `sh`\n"
    assert not any(b"s3cret" in path.read_bytes() for path in workspace.store.rglob("*.jsonl"))


WORDED = {
    "what is in todo/ can be moved away while the folder is being listed": (
        "os.mkdir('todo'); write('todo/1')\ntogether(lambda: os.listdir('todo'), lambda: os.rename('todo/1', '1'))"
    ),
    "todo/ can be deleted while it is being listed": (
        "os.mkdir('todo')\ntogether(lambda: (os.listdir('todo'), next_turn()), lambda: (turn(), os.rmdir('todo')))"
    ),
    "f can be read before or after it is replaced": (
        "write(); write('new')\ntogether(read, lambda: os.replace('new', 'f'))"
    ),
}


@pytest.mark.parametrize(("message", "source"), WORDED.items())
def test_a_message_says_only_what_can_happen(workspace, message, source):
    assert [finding["message"] for finding in workspace.run(source).findings] == [message]
