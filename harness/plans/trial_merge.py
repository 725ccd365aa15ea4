"""Merges the lanes in a scratch worktree, and tests the result there. No branch moves."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from agentsan.harness.plans.git import Git, environment
from agentsan.harness.plans.lanes import Lane
from agentsan.harness.plans.problems import Code, Problem, named
from agentsan.model.resources import FILE

_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
_MERGE = (
    *(*_NO_HOOKS, "-c", "user.name=agentsan", "-c", "user.email=agentsan@localhost", "-c", "rerere.enabled=false"),
    *("merge", "--ff", "--no-edit", "--no-gpg-sign"),
)
_LINES_KEPT = 40


@dataclass(frozen=True, slots=True)
class Verification:
    command: str
    status: int
    output: str  # Its last lines.


def attempt(git: Git, onto: str, lanes: Sequence[Lane], command: str | None) -> Problem | Verification | None:
    with _scratch(git, onto) as scratch:
        for lane in lanes:
            if (merge := scratch.attempt(*_MERGE, lane.head)).returncode:
                files = scratch.paths("diff", "--name-only", "--diff-filter=U")
                why = f"conflicts in {named(files)}" if files else " ".join(merge.stderr.split())
                return Problem(
                    Code.CONFLICT, (lane.id,), FILE + files[0] if files else None, f"merging {lane.id}: {why}"
                )
        return None if command is None else _verify(command, scratch.folder)


@contextmanager
def _scratch(git: Git, commit: str) -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="agentsan-merge-", ignore_cleanup_errors=True) as parent:
        folder = os.path.join(parent, "merged")
        git(*_NO_HOOKS, "worktree", "add", "--detach", folder, commit)
        try:
            yield Git(folder)
        finally:
            git.attempt("worktree", "remove", "--force", folder)


def _verify(command: str, folder: str) -> Verification:
    with tempfile.TemporaryFile() as output:  # Not a pipe, which a server left behind by the tests would hold open.
        status = subprocess.call(
            command, shell=True, cwd=folder, env=environment(), stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        output.seek(0)
        lines = output.read().decode(errors="replace").splitlines()
    return Verification(command, status, "\n".join(lines[-_LINES_KEPT:]))
