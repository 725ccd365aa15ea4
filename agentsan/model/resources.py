"""Resources: `scheme:path`, hierarchical on `/`."""

import re
from collections.abc import Iterator
from typing import Final

FILE: Final = "file:"
GIT: Final = "git:"
ENV: Final = "env:"
CWD: Final = "process:cwd"
#: The pattern of a read of a whole folder that leaves out `_SUCCESS`, `.tmp` and their like.
NOT_HIDDEN: Final = "[^._]"
#: Ends the name of a lock that is the same lock wherever that name is used.
NAMED: Final = "#named"

#: Tools make these again whenever they are missing.
CACHES: Final = frozenset("__pycache__ *.pyc *.pyo .pytest_cache .mypy_cache .ruff_cache .DS_Store".split())

_TOOLS_OWN = re.compile(
    r"/(?:\.(?:pytest|mypy|ruff)_cache(?:/|$)|pytest-of-[^/]+(?:/garbage-|(?:/[^/]+(?:/\.lock)?)?$))"
)


def is_file(resource: str) -> bool:
    return resource.startswith(FILE)


def is_per_process(resource: str) -> bool:
    return resource.startswith((ENV, CWD, "memory:"))


def parent(resource: str) -> str:
    """The resource one level up, or "" at the top."""
    return resource.rpartition("/")[0]


def ancestors(resource: str) -> Iterator[str]:
    while resource := parent(resource):
        yield resource


def basename(resource: str) -> str:
    return resource.rpartition("/")[2]


def another_kind(file: str) -> str:
    """A neighbour of the same stem. A glob that covers it takes in more than files of this one's kind."""
    return re.sub(r"(?<=[^/])(\.[^./]*)?\Z", ".another kind", file, count=1)


def looks_like_lock(path: str) -> bool:
    """A hint only: `uv.lock` is data. A file counts as a lock when it is also used as one."""
    name = basename(path).lower()
    return name.endswith((".lock", ".lck", ".pid", "-lock", "_lock")) or name in ("lock", "lockfile")


def is_tools_own(path: str) -> bool:
    """Test runners and checkers share these between their runs, and look after them themselves."""
    return _TOOLS_OWN.search(path) is not None


def posix(path: str) -> str:
    r"""Another producer's `C:\work` as `/c/work`, which is how Git Bash spells it."""
    return f"/{path[0].lower()}/{path[3:]}".replace("\\", "/") if path[1:3] in (":\\", ":/") else path


def relative_path(path: str, workspace: str) -> str:
    if not workspace:
        return path
    return "." if path == workspace else path.removeprefix(workspace.rstrip("/") + "/")


def shown(resource: str, workspace: str) -> str:
    """The resource as reports name it: a file in the workspace is relative to it."""
    return FILE + relative_path(resource.removeprefix(FILE), workspace) if is_file(resource) else resource


def is_lock_of_one_process(lock: str) -> bool:
    """Such a lock has a serial number. A forked child's copy of it is another lock."""
    return "#" in lock and not is_file(lock) and not lock.endswith(NAMED)
