"""Tells cleaning that deletes, as of `inbox/`, from cleaning that improves, as of `src/`."""

import os
from itertools import islice, pairwise

from agentsan.harness.guard.mentions import has_extension, is_file

VERBS = frozenset("clean cleaning clear clearing cleanup clean-up".split())

_DISPOSABLE = frozenset("build dist out target tmp temp cache .cache logs old output coverage node_modules".split())
_SOURCE = frozenset("src lib app api ui test tests doc docs packages components scripts frontend backend".split())
_SOURCE_FILES = tuple(".py .js .jsx .ts .tsx .go .rs .java .kt .rb .php .c .h .cpp .cs .swift .css".split())
_IMPROVING = frozenset(
    "adding extracting fixing formatting merging refactoring renaming rewriting simplifying splitting".split()
)
_MOST_ENTRIES = 50


def deletes(words: list[str], path: str, folder: str) -> bool:
    """`words` are the verb and what follows it."""
    parts = path.removeprefix(folder + "/").lower().rstrip("/").split("/")
    if is_file(path) or any(one == "by" and how in _IMPROVING for one, how in pairwise(words)):
        return False
    if words[0] in ("clear", "clearing") and words[1] != "up":
        return True
    if words[1] == "out" or "space" in words or parts[-1] in _DISPOSABLE:
        return True
    if words[0] in ("clean", "cleaning") and "up" not in words[:4] and ("data" in parts + words or has_extension(path)):
        return False
    return not _is_source(parts[-1:] if parts[0] == "" else parts, os.path.join(folder, path))


def _is_source(parts: list[str], path: str) -> bool:
    if "*" in parts[-1] and "." in parts[-1]:
        return parts[-1].endswith((*_SOURCE_FILES, ".md"))
    try:
        with os.scandir(path) as entries:
            found = any(entry.name.endswith(_SOURCE_FILES) for entry in islice(entries, _MOST_ENTRIES))
    except (OSError, ValueError):
        found = False
    return found or not _SOURCE.isdisjoint(parts)
