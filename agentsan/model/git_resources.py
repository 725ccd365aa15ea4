"""Inside `.git`, only the index, HEAD, the refs, the stash and the configuration count."""

import re

from agentsan.model.resources import GIT, relative_path
from agentsan.model.unpatched import FileIO, os

_FOLDER = r"(?:\.git|/\.bare)"
_INSIDE = re.compile(rf"(.*?{_FOLDER})/((?:modules/.+?/)?)(?:worktrees/([^/]+)/)?(index|HEAD|config|refs/.+)")
#: A bare repository is known by its name. Worktrees are often kept inside one, so only git's own entries count.
_IN_BARE = re.compile(
    rf"{_FOLDER}/(?:objects|refs|logs|worktrees|hooks|info|packed-refs|config|shallow|gc|\w*HEAD)(?:[/.]|$)"
)


def is_inside_git(path: str) -> bool:
    return "/.git/" in path or path.endswith("/.git") or _IN_BARE.search(path) is not None


def named(top: str, part: str, workspace: str) -> str:
    """The resource for a part, such as `index`, of the checkout whose top folder is given."""
    return f"{GIT}{relative_path(top, workspace)}/{part}"


def of_file(path: str, workspace: str) -> str | None:
    """Each worktree has an index and a HEAD of its own, and shares the rest."""
    if (found := _INSIDE.fullmatch(path)) is None:
        return None
    folder, module, worktree, part = found.groups()
    top = folder.removesuffix("/.git")
    if worktree:
        top = _top_of_worktree(f"{folder}/{module}worktrees/{worktree}")
    elif module:
        top += "/" + module.removeprefix("modules/").rstrip("/")
    return named(top, "stash" if part == "refs/stash" else part, workspace)


def _top_of_worktree(folder: str) -> str:
    """`folder` is git's own for the worktree. It stands for the worktree if it does not say where that is."""
    dot_git = _pointer(folder + "/gitdir") or ".git"
    return os.path.dirname(os.path.normpath(os.path.join(folder, dot_git)))


def main_checkout(top: str) -> str:
    """The checkout whose stash a worktree shares."""
    main, found, _ = _pointer(top + "/.git").removeprefix("gitdir: ").rpartition("/worktrees/")
    return os.path.normpath(os.path.join(top, main)).removesuffix("/.git") if found else top


def _pointer(path: str) -> str:
    """The one line of a file by which git points elsewhere, or "" if there is none."""
    try:
        with FileIO(path) as file:
            return os.fsdecode(file.read(4096).partition(b"\n")[0]).strip()
    except OSError:
        return ""
