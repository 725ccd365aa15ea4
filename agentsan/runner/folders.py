"""Where a run's traces go."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from agentsan.model import attributes

DEFAULT_STORE = ".agentsan"


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(4).hex()}"


def store_path(given: str | None) -> Path:
    return Path(given or os.environ.get(attributes.ENV_STORE) or DEFAULT_STORE).absolute()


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
    ours = not store.exists() or not any(store.iterdir())
    folder = store / "traces" / run_id
    folder.mkdir(parents=True)
    if ours:  # Never hide from git a folder that the user keeps other things in.
        (store / ".gitignore").write_text("*\n")
    return folder
