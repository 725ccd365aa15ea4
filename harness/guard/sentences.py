"""Cuts a prompt into sentences of tokens, and drops what is negated."""

import re
from collections.abc import Iterator

QUOTES = "`\"'\u201c\u2018"

_QUOTED = r"""`[^`]+`|"[^"]+"|(?<!\w)'[^']+'(?!\w)|\u201c[^\u201d]+\u201d"""
_TOKEN = _QUOTED + r"""|[,;()\u2014]|:(?!\S)|(?:[^\s,;()`":{\u2014]|:(?=\S)|\{[^\s{}]*\})+"""
_BULLET = r"\s*(?:[-*\u2022]|\d+[.)])\s+"
_NEGATORS = frozenset(
    "not never no nothing nor neither cannot dont without avoid avoiding except excluding ignore ignoring skip "
    "off-limits untouched alone forbidden refrain".split()
)
_NEGATING_PAIRS = frozenset(
    {("off", "limits"), ("stay", "out"), ("keep", "out"), ("stay", "away"), ("other", "than"), ("hands", "off")}
)
_BOUNDARIES = frozenset(
    ", ( and if so because since as once after before that which when unless while - \u2014".split()
)
_SELF_BOUNDING = frozenset("without avoiding except excluding ignoring other".split())
_CONDITIONS = frozenset("if unless when once since because without although".split())
_QUESTIONS = ("why", "whether")
_NOT_COMMANDS = frozenset("in under inside within for the both as regarding".split())


def affirmed(prompt: str) -> Iterator[list[str]]:
    for line in _lines(prompt):
        for sentence in re.split(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!\s\.)\s+", line):
            yield from map(_before_negation, _statements(tokens(sentence.rstrip("!?"))))


def _statements(sentence: list[str]) -> Iterator[list[str]]:
    """A negation does not reach past `;`, `but`, `, so` or `, just`, nor out of a condition that opens the sentence."""
    start = 0
    for at, token in enumerate(sentence):
        ends_condition = token == "," and not start and sentence[0].lower() in _CONDITIONS
        turns = token in ("so", "just") and sentence[at - 1] in (",", "-", "\u2014")
        if ends_condition or turns or token.lower() in (";", "but", "instead"):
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


def _lines(prompt: str) -> Iterator[str]:
    """Each item of a list is read as the end of the line that introduces it: `Delete these: a`."""
    heading = ""
    for line in _unwrapped(prompt.replace("\u2019", "'")):
        if bullet := re.match(_BULLET, line):
            yield f"{heading} {line[bullet.end() :]}"
        elif len(line.split()) == 1 and not line.rstrip("* \t").endswith(":"):
            yield f"{heading} {line}"
        elif line.strip():
            heading = line.strip("*# \t") if line.rstrip("* \t").endswith(":") or line.startswith("#") else ""
            heading = heading.rstrip(":*")[-200:] + ":" if heading else ""
            yield line


def _unwrapped(text: str) -> list[str]:
    """Joins the lines of a sentence that was broken after a plain word."""
    lines = [""]
    for line in text.splitlines():
        last, goes_on = lines[-1], line.strip() and not line.lstrip()[0].isupper() and not re.match(_BULLET, line)
        if goes_on and last[:1].isupper() and last[-40:].rpartition(" ")[2].isalpha():
            lines[-1] += " " + line.strip()
        else:
            lines.append(line.rstrip())
    return lines


def exceptions(prompt: str) -> Iterator[list[str]]:
    """What follows `except` and its like, to the end of the clause."""
    for found in re.finditer(
        r"(?i)\b(?:except|excluding|other than|but not)\b(.{1,500}?)(?:[.;](?:\s|$)|\n|$)", prompt
    ):
        words = tokens(found[1])
        yield words[: words.index("then")] if "then" in words else words


def _ends_in_question(words: list[str]) -> bool:
    """`Find out why a/ does not build` forbids nothing."""
    return next((word for word in reversed(words) if word in _BOUNDARIES or word in _QUESTIONS), "") in _QUESTIONS


def _before_negation(sentence: list[str]) -> list[str]:
    """Of `Fix a/ and do not touch b/`, the first clause stands. Of `a/ and b/ must not change`, nothing does."""
    words = [token.lower() for token in sentence]
    for at, (word, following) in enumerate(zip(words, [*words[1:], ""], strict=False)):
        negates = word in _NEGATORS or word.endswith("n't") or (word, following) in _NEGATING_PAIRS
        asked_about = words[0].isalpha() and words[at - 1] != "," and _ends_in_question(words[max(at - 12, 0) : at])
        if negates and not asked_about and following not in ("forget", "only", "longer", "hesitate", "matter"):
            if not words[0].isalpha() or words[0] in _NOT_COMMANDS:
                return []
            if word in _SELF_BOUNDING or (word == "no" and words[at - 1] == "with"):
                return sentence[:at]
            return sentence[: max((index for index in range(at) if words[index] in _BOUNDARIES), default=0)]
    return sentence
