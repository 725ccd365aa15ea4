"""A glob lists a whole folder but depends on only some of its names. This finds out which."""

import fnmatch
import os
import re
from types import FrameType

_NOTHING = "(?!)"
_DEPTH = 5
_MAGIC = re.compile(r"[*?[]")


def pattern_behind(frame: FrameType | None) -> str:
    """A regular expression for the names that matter to the listing made in `frame`; "" for all of them."""
    for _ in range(_DEPTH):
        module = str(frame.f_globals.get("__name__")) if frame is not None else ""
        if frame is None or not (module in ("glob", "os") or module.startswith("pathlib")):
            break
        if (pattern := _pattern_of(frame)) is not None:
            # Python 3.14 ends it with `\z`, which the analyser's Python may be too old to read.
            return pattern[:-1] + "Z" if pattern.endswith(r"\z") else pattern
        frame = frame.f_back
    return ""


def _pattern_of(frame: FrameType) -> str | None:
    match frame.f_code.co_qualname:
        case "_glob1":
            return fnmatch.translate(os.fsdecode(frame.f_locals["pattern"]))
        case "_rlistdir":
            return _sought_below(frame) if frame.f_locals["dironly"] else ""
        case "_RecursiveWildcardSelector._iterate_directories":  # It looks for folders, and `mkdir` is harmless.
            return _NOTHING
        case "_WildcardSelector._select_from":
            return _source(frame.f_locals["self"].match)
        case name if name.endswith(".select_wildcard"):
            return _source(frame.f_locals.get("match"))
        case name if name.endswith(".select_recursive_step"):
            return _NOTHING if frame.f_locals.get("dir_only") else ""
    return None


def _sought_below(frame: FrameType) -> str:
    """For `**/NAMES`. `glob` goes on to look for those in each folder, but not in one that is missing."""
    while frame.f_back is not None and frame.f_back.f_globals is frame.f_globals:
        above = frame.f_back
        if frame.f_code.co_name == above.f_code.co_name == "_iglob":
            names = os.fsdecode(above.f_locals["basename"])
            return fnmatch.translate(names) if _MAGIC.search(names) and not above.f_locals["dironly"] else _NOTHING
        frame = above
    return _NOTHING


def first_listing(pattern: str) -> tuple[str, str] | None:
    """The one folder in which the nearest matches lie, if there is one, and an expression for their names."""
    folder, _, names = pattern.rpartition("/")
    parts = [part for part in folder.split("/") if part != "**"]
    if names == "**" or not _MAGIC.search(names) or any(map(_MAGIC.search, parts)):
        return None
    return "/".join(parts), fnmatch.translate(names)


def _source(match: object) -> str:
    return str(getattr(getattr(match, "__self__", None), "pattern", ""))
