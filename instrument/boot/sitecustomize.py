"""Starts the recorder in any Python that `agentsan run` puts this folder in front of, then steps out of the way.

Python itself runs the program, so its arguments, path, tracebacks and exit are the usual ones.
This file must parse on any Python 3, to be able to say that one is too old.
"""

import os
import sys

_HERE = os.path.dirname(__file__)


def _restore_environment() -> "dict[str, str]":
    import json

    session = json.loads(os.environ.pop("AGENTSAN_SESSION"))  # type: dict[str, str]
    rest = [part for part in os.environ.get("PYTHONPATH", "").split(os.pathsep) if part != _HERE]
    if rest or session["had_path"]:
        os.environ["PYTHONPATH"] = os.pathsep.join(rest)
    else:
        os.environ.pop("PYTHONPATH", None)
    return session


def _load_agentsan(folder: str) -> None:
    """Load the package that the command runs, whether or not this environment has one."""
    import importlib.util

    spec = importlib.util.spec_from_file_location("agentsan", os.path.join(folder, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules["agentsan"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)


def _record() -> None:
    before = set(sys.modules)
    session = _restore_environment()
    is_child = "family" in session  # Starting to record adds the key.
    try:
        if sys.version_info < (3, 11):  # noqa: UP036
            raise RuntimeError("it is Python " + sys.version.split()[0] + ", and agentsan needs 3.11 or later")
        _load_agentsan(session["package"])
        from agentsan.instrument import startup

        startup.record(session, before)
    except Exception as error:
        if is_child:  # Whoever started this Python traces it, or lists it as a blind spot.
            return
        with open(os.path.join(session["folder"], str(os.getpid()) + ".failed"), "w") as note:
            note.write(os.path.basename(sys.executable) + " could not be recorded: " + str(error))


def _run_the_real_one() -> None:
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)  # The import that is running this file expects an entry.


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if entry != _HERE]
    sys.path_importer_cache.pop(_HERE, None)
    try:
        _record()
    except Exception:  # Not even a note could be left. The command will report that nothing was recorded.
        pass
    _run_the_real_one()
