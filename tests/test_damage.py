"""Whatever is lost, the findings so far are reported, and the verdict is never clean."""

import gzip
import os
import pty
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import closing

import pytest
from programs import AGENTSAN, PRELUDE, WarmWorkspace
from test_killed_children import SITE, Story, found

from agentsan.model.events import Tag
from agentsan.runner.bystander import Bystander

RACE_THEN_WAIT = PRELUDE + "together(write, write); print(os.getpid(), flush=True); time.sleep(60)"
MANY_BATCHES = """
    lock = threading.Lock()
    def work():
        with lock:
            for _ in range(6000): os.close(os.open("locked", os.O_WRONLY | os.O_CREAT))
    SAFE or together(write, write)
    time.sleep(0.5); together(work, work); read("locked")
"""


def start(workspace, source, **options):
    workspace.write("app.py", source)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True} | options
    command = [*AGENTSAN, "run", "app.py"]
    return subprocess.Popen(command, cwd=workspace.path, env=os.environ | workspace.environment, text=True, **options)


def events_file(workspace):
    (path,) = (path for path in workspace.store.rglob("*.jsonl") if not path.name.startswith("command"))
    return path


def wait_for_flush(workspace):
    while events_file(workspace).read_text().count("/work/f") < 3:
        time.sleep(0.05)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_program_and_still_gives_a_report(workspace, number):
    running = start(workspace, "import signal\nsignal.signal(2, signal.default_int_handler)\n" + RACE_THEN_WAIT)
    running.stdout.readline()
    wait_for_flush(workspace)
    running.send_signal(number)
    report = running.communicate(timeout=30)[1]
    assert running.returncode == 66
    assert "error[race]" in report and f"stopped by {number.name}" in report


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a process's pending signals")
def test_a_bystander_that_was_killed_does_not_pass_for_one_that_got_no_signal():
    with closing(Bystander([signal.SIGINT])) as bystander:
        assert bystander.also_got(signal.SIGINT) is False
        os.kill(bystander._pid, signal.SIGKILL)
        os.waitid(os.P_PID, bystander._pid, os.WEXITED | os.WNOWAIT)
        assert bystander.also_got(signal.SIGINT) is None


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a process's pending signals")
def test_a_signal_that_only_the_bystander_got_does_not_swallow_the_next(workspace):
    source = """
        import signal
        def bystanders():
            found = []
            for path in Path("/proc").glob("[0-9]*/stat"):
                try: pid, name, _, parent, *_ = path.read_text().split()
                except (OSError, ValueError): continue
                found += [int(pid)] * (name == "(cat)" and parent == str(os.getppid()))
            return found
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        (first,) = bystanders()
        os.kill(first, signal.SIGUSR1)
        for _ in range(600):
            if first in bystanders(): time.sleep(0.05)
        os.kill(os.getppid(), signal.SIGUSR1)
        print(signal.sigtimedwait([signal.SIGUSR1], 30) is not None)
    """
    workspace.write("app.py", PRELUDE + textwrap.dedent(source))
    assert workspace.agentsan("run", "app.py").stdout == "True\n"


def test_ctrl_c_at_a_terminal_arrives_once_and_the_report_has_colour(workspace):
    source = """
        import signal, time
        count = []
        signal.signal(signal.SIGINT, lambda *_: count.append(1))
        print("ready", flush=True)
        while not count: time.sleep(0.01)
        time.sleep(0.3); print("interrupts:", len(count))
    """
    workspace.environment["TERM"] = "xterm"
    ours, theirs = pty.openpty()
    running = start(
        workspace, source, stdout=None, stderr=None, start_new_session=False, preexec_fn=lambda: os.login_tty(theirs)
    )
    seen = b""
    while b"ready" not in seen:
        seen += os.read(ours, 1000)
    os.write(ours, b"\x03")
    assert running.wait(30) == 67
    seen = os.read(ours, 10_000)
    os.close(ours), os.close(theirs)
    assert b"interrupts: 1" in seen and b"\x1b[" in seen


#: The wake-up pipe has a byte for each delivery, however close they come.
COUNTS_SIGNALS = """
    import os, signal
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing)
    for number in (signal.SIGINT, signal.SIGUSR2): signal.signal(number, lambda *_: None)
    if "ALONE" in os.environ: os.setpgid(0, 0)
    print("ready", flush=True)
    while True: print(signal.Signals(os.read(reading, 1)[0]).name, flush=True)
"""


