"""A full copy of the workspace, for where there is no copy-on-write."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from agentsan.harness.sandbox import trees
from agentsan.model.errors import UsageError


class Copy:
    def __init__(self, workspace: Path, place: Path, store: Path, *, relink: bool) -> None:
        """With `relink`, the program will see the copy at `place`, and its links are made to suit."""
        self._workspace, self.place = workspace, place
        self.unreadable: list[str] = []

        def left_out(folder: str, names: list[str]) -> list[str]:
            paths = {name: os.path.join(folder, name) for name in names}
            closed = [name for name, path in paths.items() if not _is_readable(path)]
            self.unreadable += [os.path.relpath(paths[name], workspace) for name in closed]
            return [*closed, *([store.name] if folder == str(store.parent) else [])]

        try:
            shutil.copytree(workspace, place, symlinks=True, ignore=left_out, copy_function=_copy_file)
        except OSError as error:
            cause = error.args[0][0][2] if isinstance(error, shutil.Error) else error
            raise UsageError(f"{workspace} cannot be copied to {place} ({cause}); TMPDIR says where it goes") from None
        for name, status in list(trees.walk(place)) if relink else ():
            if stat.S_ISLNK(status.st_mode):
                self._relink(name)
        self._before = {name: _stamp(status) for name, status in trees.walk(place)}

    def _relink(self, name: str) -> None:
        """A link into the workspace leads into the copy, however it is spelt. One out of it leads where it did."""
        link, real = self.place / name, Path(os.path.realpath(self._workspace / name))
        inside = real.is_relative_to(self._workspace)
        wanted = self.place / real.relative_to(self._workspace) if inside else real
        if Path(os.path.realpath(link)) != wanted:
            mode = link.parent.stat().st_mode
            link.parent.chmod(mode | stat.S_IWUSR)
            link.unlink()
            link.symlink_to(wanted)
            link.parent.chmod(mode)

    def touched(self) -> Iterator[tuple[str, Path | None]]:
        """Each path that may have changed, and where it is now."""
        after = dict(trees.walk(self.place))
        yield from ((name, None) for name in self._before.keys() - after.keys())
        yield from ((name, self.place / name) for name in after if _stamp(after[name]) != self._before.get(name))

    def translate(self, text: str) -> str:
        """An argument or a variable, with the copy wherever it names the workspace."""
        logical = os.environ.get("PWD", "")
        names = {str(self._workspace), *([logical] if Path(logical).resolve() == self._workspace and logical else [])}
        pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        return re.sub(rf"(?<![\w.-])(?:{pattern})(?![\w.-])", lambda match: str(self.place), text)


def _is_readable(path: str) -> bool:
    return os.access(path, os.R_OK) or os.path.islink(path)


def _copy_file(source: str, destination: str) -> None:
    mode = os.lstat(source).st_mode
    if stat.S_ISREG(mode):
        shutil.copy2(source, destination)
    elif stat.S_ISFIFO(mode):
        os.mkfifo(destination, stat.S_IMODE(mode))


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns
