"""A file that is opened to be read and written counts as written only if it may have been."""

import textwrap

from programs import twins

SETUP = """
import ctypes, fcntl, functools, mmap, subprocess
both, mutex = functools.partial(os.open, flags=os.O_RDWR | os.O_CREAT), threading.Lock()
def stage(name, first, second):
    start = _turn[0]
    if not name.startswith("new"): write(name)
    together(lambda: (first(name), next_turn()), lambda: (turn(start + 1), second(name)))
"""


def locked(kind, body):
    return f"fd = both(name); fcntl.flock(fd, fcntl.LOCK_{kind}); {body}; os.close(fd)"


#: What one thread does with the file `name`, what another does next, and whether that is a race.
PAIRS = {
    "only_read": ("fd = both(name); os.read(fd, 9); os.close(fd)", "read(name)", False),
    "adopted": ("with os.fdopen(both(name), 'r+') as file: file.read()", "read(name)", False),
    "a_plus": ("with open(name, 'a+') as file: file.seek(0); file.read()", "read(name)", False),
    "a_plus_unused": ("open(name, 'a+').close()", "with open(name, 'a') as file: file.write('x')", False),
    "new_for_both": ("os.close(both(name)); read(name)", "os.close(both(name)); read(name)", False),
    "new_by_a_plus": (*["with open(name, 'a+') as file: file.seek(0); file.read()"] * 2, False),
    "new_for_one": ("os.close(both(name))", "read(name)", True),
    "new_and_expected": ("os.close(both(name))", "os.close(os.open(name, os.O_RDWR))", True),
    "new_and_looked_at_first": (locked("EX", "os.read(fd, 9)"), locked("EX", "os.write(fd, b'y')"), False),
    "set_and_looked_at": (*[locked("EX", "os.write(fd, b'y')") + "; " + locked("EX", "pass")] * 2, False),
    "shared_by_readers": (locked("SH", "os.read(fd, 9)"), locked("EX", "os.write(fd, b'y')"), False),
    "new_under_a_mutex": (*["with mutex: os.close(both(name))\n  with mutex: write(name)"] * 2, False),
    "read_unseen": ("fd = os.open(name, os.O_RDWR | os.O_APPEND); os.read(fd, 9); os.close(fd)", "write(name)", True),
    "a_plus_read_unseen": ("with open(name, 'a+') as file: os.pread(file.fileno(), 9, 0)", "write(name)", True),
    "beside_a_write": ("os.close(both(name))", "write(name)", True),
    "same_bytes": ("fd = both(name); os.write(fd, b'x'); os.close(fd)", "read(name)", True),
    "appended": ("with open(name, 'a+') as file: file.write('x')", "read(name)", True),
    "truncated": ("fd = both(name); os.ftruncate(fd, 0); os.close(fd)", "read(name)", True),
    "from_c": ("fd = both(name); ctypes.CDLL(None).write(fd, b'x', 1); os.close(fd)", "read(name)", True),
    "mapped": ("fd = both(name); view = mmap.mmap(fd, 1); os.close(fd); view[0] = 1", "read(name)", True),
    "copied": ("fd = both(name); copy = os.dup(fd); os.close(fd); os.write(copy, b'y')", "read(name)", True),
    "copied_by_fcntl": (
        "fd = both(name); copy = fcntl.fcntl(fd, fcntl.F_DUPFD); os.close(fd); os.write(copy, b'y')",
        "read(name)",
        True,
    ),
    "inherited": (
        "fd = both(name); cat = subprocess.Popen('cat', stdin=-1, stdout=fd); os.close(fd); cat.communicate(b'y')",
        "read(name)",
        True,
    ),
    "never_closed": ("both(name)", "read(name)", True),
}


def test_what_counts_as_a_write(workspace):
    source = SETUP + "".join(
        f"def first(name):\n  {first}\ndef second(name):\n  {second}\nstage({name!r}, first, second)\n"
        for name, (first, second, _) in PAIRS.items()
    )
    assert workspace.judge(source) == sorted(f"race {name}" for name, (_, _, races) in PAIRS.items() if races)


CASES = {
    "read_and_perhaps_written_back": ("lost-update f", """
        def edit(name):
            with os.fdopen(both(name), "r+") as file:
                file.read()
                if not SAFE: file.write("x")
        stage("f", edit, edit)
    """),
    "made_and_then_updated": ("lost-update new", """
        def edit(name):
            os.close(both(name))
            if not SAFE: Path(name).write_text(read(name) + "x")
        stage("new", edit, edit)
    """),
    "made_while_its_folder_is_listed": ("race new", """
        os.mkdir("new"); SAFE and write("new/f")
        stage("new", lambda name: os.close(both("new/f")), os.listdir)
    """),
    "written_by_a_forked_child": ("race f", """
        def fill(name):
            fd, (waits, lets_go) = both(name), os.pipe()
            if not SAFE and not (child := os.fork()): os.read(waits, 1); os.write(fd, b"y"); os._exit(0)
            os.close(fd); os.write(lets_go, b"!"); SAFE or os.waitpid(child, 0)
        stage("f", fill, read)
    """),
}  # fmt: skip


def test_a_mocked_clock_is_left_alone(workspace):
    source = """
        from unittest import mock
        with mock.patch("time.clock_gettime_ns") as clock: os.close(os.open("f", os.O_RDWR))
        assert not clock.called
    """
    assert workspace.judge(source) == []


@twins(CASES)
def test_twins(workspace, source, arguments, expected):
    assert workspace.judge(SETUP + textwrap.dedent(source), *arguments) == expected
