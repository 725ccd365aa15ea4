"""What a traced git command's calls amount to. It takes a lock file for whatever it means to change."""

import os
import re
from collections.abc import Iterator

from agentsan.model import git_resources
from agentsan.model.events import Mode
from agentsan.shell import options
from agentsan.shell.git import is_dry_run

#: Some of these refresh the index if nobody else has it, and gc moves refs about, but none changes what is there.
_READ_ONLY = frozenset(
    """status diff log show blame grep ls-files ls-tree ls-remote rev-list rev-parse describe shortlog cat-file
    merge-base for-each-ref show-ref check-ignore help version diff-index diff-files diff-tree name-rev fsck archive
    gc maintenance pack-refs repack prune commit-graph fsmonitor--daemon credential-cache--daemon""".split()
)
_VALUED = "-m --message -F --file -C -c --author --date"


class Git:
    def __init__(self, words: list[str], folder: str) -> None:
        outer = options.parse(words[1:], "-C -c --git-dir --work-tree", leading=True)
        self.name, *rest = outer.operands or ["help"]
        self._given = options.parse(rest, _VALUED)
        self._folder = os.path.join(folder, *outer.values("-C"))
        action = self._given.operands[:1]
        looks = self.name in _READ_ONLY or (self.name == "stash" and action in (["list"], ["show"]))
        self.is_read_only = looks or is_dry_run(self.name, self._given)
        self.label = f"git {self.name}" if re.fullmatch("[a-z-]{1,30}", self.name) else "git"
        self._seen: set[tuple[Mode, str]] = set()

    def opened(self, path: str, workspace: str) -> Iterator[tuple[Mode, str]]:
        """For a file inside `.git`."""
        resource = git_resources.of_file(path.removesuffix(".lock"), workspace)
        if resource is None and path.endswith("/logs/refs/stash"):
            resource = git_resources.of_file(path.replace("/logs/refs/", "/refs/"), workspace)
        # Other commands keep only their own branch's section there, as worktrees that work apart all do.
        if resource is None or (path.endswith("/config.lock") and self.name not in ("config", "remote")):
            return
        modes = [Mode.READ] if self._relies_on(resource) else []
        for mode in [*modes, Mode.WRITE] if path.endswith(".lock") else modes:
            if (mode, resource) not in self._seen:
                self._seen.add((mode, resource))
                yield mode, resource

    def _relies_on(self, resource: str) -> bool:
        """Whether the command takes up whatever an earlier one left there."""
        action, *which = self._given.operands or [""]
        if resource.endswith("/index"):
            return self.name == "commit" and not self._given.operands
        by_position = not which or not re.fullmatch("[0-9a-f]{7,}", which[0])
        return resource.endswith("/stash") and self.name == "stash" and action in ("pop", "apply") and by_position

    def stages(self, path: str) -> bool:
        """git also reads files just to see that they have not changed, and which those are is down to the clock."""
        if self.name != "add" or os.path.basename(path) in (".gitignore", ".gitattributes"):
            return False
        wanted = [os.path.realpath(os.path.join(self._folder, one)) for one in self._given.operands]
        return not wanted or any(path == one or path.startswith(one + "/") for one in wanted)
