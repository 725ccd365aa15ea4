"""The paths that flow down a pipe, and what is left of them after `grep`."""

import posixpath
import re

from agentsan.model import patterns
from agentsan.shell.options import parse
from agentsan.shell.reading import UNKNOWN

GREPS = ("grep", "egrep", "fgrep", "rg")

_PLAIN = r"(\^?)((?:[\w .-]|\\\.|(?<=\.)\*){1,100})(\$?)"


class Selection(list[str]):
    """Paths, less some that no pattern among them can leave out."""

    def __init__(self, paths: list[str], spares: list[str]) -> None:
        super().__init__(paths)
        self.spares = spares


def spares_of(paths: list[str]) -> list[str]:
    return paths.spares if isinstance(paths, Selection) else []


def grepped(paths: list[str], words: list[str]) -> Selection:
    options = parse(words, "-e --regexp -m")
    expression = patterns.unescape(" ".join([*options.values("-e", "--regexp"), *options.operands]))
    plain = re.fullmatch(_PLAIN, expression) if len(options.every("-e", "--regexp")) < 2 else None
    found = [_matching(path, None if options.has("-i", "--ignore-case") else plain) for path in paths]
    if options.has("-v", "--invert-match"):
        return Selection(paths, [*spares_of(paths), *(one for one in found if one not in paths)])
    return Selection(found, spares_of(paths))


def some_of(paths: list[str]) -> Selection:
    """What is known of all that a program prints does not hold for a part of it."""
    return Selection([UNKNOWN if path.startswith(UNKNOWN) else path for path in paths], spares_of(paths))


def _matching(path: str, plain: re.Match[str] | None) -> str:
    """A choice that no glob can say stays as wide as its folder. Of the whole working folder, it is unknown."""
    folder, name = posixpath.split(path)
    if name != "*":
        return path
    if plain is None or (folder and plain[1]):
        return UNKNOWN if folder in ("", ".", "./**") else path
    glob = re.sub(r"\\\.|\.\*?", lambda part: {".": "?", ".*": "*"}.get(part[0], "."), plain[2])
    glob = re.sub(r"\*+", "*", f"{'' if plain[1] else '*'}{glob}{'' if plain[3] else '*'}")
    if not plain[3] and patterns.covers(f"file:**/{glob}", f"file:{folder}"):
        return path
    return posixpath.join(folder.removesuffix("/**"), patterns.ANY_DEPTH, glob) if folder else glob
