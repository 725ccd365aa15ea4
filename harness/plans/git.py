"""The few things that integration asks of git."""

import os
import subprocess
from dataclasses import dataclass

from agentsan.model.errors import UsageError

#: A hook sets these, and they would point every command at the hook's own checkout.
_REDIRECTIONS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


def environment() -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if key not in _REDIRECTIONS}


@dataclass(frozen=True, slots=True)
class Git:
    folder: str

    def attempt(self, *words: str) -> subprocess.CompletedProcess[str]:
        command = ["git", "--no-optional-locks", "-C", self.folder, *words]
        try:
            return subprocess.run(
                command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL, env=environment()
            )
        except FileNotFoundError:
            raise UsageError("integration needs git, which is not on the PATH") from None

    def __call__(self, *words: str) -> str:
        if (done := self.attempt(*words)).returncode:
            raise UsageError(f"{self.folder}: git {words[0]}: {' '.join(done.stderr.split())}")
        return done.stdout

    def top(self) -> "Git":
        """The same checkout, from its top folder."""
        return Git(self("rev-parse", "--show-toplevel").rstrip("\n"))

    def paths(self, *words: str) -> list[str]:
        return [path for path in self(words[0], "-z", *words[1:]).split("\0") if path]

    def commit(self, name: str) -> str | None:
        found = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        return None if found.returncode else found.stdout.strip()

    def descends(self, commit: str, ancestor: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", ancestor, commit).returncode == 0

    def worktrees(self) -> dict[str, str | None]:
        """The branch of each worktree, by its real path."""
        found: dict[str, str | None] = {}
        for block in self("worktree", "list", "--porcelain").split("\n\n"):
            facts = {key: value for key, _, value in (line.partition(" ") for line in block.splitlines())}
            if "worktree" in facts and os.path.isdir(facts["worktree"]):
                found[os.path.realpath(facts["worktree"])] = facts.get("branch")
        return found
