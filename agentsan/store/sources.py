"""A source is one folder under `traces/`: what a command or a process recorded, an import, or a plan decision."""

import fcntl
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agentsan.store import digests
from agentsan.store.location import Location
from agentsan.store.processes import is_running

if TYPE_CHECKING:
    from agentsan.analysis.traces.files import TraceFile

IMPORT_PREFIX = "import-"

#: `prune` deletes sources, so a folder that we did not name is never taken for one.
_NAME = re.compile(r"(plan-)?\d{8}-\d{6}-[0-9a-f]{8}|import-[0-9a-f]{32}")


def names_in(location: Location) -> set[str]:
    try:
        return set(filter(_NAME.fullmatch, os.listdir(location.traces)))
    except FileNotFoundError:
        return set()


def is_session(name: str) -> bool:
    return name[0].isdigit()


def trace_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.otlp*"))


def signature(paths: Iterable[Path]) -> str:
    """Traces only grow, so names and sizes show a change, and stay the same when a folder is copied."""
    sizes = []
    for path in paths:
        with suppress(OSError):
            sizes.append((path.name, path.stat().st_size))
    return digests.of_value(sorted(sizes))


def read(paths: Iterable[Path]) -> list["TraceFile"]:
    """A file that cannot be read becomes a loss in the report."""
    return [_read(path) for path in paths]


def _read(path: Path) -> "TraceFile":
    from agentsan.analysis.traces import files  # `run` imports this module before its program starts.

    try:
        return files.read_file(path)
    except files.UnreadableTrace as error:
        return files.TraceFile(str(path), damage=[str(error)])


@contextmanager
def holding(folder: Path | None) -> Iterator[None]:
    """Tells `prune` that a command is recording here, even while none of its Pythons is alive."""
    with ExitStack() as stack:
        if folder is not None:
            with suppress(OSError):
                stack.enter_context(locked(folder, fcntl.LOCK_SH))
        yield


@contextmanager
def locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child that was forked meanwhile shares the lock, and would keep it.
    finally:
        os.close(descriptor)


def is_being_written(folder: Path) -> bool:
    try:
        with locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return any(map(has_live_writer, folder.glob("*.otlp.jsonl")))
    except OSError as error:
        return isinstance(error, BlockingIOError)


def has_live_writer(path: Path) -> bool:
    """Only this machine's processes can be seen. Each names its file after its id."""
    process = path.name.partition("-")[0]
    return process.isdecimal() and is_running(int(process))


def last_written(folder: Path) -> float:
    return max(path.stat().st_mtime for path in trace_files(folder) or [folder])
