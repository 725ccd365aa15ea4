"""The folder that holds all that a sandbox writes, and is thrown away afterwards."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentsan.model.errors import UsageError


@contextmanager
def beside(workspace: Path) -> Iterator[Path]:
    places = [Path(one).resolve() for one in (tempfile.gettempdir(), "/var/tmp")]
    usable = [one for one in places if not one.is_relative_to(workspace) and os.access(one, os.W_OK)]
    if not usable:
        raise UsageError(f"no temporary folder lies outside {workspace}: start in the project's folder, or set TMPDIR")
    folder = Path(tempfile.mkdtemp(prefix="agentsan-sandbox-", dir=max(usable, key=can_hold_overlay)))
    try:
        yield folder
    finally:
        try:
            discard(folder)
        except KeyboardInterrupt:
            discard(folder)
            raise


def can_hold_overlay(place: Path) -> bool:
    """An overlay keeps its bookkeeping in extended attributes, which an older tmpfs lacks."""
    try:
        with tempfile.TemporaryFile(dir=place) as file:
            os.setxattr(file.fileno(), "user.agentsan", b"")
    except (OSError, AttributeError):
        return False
    return True


def discard(folder: Path) -> None:
    """The program, and the overlay itself, may have left folders that even their owner cannot enter."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                if not os.path.islink(path):
                    with suppress(OSError):
                        os.chmod(path, stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)
