"""Resources as people write them, with globs, and whether two of them overlap.

A pattern is a normalised resource in which `*`, `?`, `[...]` and `**` are wildcards. It stands for whatever it
matches and everything below that.
"""

import fnmatch
import functools
import posixpath
import re
from typing import Final

from agentsan.model import urls
from agentsan.model.resources import FILE
from agentsan.model.unpatched import os

ANY_DEPTH: Final = "**"

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9_+.-]+):")
_WILDCARD = re.compile(r"[*?]|\[[^/]+\]")
_ESCAPED = re.compile(r"\[([*?\[])\]")
_TOKEN = re.compile(r"\[!?\]?[^\]]*\]|.", re.DOTALL)
_FILE_NAME = re.compile(
    r".+\.[A-Za-z][A-Za-z0-9]{0,6}|(?:Make|Docker|Proc|Gem|Pip|Rake|Jenkins)file|LICEN[CS]E|README|CHANGELOG|NOTICE"
    r"|CODEOWNERS|\.(?:\w+ignore|gitattributes|editorconfig|python-version)"
)


def normalise(text: str, base: str = "", *, follow_links: bool = False) -> str:
    """One spelling for each resource. A bare string is a file, relative to `base` if one is given."""
    scheme = _SCHEME.match(text)
    if scheme is None or scheme[1].lower() == "file":
        path = text[scheme.end() :] if scheme else text
        return FILE + _file_path(path[2:] if scheme and path.startswith("///") else path, base, follow_links)
    if text[scheme.end() :].startswith("//"):
        return urls.without_credentials(text.replace(escape("?"), "?")).rstrip("/")
    return f"{scheme[1].lower()}:{'/'.join(part for part in text[scheme.end() :].split('/') if part)}"


def _file_path(path: str, base: str, follow_links: bool) -> str:
    path = posixpath.join(escape(base), os.path.expanduser(path))
    if not follow_links:
        return posixpath.normpath(path)
    fixed = stem(path)
    real = os.path.realpath(unescape(fixed) or ("/" if path.startswith("/") else "."))
    return posixpath.normpath(posixpath.join(escape(real), path[len(fixed) :].lstrip("/")))


def escape(literal: str) -> str:
    """The pattern that matches exactly this text."""
    return re.sub(r"[*?\[]", r"[\g<0>]", literal) if "*" in literal or "?" in literal or "[" in literal else literal


def unescape(pattern: str) -> str:
    return _ESCAPED.sub(r"\1", pattern) if "[" in pattern else pattern


def is_glob(pattern: str) -> bool:
    return _WILDCARD.search(_ESCAPED.sub("_", pattern) if "[" in pattern else pattern) is not None


def stem(pattern: str) -> str:
    """The leading parts that have no wildcard. All that a pattern matches is at or below its stem."""
    if not is_glob(pattern):
        return pattern
    parts = pattern.split("/")
    return "/".join(parts[: next(index for index, part in enumerate(parts) if is_glob(part))])


def is_file_name(name: str) -> bool:
    """It has an extension, or is a name such as `Makefile`."""
    return _FILE_NAME.fullmatch(name) is not None


def covers(pattern: str, resource: str) -> bool:
    """Whether an actual resource, taken literally, is one that the pattern stands for."""
    (scheme, mine), (other_scheme, theirs) = _split(pattern), _split(resource)
    if scheme != other_scheme:
        return False
    places = {0}
    for part in mine:
        if part == ANY_DEPTH:
            places = set(range(min(places), len(theirs) + 1))
        else:
            places = {at + 1 for at in places if at < len(theirs) and _matches(part, theirs[at])}
        if not places:
            return False
    return True


def overlap(one: str, other: str) -> bool:
    """Whether some resource belongs to both patterns.

    What has a file's name is taken to have nothing below it, unless the other side spells it out as
    a folder. Otherwise `**/*.md` would overlap `**/*.py`, by way of a folder called `a.md`.
    """
    (scheme, left), (other_scheme, right) = _split(one), _split(other)
    if scheme != other_scheme:
        return False
    files = scheme + ":" == FILE
    # A state is how many parts of each side are matched, and whether each side's last was spelt out with no wildcard.
    work, seen = [(0, 0, False, False)], set()
    while work:
        if (state := work.pop()) in seen:
            continue
        seen.add(state)
        i, j, left_spelt, right_spelt = state
        if i == len(left) and _reaches(left, right[j:], files and not right_spelt):
            return True
        if j == len(right) and _reaches(right, left[i:], files and not left_spelt):
            return True
        if i < len(left) and j < len(right):
            work += _steps(left[i], right[j], i, j)
    return False


def _steps(mine: str, theirs: str, i: int, j: int) -> list[tuple[int, int, bool, bool]]:
    if ANY_DEPTH in (mine, theirs):
        return [(i + 1, j, False, False), (i, j + 1, False, False)]
    return [(i + 1, j + 1, not is_glob(mine), not is_glob(theirs))] if _names_overlap(mine, theirs) else []


def _reaches(finished: tuple[str, ...], rest: tuple[str, ...], may_be_file: bool) -> bool:
    """Whether a pattern that is matched to its end also stands for the rest of the other, as being below it."""
    is_file = may_be_file and bool(finished) and is_file_name(finished[-1])
    return not is_file or all(part == ANY_DEPTH for part in rest)


@functools.lru_cache(maxsize=65536)
def _split(pattern: str) -> tuple[str, tuple[str, ...]]:
    scheme, _, path = pattern.partition(":")
    path = path.removeprefix("./").lstrip("/") if scheme == "git" else path
    return scheme, () if path in ("", ".") else tuple(path.rstrip("/").split("/"))


def _matches(part: str, name: str) -> bool:
    return part == name or fnmatch.fnmatchcase(name, part)  # Equal counts: `[id].tsx` may be the file's very name.


def _names_overlap(one: str, other: str) -> bool:
    if not is_glob(one) or not is_glob(other):
        return _matches(other, unescape(one)) if not is_glob(one) else _matches(one, unescape(other))
    left, right = _TOKEN.findall(one), _TOKEN.findall(other)
    work, seen = [(0, 0)], set()
    while work:
        if (state := work.pop()) in seen:
            continue
        seen.add(state)
        i, j = state
        if i == len(left) and j == len(right):
            return True
        if "*" in (*left[i : i + 1], *right[j : j + 1]):
            work += [(a, b) for a, b in ((i + 1, j), (i, j + 1)) if a <= len(left) and b <= len(right)]
        elif i < len(left) and j < len(right) and _share_a_character(left[i], right[j]):
            work.append((i + 1, j + 1))
    return False


def _share_a_character(one: str, other: str) -> bool:
    # If two sets of ranges meet, they meet at the end of a range or just beside one.
    codes = {ord(c) + step for c in one + other for step in (-1, 0, 1)}
    candidates = (chr(code) for code in codes if 0 < code < 0x110000)
    return any(fnmatch.fnmatchcase(c, one) and fnmatch.fnmatchcase(c, other) for c in candidates)
