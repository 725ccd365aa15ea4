"""Turns what a program passes to the file system into a real path."""

import stat
from typing import Any, NamedTuple

from agentsan.instrument.log import muted, pass_on
from agentsan.model.unpatched import os

_NOT_FILES = ("/dev/", "/proc/", "/sys/")
_MOST_FOLDERS = 4096
#: The real path of each folder, which stands for as long as its spelling leads to the same inode.
_folders: dict[tuple[str, int, int], str] = {}


class Target(NamedTuple):
    path: str
    mode: int  # As in `stat`; 0 if nothing is there.
    relative: bool
    link: str = ""  # The symbolic link that led here, if the last part of the path was one.

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


def resolve(path: Any, dir_fd: int | None = None, *, follow: bool = True) -> Target | None:
    """None for what is not shared file state, and for a path so malformed that the call itself will fail."""
    try:
        target = _resolve(path, dir_fd, follow)
    except (OSError, ValueError, TypeError) as error:
        pass_on(error)
        return None
    if target.path.startswith(_NOT_FILES) and not target.path.startswith("/dev/shm/"):
        return None
    special = target.mode and stat.S_IFMT(target.mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
    return None if special else target


def forget_folders() -> None:
    _folders.clear()


def _resolve(path: Any, dir_fd: int | None, follow: bool) -> Target:
    spelt = _of_descriptor(path) if isinstance(path, int) else os.fsdecode(path)
    if not spelt or "\0" in spelt or spelt.startswith(("/dev/std", "/dev/fd/", "/proc/")):
        raise ValueError(spelt)
    relative = False
    is_bare = "/" not in spelt  # Then the system itself names the folder, by its real path.
    if not spelt.startswith("/"):
        relative = dir_fd is None or dir_fd < 0
        spelt = f"{os.getcwd() if relative or dir_fd is None else _of_descriptor(dir_fd)}/{spelt}"
    folder, _, name = spelt.rstrip("/").rpartition("/")
    if name in ("", ".", ".."):
        real = _real(spelt)
    else:
        real = f"{folder.rstrip('/') if is_bare else _real_folder(folder)}/{name}"
    mode = _mode(real)
    if follow and stat.S_ISLNK(mode):
        return Target(end := _real(real), _mode(end), relative, real)
    return Target(real, mode, relative)


def _real_folder(folder: str) -> str:
    """Two system calls a file, in place of `realpath`'s one for each part of the path."""
    try:
        status = os.stat(folder or "/")
    except OSError as error:
        pass_on(error)
        return _real(folder).rstrip("/")
    key = folder, status.st_dev, status.st_ino
    real = _folders.get(key)
    if real is None:
        if len(_folders) >= _MOST_FOLDERS:
            _folders.clear()
        real = _folders[key] = _real(folder or "/").rstrip("/")
    return real


def _real(path: str) -> str:
    with muted():
        return os.path.realpath(path)


def _mode(path: str) -> int:
    try:
        return os.lstat(path).st_mode
    except OSError as error:
        pass_on(error)
        return 0


def _of_descriptor(descriptor: int) -> str:
    if os.path.isdir("/proc/self/fd"):
        path = os.readlink(f"/proc/self/fd/{descriptor}")
    else:
        import fcntl

        path = os.fsdecode(fcntl.fcntl(descriptor, getattr(fcntl, "F_GETPATH", -1), bytes(1024)).rstrip(b"\0"))
    if not path.startswith("/"):  # A pipe or a socket.
        raise ValueError(path)
    return path
