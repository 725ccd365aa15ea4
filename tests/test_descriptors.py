"""A file that is opened to be read and written counts as written only if it may have been."""

import textwrap

from programs import twins

SETUP = """
import ctypes, fcntl, functools, mmap, subprocess
both = functools.partial(os.open, flags=os.O_RDWR | os.O_CREAT)
def stage(name, first, second):
    start = _turn[0]
    if not name.startswith("new"): write(name)
    together(lambda: (first(name), next_turn()), lambda: (turn(start + 1), second(name)))
"""

#: What one thread does with the file `name`, what another does next, and whether that is a race.
PAIRS = {
    "only_read": ("fd = both(name); os.read(fd, 9); os.close(fd)", "read(name)", False),
    "adopted": ("with os.fdopen(both(name), 'r+') as file: file.read()", "read(name)", False),
    "a_plus": ("with open(name, 'a+') as file: file.seek(0); file.read()", "read(name)", False),
    "a_plus_unused": ("open(name, 'a+').close()", "with open(name, 'a') as file: file.write('x')", False),
    "new_for_both": ("os.close(both(name)); read(name)", "os.close(both(name)); read(name)", False),
    "new_by_a_plus": (*["with open(name, 'a+') as file: file.seek(0); file.read()"] * 2, False),
    "new_for_one": ("os.close(both(name))", "read(name)", True),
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
    "written_by_a_forked_child": ("race f", """
        def fill(name):
            fd, (waits, lets_go) = both(name), os.pipe()
            if not SAFE and not (child := os.fork()): os.read(waits, 1); os.write(fd, b"y"); os._exit(0)
            os.close(fd); os.write(lets_go, b"!"); SAFE or os.waitpid(child, 0)
        stage("f", fill, read)
    """),
}  # fmt: skip


@twins(CASES)
def test_twins(workspace, source, arguments, expected):
    assert workspace.judge(SETUP + textwrap.dedent(source), *arguments) == expected
