"""Signalled and outliving child processes, and how prompt clean-up must be. Where time matters, events are made up."""

import itertools

import pytest

from agentsan.analysis.analyser import runs_of
from agentsan.analysis.traces import batches
from agentsan.analysis.traces.recordings import Recording
from agentsan.config.settings import Settings
from agentsan.model import attributes
from agentsan.model.events import Kind, Tag
from agentsan.model.moments import Moment

SITE = ("/w/app.py", 3, "main", "", "", 0, "")


class Story:
    """Times are in seconds."""

    def __init__(self):
        self.events, self.last, self.now, self._ids = [], {0: 0}, 0, itertools.count(1)
        self.main = self.start(0, Kind.MAIN)

    def add(self, tag, strand, *fields, at=None):
        event, self.now = next(self._ids), self.now if at is None else at
        self.events.append((tag, event, strand or event, int(self.now * 1e6), *fields))
        self.last[strand or event] = event
        return event

    def start(self, parent, kind=Kind.PROCESS, name="tidy"):
        return self.add(Tag.START, 0, SITE, kind, self.last[parent], parent, name, 0)

    def note(self, strand, what, subject=0, at=None, **values):
        self.add(Tag.NOTE, strand, SITE, what, subject, 0, values, at=at)

    def touch(self, strand, mode, name, at=None):
        self.add(Tag.ACCESS, strand, SITE, mode, f"file:/w/{name}", 0, 0, 0, (), "", 0, at=at)

    def end(self, strand, waiter=None):
        self.add(Tag.END, strand)
        if waiter:
            self.add(Tag.JOIN, waiter, self.last[strand], 0)

    def report(self):
        self.add(Tag.END, self.main)
        labels = {attributes.RUN_NAME: "app.py", attributes.WORKSPACE: "/w"}
        (run,) = runs_of(Recording("r", ready=[batches.from_memory(self.events, 0)]), Settings(), labels)
        return run


def found(run):
    return [(one.rule, one.resource) for one in run.findings]


def levels(run):
    return [(one.task_stopped, one.call_stopped, one.no_effect) for one in run.cancellations]


@pytest.mark.parametrize("whole_group", [False, True])
def test_a_signal_cancels_descendants_too(whole_group):
    story = Story()
    grandchild = story.start(shell := story.start(story.main))
    story.note(story.main, Moment.KILL, shell, at=1)
    story.end(shell, story.main)
    if not whole_group:
        story.touch(grandchild, "delete", "keep", at=2)
    story.end(grandchild)
    run = story.report()

    assert found(run) == ([] if whole_group else [("effect-after-cancel", "file:keep")])
    assert levels(run) == [(True, whole_group, whole_group)]


@pytest.mark.parametrize(
    ("at", "timed_out", "expected"),
    [(1.1, True, []), (1.6, True, [("effect-after-cancel", "file:state")]), (9, False, [])],
)
def test_a_signalled_child_may_clean_up_briefly_and_a_server_at_leisure(at, timed_out, expected):
    story = Story()
    child = story.start(story.main)
    if timed_out:
        story.note(story.main, Moment.GAVE_UP, child, at=1)
    story.note(story.main, Moment.KILL, child, at=1)
    story.touch(child, "write", "state", at=at)
    story.end(child, story.main)

    assert found(story.report()) == expected


@pytest.mark.parametrize("killed", [False, True])
def test_the_child_of_a_cancelled_task(killed):
    story = Story()
    child = story.start(task := story.start(story.main, Kind.TASK))
    story.note(story.main, Moment.CANCEL, task, at=1)
    story.note(task, Moment.DELIVERED)
    if killed:
        story.touch(child, "append", "log", at=1.001)
        story.note(task, Moment.KILL, child, at=1.002)
        story.end(child, task)
    story.note(task, Moment.STOPPED, obeyed=True)
    story.end(task, story.main)
    if not killed:
        story.touch(child, "delete", "keep", at=2)
        story.end(child, story.main)
    run = story.report()

    assert found(run) == ([] if killed else [("effect-after-cancel", "file:keep")])
    assert levels(run) == [(True, killed, False)]


@pytest.mark.parametrize("name", [None, "out"])
def test_a_child_that_outlives_the_program(name):
    story = Story()
    grandchild = story.start(child := story.start(story.main))
    if name:
        story.touch(grandchild, "write", name)
    for strand in (child, grandchild):
        story.note(strand, Moment.OUTLIVED)
    run = story.report()

    assert found(run) == [("orphan-branch", name and f"file:{name}")]
    assert "outlives the program" in run.findings[0].message
    assert run.findings[0].evidence[0].file == "app.py"


