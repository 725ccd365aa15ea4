"""Where a lane works, and what it really did, as git tells it."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentsan.harness.plans import contracts
from agentsan.harness.plans.git import Git
from agentsan.harness.plans.tasks import Contract
from agentsan.model import git_resources, patterns
from agentsan.model.declarations import Claim
from agentsan.model.errors import UsageError
from agentsan.model.events import Mode
from agentsan.model.resources import FILE

_DIFF = ("--no-renames", "--no-ext-diff", "--no-textconv", "--no-color")  # A move must show the file that it deletes.
_EVIDENCE = re.compile(r"^evidence:[ \t]*(.+)$", re.IGNORECASE | re.MULTILINE)


class Unusable(Exception):
    """The lane cannot be compared with its base."""


@dataclass(frozen=True, slots=True)
class Lane:
    id: str
    workspace: str
    head: str
    base: str
    folder: str | None  # Its worktree, if it has one.
    files: tuple[str, ...]
    uncommitted: tuple[str, ...]
    evidence: tuple[str, ...]
    added: str = field(repr=False)  # The names of its new files, and the lines that it added.


def read(git: Git, name: str, contract: Contract, upstream: Sequence[Lane], onto: str | None) -> Lane:
    if not contract.workspace or not contract.base_sha:
        raise Unusable(f"the contract of {name} needs a workspace and a base_sha")
    head, folder = _find(git, contract.workspace)
    if head is None:
        raise Unusable(f"the workspace of {name}, {contract.workspace}, is no worktree or branch of this repository")
    if (base := git.commit(contract.base_sha)) is None:
        raise Unusable(f"the base_sha of {name}, {contract.base_sha}, is no commit of this repository")
    if not git.descends(head, base):
        raise Unusable(f"{name} did not start from its base_sha, {contract.base_sha}")
    taken = [lane.head for lane in upstream if git.descends(head, lane.head) and git.descends(lane.head, base)]
    if onto and (point := _caught_up(git, head, onto)) and git.descends(point, base):
        taken.insert(0, point)
    start = taken[-1] if taken else base
    files = set(git.paths("diff", "--name-only", *_DIFF, base, head, "--"))
    for commit in taken:  # What it has unchanged from a lane that it depends on, or from the target, is their work.
        theirs = set(git.paths("diff", "--name-only", *_DIFF, base, commit, "--"))
        differing = set(git.paths("diff", "--name-only", *_DIFF, commit, head, "--"))
        files = (files - theirs) | (theirs & differing)
    messages = git("log", "--format=%B", head, *(f"^{commit}" for commit in (base, *taken)), "--")
    evidence = tuple(one.strip() for one in _EVIDENCE.findall(messages))
    changed, dirty = tuple(sorted(files)), _uncommitted(folder)
    return Lane(name, contract.workspace, head, base, folder, changed, dirty, evidence, _added(git, start, head))


def claims_in(contract: Contract, declared: Sequence[Claim], workspace: str) -> list[Claim]:
    """What a lane may touch besides: the same files in its own worktree, and git's state for that."""
    if not contract.workspace:
        return []
    try:
        git = Git(workspace).top()
        folder = _find(git, contract.workspace)[1] or contracts.place_of(contract.workspace)  # It may yet be made.
        ref = git.worktrees().get(folder) or f"refs/heads/{os.path.basename(folder)}"
    except UsageError:
        return []
    top, own = (FILE + patterns.escape(one) for one in (git.folder, folder))
    files = [(mode, own + one.removeprefix(top)) for mode, one in declared if f"{one}/".startswith(f"{top}/")]
    state = (folder, "index"), (folder, "HEAD"), (git.folder, ref)
    return files + [(Mode.WRITE, patterns.escape(git_resources.named(*one, workspace))) for one in state]


def _caught_up(git: Git, head: str, onto: str) -> str | None:
    """The latest commit of the target that the lane has taken in, unless the lane is merged already."""
    point = git.attempt("merge-base", head, git.commit(onto) or onto).stdout.strip()
    return point if point and point != head else None


def _find(git: Git, workspace: str) -> tuple[str | None, str | None]:
    """A worktree by its path, else a branch, else a worktree by the name of its folder."""
    worktrees = git.worktrees()
    paths = [os.path.realpath(os.path.join(root, os.path.expanduser(workspace))) for root in (".", git.folder)]
    folder = next((path for path in paths if path in worktrees), None)
    if folder is None and (head := git.commit(workspace)):
        return head, next((path for path, ref in worktrees.items() if ref == f"refs/heads/{workspace}"), None)
    named = [path for path in worktrees if os.path.basename(path) == workspace]
    folder = folder or (named[0] if len(named) == 1 else None)
    return (Git(folder).commit("HEAD"), folder) if folder else (None, None)


def _uncommitted(folder: str | None) -> tuple[str, ...]:
    if folder is None:
        return ()
    return tuple(line[3:] for line in Git(folder).paths("status", "--porcelain", "--no-renames", "-uall"))


def _added(git: Git, start: str, head: str) -> str:
    new = git.paths("diff", "--name-only", "--diff-filter=A", *_DIFF, start, head, "--")
    patch = git("diff", "--unified=0", "--output-indicator-new=>", *_DIFF, start, head, "--")
    return "\n".join([*new, *(line[1:] for line in patch.splitlines() if line.startswith(">"))])
