"""What the sandbox contains, and what it says of the run."""

import fcntl
import os
import signal
import socket
import subprocess

import pytest
import warm_command
from programs import AGENTSAN
from sandboxes import (
    as_ordinary_user,
    changes,
    mounts_overlays,
    needs_bubblewrap,
    sandbox,
    snapshot,
    with_mount_refused,
    without_bubblewrap,
)

pytestmark = needs_bubblewrap

#: A way to get each sort of sandbox, and its isolation and whether it is copy-on-write.
SORTS = {
    "overlay": (lambda workspace: None, (), ("bubblewrap", True)),
    "not-root": (as_ordinary_user, (), ("bubblewrap", True)),
    "not-root-no-mount": (
        lambda one: (as_ordinary_user(one), with_mount_refused(one)),
        (),
        ("bubblewrap", mounts_overlays()),
    ),
    "copy": (lambda workspace: None, ("--copy",), ("bubblewrap", False)),
    "plain": (without_bubblewrap, (), ("none", False)),
}

#: The daemon keeps a lock for as long as it lives, which the test can try from outside.
DAEMON = """
import fcntl, signal
held = open(os.environ["HELD"]); fcntl.flock(held, fcntl.LOCK_EX)
if os.fork() == 0:
    os.setsid(); signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if os.fork() == 0:
        os.close(1); os.close(2); time.sleep(300)
    os._exit(0)
os.wait()
write("made")
"""


@pytest.fixture
def held(workspace):
    path = workspace.root / "held"
    path.touch()
    workspace.environment |= {"HELD": str(path), "TMPDIR": str(workspace.root / "tmp")}
    (workspace.root / "tmp").mkdir()
    with open(path) as file:
        yield file


@pytest.mark.parametrize("sort", SORTS)
def test_changes_are_reported_and_not_made(workspace, sort):
    arrange, flags, expected = SORTS[sort]
    arrange(workspace)
    for name in ("edited", "same", "gone", "tree/deep/leaf", "remade/old", "remade/kept", "linked", "named", "outward"):
        workspace.write(name, "before")
    (workspace.path / "absolute").symlink_to(workspace.path / "linked")
    (workspace.path / "roundabout").symlink_to("../work/outward")
    workspace.environment["NAMED"] = str(workspace.path / "named")
    workspace.write(
        "app.py",
        """
        import os, shutil, tempfile
        from pathlib import Path
        for name in ("edited", "new", "absolute", "roundabout", os.environ["NAMED"]): Path(name).write_text("after")
        os.remove("gone"); shutil.rmtree("tree"); shutil.rmtree("remade"); os.mkdir("remade")
        for name in ("same", "remade/kept"): Path(name).write_text("before")
        tempfile.mkstemp()
        print("hello", input()); raise SystemExit(3)
        """,
    )
    before = snapshot(workspace.path)
    result = workspace.report("sandbox", *flags, "app.py", input="you\n")
    assert snapshot(workspace.path) == before
    assert (result.status, result.stdout) == (3, "hello you\n"), result.stderr
    assert (result.run["sandbox"]["isolation"], result.run["sandbox"]["copy_on_write"]) == expected
    assert changes(result) == {
        "new": "created",
        **dict.fromkeys(("edited", "linked", "named", "outward"), "modified"),
        **dict.fromkeys(("gone", "tree/", "tree/deep/", "tree/deep/leaf", "remade/old"), "deleted"),
    }
    if sort == "overlay":
        assert "would have changed: " in workspace.agentsan("report", result.run["id"]).stdout


def test_bubblewrap_keeps_the_path_and_closes_the_rest(workspace):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        result = sandbox(
            workspace,
            f"""
            import errno, socket
            assert os.getcwd() == {str(workspace.path)!r}
            write({str(workspace.path / "absolute")!r})
            os.system("echo x > {workspace.path}/by-child")
            write("/tmp/{workspace.root.name}-private")
            try: write({str(workspace.root / "outside")!r})
            except OSError as error: print(errno.errorcode[error.errno])
            print(socket.socket().connect_ex({ours.getsockname()}) == errno.ECONNREFUSED, socket.if_nameindex())
            with socket.create_server(("127.0.0.1", 0)) as own: socket.create_connection(own.getsockname()).close()
            """,
        )
    assert result.stdout.startswith("EROFS\nTrue [(1, 'lo')"), result.stderr
    assert (result.status, changes(result)) == (0, {"absolute": "created", "by-child": "created"})
    assert os.listdir(workspace.path) == ["app.py"]
    assert not os.path.exists(f"/tmp/{workspace.root.name}-private")


