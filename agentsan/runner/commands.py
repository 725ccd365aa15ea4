"""Works out what to execute for what the user typed."""

import itertools
import os
import re
import shutil
import sys
from collections.abc import Sequence

from agentsan.instrument.children.commands import deaf_flag, is_deaf_python
from agentsan.model.errors import UsageError


def resolve(words: Sequence[str]) -> list[str]:
    """A script or `-m MODULE` gets a Python. Anything else must be a program."""
    if not words:
        raise UsageError("nothing to run: give a script, -m MODULE, or -- COMMAND")
    first = words[0]
    if first in ("-m", "-c"):
        return [_python(), *words]
    if first.endswith((".py", ".pyz", ".pyc")) and os.path.exists(first) and not _starts_itself(first):
        return [_python(), *words]
    if os.path.isfile(os.path.join(first, "__main__.py")) and not shutil.which(first):
        return [_python(), *words]
    if shutil.which(first):
        return list(words)
    if beside := shutil.which(first, path=os.path.dirname(sys.executable)):
        return [beside, *words[1:]]
    if not os.path.isfile(first):
        raise UsageError(f"{first}: no such script or program{_guess(first)}")
    if not _is_in_another_language(first):
        return [_python(), *words]
    if not os.access(first, os.X_OK):
        raise UsageError(f"{first} is not Python, and is not executable; name its interpreter first, or use chmod +x")
    return [os.path.join(os.curdir, first), *words[1:]]


def _guess(missing: str) -> str:
    if os.path.isfile(missing + ".py"):
        return f"; did you mean `{missing}.py`?"
    program, space, _ = missing.partition(" ")
    return "; give the command without quotes around it" if space and shutil.which(program) else ""


def _is_in_another_language(script: str) -> bool:
    line = _first_line(script)
    return script.endswith(".sh") or (line.startswith(b"#!") and not re.search(rb"python|pypy|\buv\b", line))


def _first_line(script: str) -> bytes:
    try:
        with open(script, "rb") as file:
            return file.readline(256)
    except OSError:
        return b""


def _starts_itself(script: str) -> bool:
    """`./app.py` with a `#!` line has chosen its own interpreter."""
    is_program = script.startswith("./") and os.path.isfile(script) and os.access(script, os.X_OK)
    return is_program and _first_line(script).startswith(b"#!")


def _python() -> str:
    """Our own if it is in the active environment; but a tool installed elsewhere runs the project's Python."""
    active = os.environ.get("VIRTUAL_ENV")
    return (active and shutil.which("python", path=os.path.join(active, "bin"))) or sys.executable


def name_of(command: Sequence[str]) -> str:
    """A name for the run that gives away no argument: the script, the module or the program."""
    program = os.path.basename(command[0])
    if program.startswith("python"):
        for previous, word in itertools.pairwise(command):
            if word == "-c":
                break
            if not word.startswith("-") and previous not in ("-W", "-X"):
                return os.path.basename(word.rstrip("/"))
    return program


def why_nothing_recorded(command: Sequence[str]) -> str:
    program = os.path.basename(command[0])
    if is_deaf_python(list(command)):
        flag = deaf_flag(list(command))
        return f"nothing was recorded: {flag} stops Python from loading the recorder; run without it"
    return f"nothing was recorded: `{program}` could not be traced (is strace installed?) and started no Python"
