"""The `depends_on` notes in a prompt."""

import re

from agentsan.harness.guard.outline import BULLET

#: After a plain word it is talked about: `Mention that depends_on: a is the syntax`.
_OPENING = r"(?:^|(?<=[.!?,;:(\[{)\u2014-]))[ \t>*`\"+-]{0,20}depends_on[*`\"]{0,2}[ \t]?[:=]"
_LIST = rf"[ \t*\r]*(?:\n{BULLET}.*)+"
_TO_THE_END_OF_A_SENTENCE = r"(?:\([^()\n]*\)|[^).\n]|\.(?!\s))*"
_NOTE = rf"(?im){_OPENING}(?=(.{{0,200}}))({_LIST}|{_TO_THE_END_OF_A_SENTENCE})"


def without_notes(text: str) -> str:
    return re.sub(_NOTE, "", text)


def names(text: str) -> set[str]:
    return {plain_name(name) for note in re.findall(_NOTE, text) for name in (note[0], *_names_in(note[1]))} - {""}


def _names_in(note: str) -> list[str]:
    """A name may itself hold a comma, a bracket or `and`, so each way to cut the note counts."""
    items = re.split(rf"[,;]|\n{BULLET}", note)
    return [note, *items, *(name for item in items for name in re.split(r"[(#]", item)[0].split(" and "))]


def plain_name(name: str) -> str:
    return name.strip(" \t\r\"'`[]{}*.").casefold()
