"""The paths among a tool's arguments, and what the name of each argument says of its path."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from agentsan.model import patterns, resources
from agentsan.shell.tool_names import words_in

FOLDER_WORDS = {"dir", "directory", "folder"}
PATH_WORDS = {"path", "paths", "filepath", "file", "files", "filename", *FOLDER_WORDS}
SOURCE_WORDS = {"source", "src", "from", "old"}
OUTPUT_WORDS = {"output", "out", "destination", "dest", "dst", "save"}

_BASE = re.compile(r"(base_|root_|working_)?(dir|directory|folder)|cwd|root|repo|repository|repo_(path|name)|bucket")
_FILE_NAMES = (["filename"], ["file", "name"])
_LONGEST_PATH = 1024


class Path(NamedTuple):
    text: str
    words: tuple[str, ...]  # Of its argument's name.

    @property
    def pattern(self) -> str:
        return patterns.normalise(self.text if "*" in self.text else patterns.escape(self.text))

    @property
    def is_folder(self) -> bool:
        return self.says(FOLDER_WORDS)

    def says(self, words: set[str]) -> bool:
        return not words.isdisjoint(self.words)

    def inside(self, folder: "Path") -> "Path":
        return Path(posixpath.join(folder.text, posixpath.basename(self.text.rstrip("/"))), ())


def paths_in(arguments: Mapping[str, Any], wanted: set[str] = PATH_WORDS) -> list[Path]:
    found = []
    for key, value in arguments.items():
        words = words_in(key)
        if words and (words[-1] in wanted or (words[0] in wanted and words[-1] in PATH_WORDS) or _is_file_name(words)):
            texts = (
                resources.posix(one) for one in (value if isinstance(value, list) else [value]) if isinstance(one, str)
            )
            found += [Path(one, tuple(words)) for one in texts if 0 < len(one) < _LONGEST_PATH and "\n" not in one]
    return found


def joined_paths_in(arguments: Mapping[str, Any]) -> list[Path]:
    """A folder and a relative name in it, given apart, are one path."""
    paths = paths_in(arguments)
    if len(arguments) < 2:
        return paths
    keys = {tuple(words_in(key)): one for key, one in arguments.items() if isinstance(one, str)}
    bases = [Path(one, words) for words, one in keys.items() if _BASE.fullmatch("_".join(words))]
    inside = [path for path in paths if path not in bases]
    if not bases:  # Such as `output_dir`, which holds a bare name and not, say, `input_path`.
        bases = [path for path in paths if path.is_folder]
        inside = [path for path in paths if _is_file_name(list(path.words)) and not path.says({"input", *SOURCE_WORDS})]
    if len(bases) != 1 or not inside:
        return paths
    roles = tuple(word for word in bases[0].words if word in OUTPUT_WORDS)
    joined = [Path(posixpath.join(bases[0].text, path.text), roles + path.words) for path in inside]
    return joined + [path for path in paths if path not in inside and path not in bases]


def _is_file_name(words: list[str]) -> bool:
    return words[-1:] in _FILE_NAMES or words[-2:] in _FILE_NAMES
