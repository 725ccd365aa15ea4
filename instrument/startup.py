"""Brings the recorder into a fresh interpreter without changing what the program's imports find."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from typing import Any

from agentsan.instrument.log import muted


def record(session: dict[str, Any], imported_before: set[str]) -> None:
    with _borrowed(session["libraries"]):
        from agentsan.instrument.session import start

        start(session)
    with muted():
        _unshadow(imported_before)


@contextmanager
def _borrowed(libraries: list[str]) -> Iterator[None]:
    """In an environment with no OpenTelemetry, use the command's copy, then hide it again."""
    if any(os.path.isdir(os.path.join(entry, "opentelemetry", "trace")) for entry in sys.path):
        yield
        return
    path, modules = sys.path[:], dict(sys.modules)
    after_stdlib = path.index(os.path.dirname(os.__file__)) + 1
    sys.path[after_stdlib:after_stdlib] = libraries
    try:
        yield
    finally:
        sys.path[:] = path
        for name in set(sys.modules) - set(modules):
            if name.partition(".")[0] not in {*sys.stdlib_module_names, "agentsan"}:
                del sys.modules[name]


def _unshadow(imported_before: set[str]) -> None:
    """A program's own `random.py` or `email/` must win over the module of that name that we imported."""
    folder = _program_folder()
    if folder is None:
        return
    ours = set(sys.modules) - imported_before
    present = {name.partition(".")[0] for name in os.listdir(folder)} - {"agentsan", *sys.builtin_module_names}
    for name in ours & present:
        spec = PathFinder.find_spec(name, [folder])
        if spec is not None and spec.loader is not None:
            for loaded in ours:
                if loaded.partition(".")[0] == name:
                    del sys.modules[loaded]
    sys.path_importer_cache.pop(folder, None)


def _program_folder() -> str | None:
    """What Python is about to put first on `sys.path`."""
    if sys.flags.safe_path:
        return None
    script = sys.argv[0] if sys.argv else ""
    if script in ("", "-", "-c", "-m"):
        folder = os.getcwd()
    else:
        folder = script if os.path.isdir(script) else os.path.dirname(os.path.realpath(script))
    return folder if os.access(folder, os.R_OK) else None
