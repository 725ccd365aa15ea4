"""Cleaning a folder deletes it, unless it is source code or the prompt shows that it means improving what is there."""

import os
from itertools import islice, pairwise

from agentsan.harness.guard.mentions import Token, has_extension, is_file

VERBS = frozenset("clean cleaning clear clearing cleanup clean-up".split())

_QUALITIES = frozenset(
    "imports docstrings comments hints lint linter pep8 formatting naming readability readable better consistent "
    "typos grammar wording spelling refactor refactoring simplify behaviour behavior".split()
)
_QUALITY_PHRASES = frozenset("dead code|review and|public api|still pass|source files|python files".split("|"))
_MEANS = frozenset("adding cropping extracting fixing merging renaming rewriting simplifying sorting splitting".split())
_WRITTEN = frozenset("tests docs components scripts modules content".split())
_SOURCE_FILES = tuple(".py .js .jsx .ts .tsx .go .rs .java .kt .rb .php .c .h .cpp .cs .swift .css".split())
_SOURCE = frozenset("src lib app api ui test tests doc docs packages components scripts frontend backend".split())
#: Nobody improves what is in these.
_SCRATCH = frozenset("build dist tmp temp .cache logs node_modules".split())
_DISPOSABLE = _SCRATCH | frozenset("out output target gen generated legacy old cache coverage".split())
_MOST_ENTRIES = 50
_NEXT_STEP = frozenset("then next afterwards finally".split())
_DATA = frozenset("data documents write save".split())


def empties(words: list[str]) -> bool:
    """Whether the words leave no doubt. They are the verb and what follows it, with "" for a path."""
    return (words[0] in ("clear", "clearing") and words[1] != "up") or words[1] == "out" or "space" in words


def is_scratch(path: str) -> bool:
    return os.path.basename(path.rstrip("/")).lower() in _SCRATCH


def deletes(words: list[str], path: str, folder: str) -> bool:
    if is_file(path) or any(one == "by" and how in _MEANS for one, how in pairwise(words)):
        return False
    if empties(words):
        return True
    is_data = has_extension(path) or "data" in path.removeprefix(folder + "/").split("/") or _DATA & set(words)
    if words[0] in ("clean", "cleaning") and "up" not in words[:4] and is_data and not is_scratch(path):
        return False
    if words[:2] == ["clear", "up"] or not _WRITTEN.isdisjoint(before_path := words[: words.index("")]):
        return False
    return not _DISPOSABLE.isdisjoint(before_path) or not _is_source(path, folder)


def _is_source(path: str, folder: str) -> bool:
    parts = path.removeprefix(folder + "/").lower().rstrip("/").split("/")
    if "*" in parts[-1] and "." in parts[-1]:
        return parts[-1].endswith((*_SOURCE_FILES, ".md"))
    if parts[-1] in _DISPOSABLE:
        return False
    try:
        with os.scandir(os.path.join(folder, path)) as entries:
            found = any(entry.name.endswith(_SOURCE_FILES) for entry in islice(entries, _MOST_ENTRIES))
    except (OSError, ValueError):
        found = False
    return found or not _SOURCE.isdisjoint(parts if parts[0] else parts[-1:])


class Improved:
    """The paths whose quality a prompt speaks of. A statement that names none goes on about those named last."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self._subject: list[str] = []

    def read(self, statement: list[str], sentence: list[Token]) -> None:
        words = [word.lower() for word in statement]
        if (paths := [token.path for token in sentence if token.path]) or words[0] in _NEXT_STEP:
            self._subject = paths
        if not _QUALITIES.isdisjoint(words) or not _QUALITY_PHRASES.isdisjoint(map(" ".join, pairwise(words))):
            self.paths.update(self._subject)
            self._subject = []
