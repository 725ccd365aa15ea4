"""Reads `# agentsan: ignore[rule] reason` from the program's source."""

import os
import re
import tokenize
from collections.abc import Iterable, Iterator
from contextlib import suppress

_COMMENT = re.compile(r"#\s*agentsan:\s*ignore\s*\[([^]]*)\][\s:-]*(.*)")
_LAYOUT = (tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENCODING)
_LARGEST_FILE = 10_000_000


def source_of(path: str) -> bytes:
    """Empty if the file is gone, or too large to be a program's."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_FILE:
            with open(path, "rb") as file:
                return file.read()
    return b""


def reasons_in(path: str) -> dict[tuple[int, str], str]:
    """By line and rule. A file that is gone, or is not Python, has none."""
    found: dict[tuple[int, str], str] = {}
    with suppress(ValueError, SyntaxError, tokenize.TokenError):
        if b"agentsan:" in (source := source_of(path)):
            lines = source.splitlines(keepends=True)
            for covered, match in _comments(tokenize.tokenize(iter([*lines, b""]).__next__)):
                rules = [rule.strip() for rule in match[1].split(",")]
                found |= {(line, rule): match[2].strip() or "no reason given" for line in covered for rule in rules}
    return found


def _comments(tokens: Iterable[tokenize.TokenInfo]) -> Iterator[tuple[range, re.Match[str]]]:
    """A comment covers every line of its statement, since formatters move it. On its own line, it covers the next."""
    first, pending = 0, []
    for token in tokens:
        if token.type == tokenize.COMMENT:
            pending += list(_COMMENT.finditer(token.string))
        elif token.type == tokenize.NEWLINE:
            yield from ((range(first, token.start[0] + 1), match) for match in pending)
            first, pending = 0, []
        elif token.type not in _LAYOUT:
            first = first or token.start[0]
        elif token.type == tokenize.NL and not first and not token.line.strip():
            pending = []