@pytest.mark.parametrize("alone", [False, True], ids=["in our group", "in its own"])
def test_with_no_terminal_each_signal_arrives_once(workspace, alone):
    workspace.environment |= {"ALONE": "1"} if alone else {}
    running = start(workspace, COUNTS_SIGNALS)
    try:
        assert running.stdout.readline() == "ready\n"
        for send in (os.killpg, os.kill, os.killpg):
            running.send_signal(signal.SIGSTOP)  # Or a second delivery might merge with the first.
            send(running.pid, signal.SIGINT)
            direct = send is os.killpg and not alone
            assert not direct or running.stdout.readline() == "SIGINT\n"
            running.send_signal(signal.SIGCONT)
            assert direct or running.stdout.readline() == "SIGINT\n"
            running.send_signal(signal.SIGUSR2)
            assert running.stdout.readline() == "SIGUSR2\n"
    finally:
        running.send_signal(signal.SIGCONT)
        running.send_signal(signal.SIGHUP)
        running.communicate(timeout=60)


def test_kill_9_of_the_program(workspace):
    running = start(workspace, RACE_THEN_WAIT)
    pid = int(running.stdout.readline())
    wait_for_flush(workspace)
    os.kill(pid, signal.SIGKILL)
    report = running.communicate(timeout=30)[1]
    assert running.returncode == 66
    assert "error[race]" in report and "SIGKILL" in report


def test_kill_9_of_everything(workspace):
    running = start(workspace, RACE_THEN_WAIT)
    running.stdout.readline()
    wait_for_flush(workspace)
    os.killpg(running.pid, signal.SIGKILL)
    running.communicate()
    result = workspace.report("analyze", workspace.store)
    assert result.summary == ["race f"] and result.run["losses"]


def test_a_killed_program_with_no_finding_passes_its_status_on(workspace):
    result = workspace.run("os.kill(os.getpid(), 9)")
    assert (result.status, result.report["verdict"]) == (137, "incomplete")


@pytest.mark.parametrize("mode", ["safe", "racy"])
def test_any_batch_may_be_lost(tmp_path, mode):
    workspace = WarmWorkspace(tmp_path.resolve())
    expected = workspace.judge(MANY_BATCHES, mode)
    path = events_file(workspace)
    lines = [line for line in path.read_bytes().splitlines(keepends=True) if b"agentsan.batch.number" in line]
    assert len(lines) >= 5
    damaged = [b"".join(lines[:index] + lines[index + 1 :]) for index in range(len(lines))]
    for number, data in enumerate([*damaged, b"".join(lines)[:-40], b"".join([*lines[:-1], b"\0\xff\n"])]):
        path.write_bytes(data)
        result = workspace.report("analyze", workspace.store)
        assert result.report["verdict"] != "clean"
        assert result.summary == expected or (number in (1, 2) and result.summary == [])


def test_a_writer_whose_start_is_lost_may_be_the_readers_child(workspace):
    source = """
        lock = threading.Lock()
        def work():
            turn()
            with lock: write("locked")
        def flushed(name):
            write(name)
            while not any(name in path.read_text() for path in Path("../store").rglob("*.jsonl")): time.sleep(0.05)
        flushed("before"); early = thread(work); flushed("between"); late = thread(work)
        next_turn(); early.join(); late.join(); read("locked")
    """
    assert workspace.judge(source) == []
    path = events_file(workspace)
    lines = path.read_bytes().splitlines(keepends=True)
    lines.remove(next(line for line in lines if rb"\"thread\"" in line))
    path.write_bytes(b"".join(lines))
    result = workspace.report("analyze", workspace.store)
    assert (result.report["verdict"], result.summary) == ("incomplete", [])


def test_a_lost_file(workspace):
    workspace.judge("")
    events_file(workspace).unlink()
    assert workspace.report("analyze", workspace.store).status == 67


def test_batches_may_be_shuffled_repeated_and_compressed(workspace):
    assert workspace.judge(MANY_BATCHES, "safe") == []
    lines = [line for path in workspace.store.rglob("*.jsonl") for line in path.read_bytes().splitlines(keepends=True)]
    (workspace.path / "all.gz").write_bytes(gzip.compress(b"".join(lines[::-1] + lines)))
    assert workspace.report("analyze", "all.gz").status == 0


def test_a_newer_format_is_refused(workspace):
    workspace.judge("")
    path = events_file(workspace)
    path.write_text(path.read_text().replace('format","value":{"intValue":"1"', 'format","value":{"intValue":"99"'))
    done = workspace.agentsan("analyze", path)
    assert done.returncode == 2 and "needs a newer agentsan" in done.stderr


def test_a_run_that_recorded_nothing_still_has_its_date(workspace):
    began = time.time()
    result = workspace.report("run", "--", sys.executable, "-I", "-c", "pass")
    assert result.run["verdict"] == "incomplete" and result.run["started"] > began - 1


def test_two_scopes_with_one_id():
    story = Story()
    first, second = (story.add(Tag.ENTER, story.main, SITE, "tool", name, 0, {}) for name in "ab")
    story.events.append((Tag.ENTER, first, story.main, 0, SITE, "tool", "c", second, {}))
    for child in (story.start(story.main), story.start(story.main)):
        story.touch(child, "write", "f")
        story.end(child, story.main)
    assert found(story.report()) == [("race", "file:f")]
