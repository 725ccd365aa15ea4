"""Guesses what a tool call touched, from the verb in its name and its path-like or command arguments."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from typing import Any

from agentsan.model.events import Mode, Trait
from agentsan.model.services import digest
from agentsan.shell import tool_names
from agentsan.shell.tool_names import Name, words_in
from agentsan.shell.tool_paths import (
    FOLDER_WORDS,
    OUTPUT_WORDS,
    PATH_WORDS,
    SOURCE_WORDS,
    Path,
    joined_paths_in,
    paths_in,
)

#: A mode, a pattern, and whether the access reaches all below it.
Touch = tuple[Mode, str, bool]

#: How a guess begins to tell of a path that it has left out.
UNPLACED = "what it does with its "

_EDIT = (Mode.READ, Mode.WRITE)
_VERBS: dict[str, tuple[Mode, ...]] = {
    **dict.fromkeys(("read", "get", "load", "view", "cat", "open", "show", "fetch", "head", "tail"), (Mode.READ,)),
    **dict.fromkeys(("list", "ls", "glob", "grep", "search", "find"), (Mode.READ,)),
    **dict.fromkeys(("edit", "multiedit", "update", "modify", "patch", "replace", "insert"), _EDIT),
    **dict.fromkeys(("write", "save", "create", "put", "store", "overwrite", "dump"), (Mode.WRITE,)),
    **dict.fromkeys(
        ("delete", "remove", "rm", "rmdir", "unlink", "erase", "wipe", "purge", "cleanup", "clean"), (Mode.DELETE,)
    ),
    "append": (Mode.APPEND,),
    "mkdir": (),
}
_TRANSFERS = {
    **dict.fromkeys(("move", "mv", "rename"), Mode.DELETE),
    **dict.fromkeys(("copy", "cp", "transfer"), Mode.READ),
}
_STRONGEST = {verb: (modes or (Mode.APPEND,))[-1] for verb, modes in _VERBS.items()}
_STRONGEST |= {verb: mode if mode is Mode.DELETE else Mode.WRITE for verb, mode in _TRANSFERS.items()}
_LISTS = ("list", "ls", "glob", "find")
_SHALLOW = (*_LISTS, "view")  # To view a folder lists it.
_OPENS = ("read", "load", "view", "cat", "open", "show", "head", "tail", "list", "ls")
_FILE_NOUNS = {*PATH_WORDS, "dirs", "directories", "folders", "tree"}
_ITEM_WORDS = {"id", "ids", "uid", "name", "title", "key", "index", "line", "lines", "row", "page", "pages", "column"}
_FILTER_WORDS = {"pattern", "glob", "extension", "suffix", "prefix"}
_SEARCH_FILTERS = ("glob", "include", "include_pattern", "file_pattern")
_PLAIN_GLOB = re.compile(r"(\*\*/)?[\w.-]{0,40}\*[\w.*-]{1,40}")
_FETCHED_WORDS = {"url", "uri", "query", "id"}
_PARTS = frozenset("line lines row rows column columns section duplicates comments imports background".split())
_LONGEST_GLOB = 100
_CALLER_WORDS = {"session", "request", "user", "agent", "tool", "run", "project", "workspace"}
_TARGET_WORDS = {"destination", "dest", "dst", "to", "target", "new", "output"}
_SHELL_WORDS = {"bash", "sh", "shell", "terminal", "exec", "execute", "run", "command", "commands", "cmd"}
_OTHER_LANGUAGES = {"sql", "query", "redis", "python", "browser", "powershell"}


def guess(name: str, arguments: Mapping[str, Any]) -> list[Touch] | None:
    """None if the tool gives no clue."""
    return guess_in_part(name, arguments)[0]


def guess_in_part(name: str, arguments: Mapping[str, Any]) -> tuple[list[Touch] | None, list[str]]:
    """The guess, and the parts of the call that it does not cover."""
    words = words_in(name.rpartition("__")[2])
    if arguments == {"paths": []}:
        return [], []
    if not _OTHER_LANGUAGES & set(words) and (line := _command_line(words, arguments)) is not None:
        return _of_command(line, arguments)
    return _of_verb(words, arguments)


def _of_verb(words: list[str], arguments: Mapping[str, Any]) -> tuple[list[Touch] | None, list[str]]:
    if "editor" in words or "edit" in words:  # One tool with several commands.
        words = [*words_in(str(arguments.get("command", "")))[-1:], *words]
    if "replace" in words:  # As in `search_replace`.
        words = ["replace", *words] if words[0] in ("search", "find") else words
    name = tool_names.read(words, _STRONGEST)
    if name.verb in _TRANSFERS or (_STRONGEST.get(name.verb) is Mode.DELETE and _TRANSFERS.keys() & set(words)):
        found, unread = _of_transfer(name, arguments), list[str]()
    else:
        found, unread = _of_paths(name, arguments) if name.verb else (None, [])
    if found and any(one is True and words_in(key) in (["dry", "run"], ["dryrun"]) for key, one in arguments.items()):
        found = [touch for touch in found if touch[0] is Mode.READ]
    return found, unread + [f"what it does to {word}" for word in name.others if word not in PATH_WORDS]


def _of_transfer(name: Name, arguments: Mapping[str, Any]) -> list[Touch] | None:
    targets = [path for path in paths_in(arguments, _TARGET_WORDS) if path.says(_TARGET_WORDS)]
    named = {path.pattern for path in targets}
    sources = [path for path in paths_in(arguments, SOURCE_WORDS | PATH_WORDS) if path.pattern not in named]
    if all(path.is_folder for path in sources) and _values(arguments, _ITEM_WORDS):
        return None
    if len(targets) == 1 and _is_put_inside(name, sources, targets[0]):
        targets = [source.inside(targets[0]) for source in sources]
    moved = [(_TRANSFERS.get(name.verb, Mode.DELETE), path.pattern, True) for path in sources]
    return moved + [(Mode.WRITE, path.pattern, True) for path in targets] or None


def _is_put_inside(name: Name, sources: list[Path], target: Path) -> bool:
    """A folder that is copied may well become the target itself."""
    if not sources or name.nouns & FOLDER_WORDS or any(one.is_folder or one.text.endswith("/") for one in sources):
        return False
    if "file" not in name.nouns and len(sources) == 1 and not {".", "*"} & set(posixpath.basename(sources[0].text)):
        return False
    return target.is_folder or target.text.endswith("/") or len(sources) > 1 or "*" in sources[0].text


def _of_paths(name: Name, arguments: Mapping[str, Any]) -> tuple[list[Touch] | None, list[str]]:
    paths = joined_paths_in(arguments)
    if paths and name.verb == "create" and name.nouns & FOLDER_WORDS:
        return [], []
    found, unread = [], []
    for path in paths:
        modes = _modes(name, path, paths, arguments)
        held = _held(name, path, modes, paths, arguments) if modes else None
        if modes is None or held is not None:
            unread.append(UNPLACED + "_".join(path.words))
        held = _searched(name, path, arguments) if held is None else held
        pattern = Path(posixpath.join(path.text, held), ()).pattern if held else path.pattern
        found += [
            (mode, pattern, mode is not Mode.READ or name.verb not in _SHALLOW) for mode in modes or () if held != ""
        ]
    return found or (None if unread or not paths else []), unread


def _modes(name: Name, path: Path, paths: list[Path], arguments: Mapping[str, Any]) -> tuple[Mode, ...] | None:
    """None if the path may as well be read as written."""
    modes, outputs = _VERBS[name.verb], [one for one in paths if one.says(OUTPUT_WORDS)]
    deletes_files = modes == (Mode.DELETE,) and bool(name.nouns & _FILE_NOUNS)
    if 0 < len(outputs) < len(paths) and not deletes_files:
        modes = (Mode.WRITE,) if path in outputs else (Mode.READ,)
    elif path.says({"input", *SOURCE_WORDS}) and not all(one.says({"input", *SOURCE_WORDS}) for one in paths):
        modes = (Mode.READ,)
    elif outputs and modes == (Mode.READ,) and name.verb not in _OPENS and len(arguments) > 1:
        if not _values(arguments, _FETCHED_WORDS):
            return None
        modes = (Mode.WRITE,)  # It keeps what it has fetched.
    if Mode.WRITE in modes and (arguments.get("append") is True or arguments.get("mode") in ("a", "ab", "append")):
        modes = (Mode.APPEND,)
    return _EDIT if modes == (Mode.DELETE,) and _takes_out_a_part(name, path, arguments) else modes


def _takes_out_a_part(name: Name, path: Path, arguments: Mapping[str, Any]) -> bool:
    """As with some lines of a file, or the background of an image."""
    if path.is_folder or not name.nouns or name.nouns & {*path.words, *_FILE_NOUNS}:
        return False
    is_file = bool(posixpath.splitext(path.text)[1])
    tidies = name.verb == "clean" and bool(name.nouns & {"data", "dataset", "csv", "text"})
    return bool(name.nouns & _PARTS) or (is_file and (tidies or bool(_values(arguments, _ITEM_WORDS))))


def _held(
    name: Name, path: Path, modes: tuple[Mode, ...], paths: list[Path], arguments: Mapping[str, Any]
) -> str | None:
    """A name for what the call means inside the path, if other arguments pick that out. Empty if none can be made."""
    if Mode.DELETE in modes and not posixpath.splitext(path.text)[1] and _values(arguments, _FILTER_WORDS):
        globs = [one for one in _values(arguments, {"pattern", "glob"}) if "*" in one and len(one) < _LONGEST_GLOB]
        return f"**/{globs[0].lstrip('/')}" if globs else ""
    if not path.is_folder or name.nouns & FOLDER_WORDS or name.verb in (*_LISTS, "search", "grep"):
        return None
    items = _values(arguments, _ITEM_WORDS)
    if not items and path.says(OUTPUT_WORDS) and Mode.WRITE in modes:  # What it makes is named after its source.
        items = [one.text for one in paths if not one.is_folder] or _values(arguments, _FETCHED_WORDS)
    return "~" + digest(repr(items), 8) if items else None  # The values may be private.


def _searched(name: Name, path: Path, arguments: Mapping[str, Any]) -> str | None:
    """The files that a search of a folder keeps to, if one plain glob names them."""
    if name.verb not in ("grep", "search") or posixpath.splitext(path.text)[1]:
        return None
    globs = [one for key in _SEARCH_FILTERS if isinstance(one := arguments.get(key), str)]
    return f"**/{globs[0].removeprefix('**/')}" if len(globs) == 1 and _PLAIN_GLOB.fullmatch(globs[0]) else None


def _values(arguments: Mapping[str, Any], wanted: set[str]) -> list[str]:
    given = ((words_in(key), one) for key, one in arguments.items() if one is not None and not paths_in({key: one}))
    return [str(one) for words, one in given if words and words[-1] in wanted and words[0] not in _CALLER_WORDS]


def _command_line(words: list[str], arguments: Mapping[str, Any]) -> str | None:
    """A shell's tool takes a line, a list of lines, or one command's words. An editor's `command` is none of these."""
    given = next((arguments[key] for key in ("command", "cmd", "commands") if key in arguments), None)
    if isinstance(given, list):
        given = ("\n".join if "commands" in arguments else shlex.join)(map(str, given))
    is_shell = bool(_SHELL_WORDS & set(words)) or not (paths_in(arguments) or _VERBS.keys() & set(words))
    return given if isinstance(given, str) and is_shell else None


def _of_command(line: str, arguments: Mapping[str, Any]) -> tuple[list[Touch] | None, list[str]]:
    from agentsan.shell import reader  # Most traces have no command, and the grammar is slow to load.

    folders = (arguments.get(key) for key in ("cwd", "workdir", "working_directory", "directory"))
    reading = reader.read(line, next((one for one in folders if isinstance(one, str)), ""))
    touches = [(one.mode, one.pattern, not one.traits & Trait.LISTING) for one in reading.accesses]
    return touches or (None if reading.blind_spots else []), reading.blind_spots
