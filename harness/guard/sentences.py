"""Cuts a line of a prompt into statements of tokens."""

import re
from collections.abc import Iterator

QUOTES = "`\"'\u201c\u2018"

_QUOTED = r"""`[^`]+`|"[^"]+"|(?<!\w)'[^']+'(?!\w)|\u201c[^\u201c\u201d]+\u201d"""
_TOKEN = _QUOTED + r"""|[,;()\u2014]|:(?!\S)|(?:[^\s,;()`":{\u2014]|:(?=\S)|\{[^\s{}"]*\})+"""
_CONDITIONS = frozenset("if unless when once since because without although instead rather".split())


def split(line: str) -> list[str]:
    return re.split(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!\s\.)\s+", line)


def statements(line: str) -> Iterator[list[str]]:
    for sentence in split(line):
        yield from _statements(tokens(sentence.rstrip("!?")))


def _statements(sentence: list[str]) -> Iterator[list[str]]:
    """A negation does not reach past `;`, `but`, `, so` or `, just`, nor out of a condition that opens the sentence."""
    start = 0
    for at, token in enumerate(sentence):
        ends_condition = token == "," and not start and sentence[0].lower() in _CONDITIONS
        turns = token in ("so", "just") and sentence[at - 1] in (",", "-", "\u2014")
        instead = token.lower() == "instead" and sentence[at + 1 : at + 2] != ["of"]
        if ends_condition or turns or instead or token.lower() in (";", "but"):
            yield sentence[start:at]
            start = at + 1
    yield sentence[start:]


def tokens(text: str) -> list[str]:
    found = (_trimmed(token) for token in re.findall(_TOKEN, text))
    return [token for token in found if token]


def _trimmed(token: str) -> str:
    if token[0] in QUOTES:
        return token
    token = token.rstrip(".!?") if token.strip("./") else token * (token != ".")
    if token[:1] + token[-1:] in ("[]", "<>") and token[1:2] in ("/", ".", "~"):
        return token[1:-1]
    bold = token.startswith("**") and not token.startswith("**/")
    return token.strip("*") if bold else token.removesuffix("**") if token[-3:-2].isalnum() else token
