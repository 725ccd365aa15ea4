"""Guesses what a tool call touched, from the verb in its name and its path-like or command arguments."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from typing import Any

from agentsan.model import patterns
from agentsan.model.events import Mode, Trait

#: A mode, a pattern, and whether the access reaches all below it.
Touch = tuple[Mode, str, bool]

_EDIT = (Mode.READ, Mode.WRITE)
_VERBS: dict[str, tuple[Mode, ...]] = {
    **dict.fromkeys(("read", "get", "load", "view", "cat", "open", "show", "fetch", "head", "tail"), (Mode.READ,)),
    **dict.fromkeys(("list", "ls", "glob", "grep", "search", "find"), (Mode.READ,)),
    **dict.fromkeys(("edit", "multiedit", "update", "modify", "patch", "replace", "insert"), _EDIT),
    **dict.fromkeys(("write", "save", "create", "put", "store", "overwrite", "dump"), (Mode.WRITE,)),
    **dict.fromkeys(
        ("delete", "remove", "rm", "rmdir", "unlink", "erase", "purge", "cleanup", "clean"), (Mode.DELETE,)
    ),
    "append": (Mode.APPEND,),
    "mkdir": (),
}
_TRANSFERS = {
    **dict.fromkeys(("move", "mv", "rename"), Mode.DELETE),
    **dict.fromkeys(("copy", "cp", "transfer"), Mode.READ),
}
_PATH_WORDS = {"path", "paths", "filepath", "file", "files", "filename", "dir", "directory", "folder"}
_SOURCE_WORDS = {"source", "src", "from", "old"}
_TARGET_WORDS = {"destination", "dest", "dst", "to", "target", "new", "output"}
_SHELL_WORDS = {"bash", "sh", "shell", "terminal", "exec", "execute", "run", "command", "commands", "cmd"}
_OTHER_LANGUAGES = {"sql", "query", "redis", "python", "browser", "powershell"}
_BASE = re.compile(r"(base_|root_|working_)?(dir|directory|folder)|cwd|root|repo|repository|repo_(path|name)")
_LONGEST_PATH = 1024


def guess(name: str, arguments: Mapping[str, Any]) -> list[Touch] | None:
    """None if the tool gives no clue."""
    return guess_in_part(name, arguments)[0]


def guess_in_part(name: str, arguments: Mapping[str, Any]) -> tuple[list[Touch] | None, list[str]]:
    """The guess, and the parts of a command that it does not cover."""
    words = words_in(name.rpartition("__")[2])
    if arguments == {"paths": []}:
        return [], []
    if not _OTHER_LANGUAGES & set(words) and (line := _command_line(words, arguments)) is not None:
        return _of_command(line, arguments)
    return _of_verb(words, arguments), []


def _of_verb(words: list[str], arguments: Mapping[str, Any]) -> list[Touch] | None:
    if "editor" in words or "edit" in words:  # One tool with several commands.
        words = [*words_in(str(arguments.get("command", "")))[-1:], *words]
    if "replace" in words:  # As in `search_replace`.
        words = ["replace", *words] if words[0] in ("search", "find") else words
    verb = next((word for word in words if word in _VERBS or word in _TRANSFERS), None)
    if verb in _TRANSFERS:
        targets = _paths(arguments, _TARGET_WORDS)
        sources = [path for path in _paths(arguments, _SOURCE_WORDS | _PATH_WORDS) if path not in targets]
        moved = [(_TRANSFERS[verb], path, True) for path in sources]
        return moved + [(Mode.WRITE, path, True) for path in targets] or None
    arguments = _joined(arguments)
    paths = _paths(arguments, _PATH_WORDS)
    if verb is None or not paths:
        return None
    if verb == "create" and {"directory", "dir", "folder"} & set(words):
        return []
    wide = verb not in ("list", "ls", "glob", "find")
    inputs = {key: one for key, one in arguments.items() if {"input", *_SOURCE_WORDS} & set(words_in(key))}
    read = _paths(inputs, _PATH_WORDS) if len(inputs) < len(paths) else []
    return [(mode, path, wide) for path in paths for mode in ((Mode.READ,) if path in read else _VERBS[verb])]


def _joined(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """A folder and a relative name in it, given apart, are one path."""
    bases = [key for key, one in arguments.items() if isinstance(one, str) and _BASE.fullmatch("_".join(words_in(key)))]
    names = {key: one for key, one in arguments.items() if key not in bases and isinstance(one, str)}
    inside = {key: one for key, one in names.items() if _paths({key: one}, _PATH_WORDS)}
    if len(bases) != 1 or not inside:
        return arguments
    return {key: posixpath.join(arguments[bases[0]], one) for key, one in inside.items()}


def _command_line(words: list[str], arguments: Mapping[str, Any]) -> str | None:
    """A shell's tool takes a line, a list of lines, or one command's words. An editor's `command` is none of these."""
    given = next((arguments[key] for key in ("command", "cmd", "commands") if key in arguments), None)
    if isinstance(given, list):
        given = ("\n".join if "commands" in arguments else shlex.join)(map(str, given))
    is_shell = bool(_SHELL_WORDS & set(words)) or not (_paths(arguments, _PATH_WORDS) or _VERBS.keys() & set(words))
    return given if isinstance(given, str) and is_shell else None


def _of_command(line: str, arguments: Mapping[str, Any]) -> tuple[list[Touch] | None, list[str]]:
    from agentsan.shell import reader  # Most traces have no command, and the grammar is slow to load.

    folders = (arguments.get(key) for key in ("cwd", "workdir", "working_directory", "directory"))
    reading = reader.read(line, next((one for one in folders if isinstance(one, str)), ""))
    touches = [(one.mode, one.pattern, not one.traits & Trait.LISTING) for one in reading.accesses]
    return touches or (None if reading.blind_spots else []), reading.blind_spots


def words_in(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _paths(arguments: Mapping[str, Any], wanted: set[str]) -> list[str]:
    found = []
    for key, value in arguments.items():
        words = words_in(key)
        if words and (
            words[-1] in wanted or (words[0] in wanted and words[-1] in _PATH_WORDS) or words == ["file", "name"]
        ):
            texts = (one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str))
            found += [text for text in texts if 0 < len(text) < _LONGEST_PATH and "\n" not in text]
    return [patterns.normalise(text if "*" in text else patterns.escape(text)) for text in found]
