"""Where a run's traces go."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from agentsan.model.errors import UsageError
from agentsan.store import location, urls


def new_run_id() -> str:
    return location.new_id()


def store_path(given: str | None) -> Path:
    return location.locate(given).folder


def warn_of_bad_url(given: str | None, warn: Callable[[str], None]) -> None:
    """The command refuses one. A program that opens its own runs must go on."""
    try:
        urls.check(given and os.fspath(given), "store")
    except UsageError as error:
        warn(str(error))


def trace_folder(store: Path, run_id: str, warn: Callable[[str], None]) -> Path | None:
    """A store that cannot be written must not stop the program: fall back to a temporary folder, then to none."""
    try:
        return _inside(store, run_id)
    except OSError as error:
        reason = f"the store {store} cannot be written ({error.strerror})"
    try:
        folder = Path(tempfile.mkdtemp(prefix=f"agentsan-{run_id}-"))
    except OSError:
        warn(f"{reason}, nor can a temporary folder; the program runs unrecorded")
        return None
    warn(f"{reason}; this run's traces go to {folder}")
    return folder


def _inside(store: Path, run_id: str) -> Path:
    folder = location.Location(store).make(location.TRACES) / run_id
    folder.mkdir()
    return folder
