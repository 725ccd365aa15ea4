"""What a run did to the files of its workspace."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_LONGEST_TEXT = 64 * 1024
_CACHE = "__pycache__"


@dataclass(frozen=True, slots=True)
class Content:
    digest: str
    lines: str  # A digest that does not depend on the order of the lines.
    text: str | None  # For a short text. Otherwise `summary` has to do.
    summary: str


#: For each path that changed, what was there and what is. None is nothing. A folder's name ends in `/`.
Changes = dict[str, tuple[Content | None, Content | None]]


def walk(root: Path, below: str = "") -> Iterator[tuple[str, os.stat_result]]:
    try:
        entries = list(os.scandir(root / below))
    except OSError:
        return
    for entry in entries:
        if entry.name != _CACHE:
            with suppress(FileNotFoundError, PermissionError):
                name, status = os.path.join(below, entry.name), entry.stat(follow_symlinks=False)
                yield name, status
                if stat.S_ISDIR(status.st_mode):
                    yield from walk(root, name)


def touched_in_overlay(workspace: Path, upper: Path) -> Iterator[tuple[str, Path | None]]:
    """Only the upper layer is read, so the cost does not grow with the workspace."""
    for name, status in walk(upper):
        removed = stat.S_ISCHR(status.st_mode) and not status.st_rdev
        yield name, None if removed else upper / name
        if _is_folder(workspace, name) and (not stat.S_ISDIR(status.st_mode) or _is_opaque(upper / name)):
            yield from ((old, None) for old, _ in walk(workspace, name) if not _is_in(upper, old))


def _is_folder(root: Path, name: str) -> bool:
    """With no link on the way, since a link that was replaced says nothing of what it led to."""
    return os.path.realpath(root / name) == str(root / name) and os.path.isdir(root / name)


def _is_in(root: Path, name: str) -> bool:
    return _is_folder(root, os.path.dirname(name)) and os.path.lexists(root / name)


def _is_opaque(folder: Path) -> bool:
    """It was removed and made anew, and hides all that the old one held."""
    try:
        return os.getxattr(folder, "user.overlay.opaque") == b"y"
    except OSError:
        return False


def changes(workspace: Path, touched: Iterable[tuple[str, Path | None]]) -> Changes:
    found: Changes = {}
    for name, now in touched:
        before, after = content(workspace / name) if _is_in(workspace, name) else None, content(now) if now else None
        if before != after:
            found[name + "/" * ((after or before) == FOLDER)] = before, after
    return dict(sorted(found.items()))


FOLDER = Content("folder", "folder", None, "a folder")


def content(path: Path) -> Content | None:
    try:
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            return FOLDER
        if stat.S_ISREG(mode):
            return _of_file(path, f"{stat.S_IMODE(mode):o}")
        summary = f"a link to {os.readlink(path)}" if stat.S_ISLNK(mode) else "a special file"
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        summary = "unreadable"
    return Content(summary, summary, None, summary)


def _of_file(path: Path, mode: str) -> Content:
    with open(path, "rb") as file:
        digest, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
        file.seek(0)
        lines = sum(int.from_bytes(hashlib.sha256(line.rstrip(b"\n")).digest()) for line in file)
        file.seek(0)
        data = file.read(_LONGEST_TEXT + 1)
    text = data.decode(errors="replace") if size <= _LONGEST_TEXT and b"\0" not in data else None
    return Content(f"{mode} {digest}", f"{mode} {lines:x}", text, f"{size:,} bytes, mode {mode}, sha256 {digest[:8]}")