def test_a_plain_copy_says_what_it_does_not_contain_and_fences_off_the_workspace(workspace):
    without_bubblewrap(workspace)
    real = workspace.write("real", "before")
    result = sandbox(
        workspace,
        f"""
        real = Path({str(real)!r})
        for act in (lambda: write(real), real.unlink, lambda: real.rename("x"), lambda: shutil.rmtree(real.parent)):
            try: act()
            except PermissionError: print("refused")
        """,
    )
    assert (result.stdout, real.read_text()) == ("refused\n" * 4, "before")
    assert "bubblewrap (bwrap) is not installed" in result.stderr
    assert "Not contained: files outside the workspace" in result.stderr
    assert any("network" in one for one in result.run["sandbox"]["not_contained"])
    refused = workspace.agentsan("sandbox", "--require-isolation", "app.py")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "--require-isolation: bubblewrap (bwrap) is not installed" in refused.stderr


def test_renaming_an_old_folder_works(workspace):
    workspace.write("inbox/mail", "text")
    result = sandbox(workspace, "os.rename('inbox', 'done')")
    assert result.status == 0
    assert changes(result) == {"inbox/": "deleted", "inbox/mail": "deleted", "done/": "created", "done/mail": "created"}
    assert "started again in a full copy" in result.run["sandbox"]["notes"][0]


def test_nothing_is_left_running_without_bubblewrap_s_help(workspace, held):
    without_bubblewrap(workspace)
    assert changes(sandbox(workspace, DAEMON)) == {"made": "created"}
    fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert os.listdir(workspace.root / "tmp") == []


def test_timeout_bounds_a_program_that_will_not_stop(workspace):
    workspace.write("app.py", "import time; time.sleep(300)")
    command = ["sh", "-c", "trap '' TERM; python3 app.py"]
    result = workspace.report("sandbox", "--timeout", "0.5", "--", *command)
    assert result.report["verdict"] == "incomplete"
    assert result.status != 0
    assert "the program timed out after 0.5 s" in result.run["losses"]


@pytest.mark.parametrize(("sort", "number"), [("overlay", 2), ("plain", 9)])
def test_an_interrupt_leaves_nothing_behind(workspace, held, sort, number):
    SORTS[sort][0](workspace)
    workspace.write(
        "app.py",
        f"import os, time\nwrite = lambda name: open(name, 'w').close(){DAEMON}print(flush=True); time.sleep(300)",
    )
    before = snapshot(workspace.path)
    with subprocess.Popen(
        [*AGENTSAN, "sandbox", "--confirm", "app.py"],
        cwd=workspace.path,
        env=os.environ | workspace.environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as child:
        child.stdout.readline()
        os.killpg(child.pid, number)  # As a terminal does.
        _, report = child.communicate(timeout=120)
    fcntl.flock(held, fcntl.LOCK_EX | (fcntl.LOCK_NB if number == signal.SIGINT else 0))
    assert snapshot(workspace.path) == before
    if number == signal.SIGINT:
        assert child.returncode == 130
        assert "created   made" in report
        assert os.listdir(workspace.root / "tmp") == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--inject", "timout:send"], "did you mean `timeout`?"),
        (["--inject", "send"], "such as timeout:send_email"),
        (["--repeat", "0"], "expected 1 or more"),
        (["--timeout", "-1"], "--timeout"),
        (["--replay", "nowhere"], "No such file"),
        (["--replay", "app.py"], "not a file that --confirm wrote"),
        (["--replay", "app.py", "--confirm"], "does not go with"),
    ],
)
def test_bad_usage(workspace, flags, message):
    workspace.write("app.py", "print('ran')")
    done = warm_command.run(["sandbox", *flags, "app.py"], workspace.path, os.environ | workspace.environment)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
