"""What sort of program a command will start, as far as can be told before it does."""

import re
import stat
import sys
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from agentsan.model.unpatched import FileIO, os

SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash"})

_HEAD = 65536
_NEW_PYTHON = r"python3\.(1[1-9]|[2-9]\d)t?"
_STARTS_PYTHON = r"python|\.py\b|\b(pytest|uvx?|uvicorn|gunicorn|poetry|pipenv|pipx|pdm|hatch|conda|tox|nox)\b"
_STARTS_INTERPRETER = r"\b(node|nodejs|npm|npx|pnpm|yarn|deno|bun|tsx|ruby|java|php|dotnet)\b"
#: A traced process cannot gain privileges, or be traced by anyone else.
_UNTRACEABLE = (
    r"(?m)^[^#\n]*?(?:^|[\s;&|(`/])(sudo|su|doas|pkexec|runuser|mount|umount|fusermount3?|passwd|crontab|ping|podman"
    r"|strace|ltrace|gdb|lldb|dlv|rr|py-spy|agentsan)(?=$|[\s;&|)`])"
)
_PYTHON_RUNNERS = ("uv", "poetry", "pipenv", "pdm", "hatch", "conda")


class Command(NamedTuple):
    executable: str
    words: list[str]
    folder: str
    environment: Mapping[str, str]
    script: str  # The start of the executable, if it is a script.

    @property
    def is_python(self) -> bool:
        """Whether it is certain to load the recorder."""
        words = [self.executable, *self.words[1:]]
        if self.script:
            words = self.script[2:].partition("\n")[0].split()
            if len(words) > 1 and os.path.basename(words[0]) == "env":
                words = [search(words[1], self.environment, self.folder) or "", *words[2:]]
        real = os.path.realpath(os.path.join(self.folder, words[0]))
        is_new = real == os.path.realpath(sys.executable) or re.fullmatch(_NEW_PYTHON, os.path.basename(real))
        return bool(is_new) and not deaf_flag(words)

    @property
    def is_named_python(self) -> bool:
        """It will probably become a Python, as a version manager's stand-in does."""
        name = os.path.basename(self.words[0])
        runs = name in _PYTHON_RUNNERS and self.words[1:2] == ["run"]
        return runs or (re.fullmatch(r"python[\d.]*", name) is not None and not deaf_flag(self.words))

    @property
    def may_start_python(self) -> bool:
        return re.search(_STARTS_PYTHON, self._text()) is not None

    @property
    def is_plain_shell(self) -> bool:
        """A shell that names no interpreter, and so starts nothing that talks to children of its own."""
        names = self.script.partition("\n")[0][2:].split() or self.words[:1]
        is_shell = any(os.path.basename(name) in SHELLS for name in names)
        return is_shell and re.search(_STARTS_INTERPRETER, self._text()) is None

    @property
    def is_traceable(self) -> bool:
        privileged = os.stat(os.path.join(self.folder, self.executable)).st_mode & (stat.S_ISUID | stat.S_ISGID)
        is_shell = self.script or os.path.basename(self.words[0]) in SHELLS
        text = self._text() if is_shell else "\n".join(word for word in self.words[:4] if " " not in word)
        # The launcher runs in the command's environment, and must be able to load there.
        loader = {name for name in (*self.environment, *os.environ) if name.startswith("LD_")}
        loads = all(self.environment.get(name) == os.environ.get(name) for name in loader)
        return loads and not privileged and re.search(_UNTRACEABLE, text) is None

    def _text(self) -> str:
        named = self.words[1:2] if os.path.basename(self.words[0]) in SHELLS else []
        scripts = (head(os.path.join(self.folder, word)) for word in named)
        return "\n".join([*self.words, self.script, *scripts])


def describe(
    candidates: Iterable[str], words: list[str], folder: str, environment: Mapping[str, str]
) -> Command | None:
    """None if no candidate can be executed, so that the call is left to fail in its own way."""
    for executable in candidates if words and os.path.isdir(folder) and os.access(folder, os.X_OK) else ():
        if _is_executable(path := os.path.join(folder, executable)):
            text = head(path)
            if not text.startswith("#!"):
                is_binary = not text or text.startswith("\x7fELF") or sys.platform != "linux"
                return Command(executable, words, folder, environment, "") if is_binary else None
            interpreter = re.findall(r"[^ \t]+", text[2:].partition("\n")[0])  # A carriage return is part of the name.
            found = interpreter and _is_executable(os.path.join(folder, interpreter[0]))
            return Command(executable, words, folder, environment, text) if found else None
    return None


def candidates(name: str, environment: Mapping[str, str]) -> list[str]:
    folders = environment.get("PATH", os.defpath).split(os.pathsep)
    return [name] if "/" in name else [os.path.join(folder, name) for folder in folders]


def search(name: str, environment: Mapping[str, str], folder: str) -> str | None:
    return next((one for one in candidates(name, environment) if _is_executable(os.path.join(folder, one))), None)


def _is_executable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def head(path: str, size: int = _HEAD) -> str:
    try:
        if not os.path.isfile(path):
            return ""
        with FileIO(path) as file:
            return file.read(size).decode(errors="replace")
    except (OSError, ValueError):
        return ""


def deaf_flag(words: list[str]) -> str:
    """The option, if any, that stops this Python from reading PYTHONPATH or `sitecustomize`."""
    for word in words[1:]:
        if not word.startswith("-") or word in ("-c", "-m"):
            break
        if word[1:2] not in "WX-" and (letters := [letter for letter in word if letter in "IES"]):
            return "-" + letters[0]
    return ""


def is_deaf_python(words: list[str]) -> bool:
    return os.path.basename(words[0]).startswith("python") and bool(deaf_flag(words))


def program_of(words: list[str]) -> str:
    """A name for a command that gives away none of its arguments."""
    if len(words) > 2 and os.path.basename(words[0]) in SHELLS and words[1] == "-c":
        words = words[2:3]
    first = (words[0].split() if words else None) or ["?"]
    name = os.path.basename(first[0])
    return name if "=" not in first[0] and re.fullmatch(r"[\w.+-]{1,40}", name) else "sh"