@pytest.mark.parametrize(
    ("obeyed", "seconds", "late"), [(True, 0.9, 0), (True, 1.1, 1), (False, 0.2, 0), (False, 0.3, 1)]
)
def test_a_handler_that_waits_must_be_prompt(obeyed, seconds, late):
    story = Story()
    story.note(story.main, Moment.CANCEL, task := story.start(story.main, Kind.TASK))
    story.note(task, Moment.DELIVERED, at=5)  # A busy loop is not the task's fault.
    story.note(task, Moment.LINGERS)
    story.touch(task, "write", "state", at=5 + seconds)
    story.note(task, Moment.STOPPED, obeyed=obeyed)
    story.end(task, story.main)

    assert found(story.report()) == [("effect-after-cancel", "file:state")] * late


@pytest.mark.parametrize(("seconds", "late"), [(0.5, 0), (1.5, 1)])
def test_a_thread_that_is_told_to_stop_may_clean_up(seconds, late):
    story = Story()
    story.note(story.main, Moment.CANCEL, job := story.start(story.main, Kind.JOB))
    story.add(Tag.JOIN, job, story.last[story.main], 0, at=3)
    story.touch(job, "write", "status", at=3 + seconds)
    story.end(job, story.main)

    assert found(story.report()) == [("effect-after-cancel", "file:status")] * late


WAITS = {
    "wait_for": "with contextlib.suppress(TimeoutError): await asyncio.wait_for(child.wait(), 0.001)",
    "cancel": "task = asyncio.create_task(child.communicate()); await asyncio.sleep(0); task.cancel(); await asyncio.wait([task])",
}


@pytest.mark.parametrize("way", WAITS)
@pytest.mark.parametrize("mode", ["racy", "safe"])
def test_a_real_child_whose_wait_is_given_up(workspace, way, mode):
    workspace.write(
        "tidy.py",
        "import os, time\nos.mkdir('ready')\nwhile not os.path.exists('go'): time.sleep(0.01)\nos.remove('f')",
    )
    source = f"""
        import contextlib, signal
        async def main():
            child = await asyncio.create_subprocess_exec(sys.executable, "tidy.py", start_new_session=True)
            while not os.path.exists("ready"): await asyncio.sleep(0.01)
            {WAITS[way]}
            if SAFE: os.killpg(child.pid, signal.SIGKILL); await child.wait(); return
            os.mkdir("go")
            while child._transport.get_returncode() is None: await asyncio.sleep(0.01)  # Unseen, unlike `returncode`.
        asyncio.run(main())
    """
    assert workspace.judge(source, mode) == ([] if mode == "safe" else ["effect-after-cancel f"])


@pytest.mark.parametrize("mode", ["running", "ended", "safe"])
def test_a_join_that_times_out_abandons_a_child_and_sighup_does_not(workspace, mode):
    source = """
        import multiprocessing, select, signal
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        def work():
            while not os.path.exists("go"): time.sleep(0.01)
            time.sleep(0.3); write("out")
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start(); child.join(0.001); os.kill(child.pid, signal.SIGHUP); os.mkdir("go")
        if SAFE: child.join()
        elif "ended" in sys.argv: select.select([child.sentinel], [], [])
    """
    assert workspace.judge(source, mode) == ([] if mode == "safe" else ["effect-after-cancel out"])


@pytest.mark.parametrize("command", ["[sys.executable, 'work.py']", "['sh', 'work.sh']"])
@pytest.mark.parametrize("mode", ["racy", "safe"])
def test_a_wait_that_times_out_before_the_child_has_begun(workspace, command, mode):
    workspace.write(
        "work.py", "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\nopen('out', 'w').close()"
    )
    workspace.write("work.sh", "until [ -d go ]; do sleep 0.01; done; echo x > out")
    source = f"""
        import subprocess
        child = subprocess.Popen({command})
        try: child.wait(0)
        except subprocess.TimeoutExpired: os.mkdir("go")
        while not os.path.exists("out"): time.sleep(0.01)
        if SAFE: child.wait()
    """
    assert workspace.judge(source, mode) == ([] if mode == "safe" else ["effect-after-cancel out"])
