"""When strace is tried, and how its log is read."""

import os
import random
import shutil
import subprocess

import pytest
from shell_programs import SH, needs_strace

from agentsan.instrument.children import launching
from agentsan.instrument.strace import lines
from agentsan.instrument.strace.flows import Journal
from agentsan.instrument.strace.tree import Tree


def test_the_tracer_is_tried_once_and_only_for_a_child(workspace):
    trials = workspace.root / "trials"
    workspace.write("bin/strace", f"#!/bin/sh\necho tried >> {trials}; exit 1\n").chmod(0o755)
    workspace.environment["PATH"] = f"{workspace.path / 'bin'}:/usr/bin:/bin"
    workspace.judge("")
    assert not trials.exists()
    workspace.judge(SH + "both(lambda: sh('cat f'), lambda: sh('cat f'))")
    assert trials.read_text() == "tried\n"


def test_a_timeout_that_strikes_during_the_tracers_trial_reaches_the_program(workspace):
    workspace.write("bin/strace", "#!/bin/sh\nkill -ALRM $(cat pid)\nuntil [ -e struck ]; do sleep 0.01; done").chmod(
        0o755
    )
    workspace.environment["PATH"] = f"{workspace.path / 'bin'}:/usr/bin:/bin"
    source = """
        import signal, subprocess
        def late(*_): write("struck"); raise TimeoutError
        signal.signal(signal.SIGALRM, late)
        Path("pid").write_text(str(os.getpid()))
        try: subprocess.run(["true"])
        except TimeoutError: print("timed out")
        """
    assert workspace.run(source).stdout == "timed out\n"


def test_a_timeout_that_strikes_while_a_child_is_started_leaks_no_descriptor(workspace):
    source = """
        import signal, subprocess
        def late(*_): raise TimeoutError
        def strike(frame, event, _):
            if event == "call" and frame.f_code.co_name == function: signal.raise_signal(signal.SIGALRM)
        def pipes(): return sum(Path("/dev/fd", name).is_fifo() for name in os.listdir("/dev/fd"))
        signal.signal(signal.SIGALRM, late)
        before = pipes()
        for function in ("prepare", "_entries", "then"):
            sys.setprofile(strike)
            try: subprocess.run(["true"])
            except TimeoutError: print(pipes() - before)
            sys.setprofile(None)
        """
    assert workspace.run(source).stdout == "0\n" * 3


def test_a_forbidden_tracer_is_not_used(workspace):
    workspace.write("bin/strace", "#!/bin/sh\necho 'strace: Operation not permitted' >&2; exit 1\n").chmod(0o755)
    workspace.environment["PATH"] = f"{workspace.path / 'bin'}:/usr/bin:/bin"
    assert workspace.judge(SH + "both(read, lambda: sh('rm f'))") == ["destructive-race f"]


@needs_strace
def test_a_damaged_log_is_read_as_far_as_it_goes(tmp_path):
    log, line = (
        tmp_path / "log",
        "cd /proc/agentsan/top/0/x; cd $PWD; sh -c 'echo > a & wait; mv a b; ls *; ln -s b c; rm b'",
    )
    tracer = [word for word in launching.tracer_words("strace", str(log)) if word != "-DDD"]
    if subprocess.run([*tracer, "sh", "-c", line], cwd=tmp_path).returncode:
        pytest.skip("strace is not permitted")
    whole, chance, accesses = log.read_bytes().splitlines(), random.Random(0), 0
    for _ in range(30):
        damaged = list(whole)
        for index in chance.sample(range(len(whole)), len(whole) // 10):
            cut = chance.randrange(len(whole[index]))
            extra = chance.choice([b"\0", b"\\", b'"', b"<", b"\xff", b"9" * 30, chance.choice(whole)])
            damaged[index] = whole[index][:cut] + extra + whole[index][cut:] * chance.randrange(2)
        journal = Journal(0)
        Tree(journal, str(tmp_path), 0, (), 0).follow(lines.calls_in(damaged)).survivors()
        accesses += sum(f"file:{tmp_path}/b" in event for event in journal.events)
    assert accesses


@needs_strace
def test_a_tracer_that_is_slow_to_start_is_not_the_programs_time(workspace):
    tracer = workspace.write("bin/strace", f'#!/bin/sh\nsleep 0.2\nexec {shutil.which("strace")} "$@"\n')
    tracer.chmod(0o755)
    workspace.environment["PATH"] = f"{tracer.parent}:{os.environ['PATH']}"
    source = """
        async def one(n): await (await asyncio.create_subprocess_shell(f"echo x > out{n}")).wait()
        async def main(): await asyncio.gather(*map(one, range(8)))
        asyncio.run(main())
    """
    assert workspace.judge(source) == []
