"""What the tests of the sandbox share."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from programs import PRELUDE

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


def mounts_overlays():
    return (
        bool(shutil.which("bwrap")) and b"--overlay" in subprocess.run(["bwrap", "--help"], capture_output=True).stdout
    )


def sandbox(workspace, source, *flags, **options):
    workspace.write("app.py", PRELUDE.removesuffix("write()\n") + textwrap.dedent(source))
    return workspace.report("sandbox", *flags, "app.py", **options)


def snapshot(folder):
    def state(path):
        content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        return path.lstat().st_mode, path.lstat().st_mtime_ns, content

    return {path: state(path) for path in folder.rglob("*")}


def changes(result):
    return {one["path"]: one["change"] for one in result.run["sandbox"]["changes"]}


def confirmation(result):
    (finding,) = result.findings
    verdict = finding["details"]["confirmation"]
    assert (finding["confidence"] == "confirmed") == (verdict["result"] == "confirmed")
    assert verdict["reruns"] <= 3
    return verdict


def differences(result):
    verdict = confirmation(result)
    assert verdict["result"] == "confirmed", verdict
    return {one["what"]: (one["good"], one["bad"]) for one in verdict["differences"]}


def without_bubblewrap(workspace):
    workspace.environment["PATH"] = str(Path(sys.executable).parent)


def as_ordinary_user(workspace):
    """With no capability, and a user id that is not root's, whoever runs the tests."""
    execute = workspace.execute
    user = ["unshare", "--map-user=1000", "--map-group=1000"]
    workspace.execute = lambda *command, **options: execute(*user, *command, **options)


def with_mount_refused(workspace):
    """bubblewrap then has to mount the overlay itself."""
    script = workspace.root / "bin" / "mount"
    script.parent.mkdir()
    script.write_text("#!/bin/sh\nexit 1\n")
    script.chmod(0o755)
    workspace.environment["PATH"] = f"{script.parent}:{os.environ['PATH']}"
