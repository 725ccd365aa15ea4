"""The `depends_on` notes in a prompt."""

import re

from agentsan.harness.guard.negation import is_order
from agentsan.harness.guard.outline import BULLET

#: After a plain word it is talked about: `Mention that depends_on: a is the syntax`.
_OPENING = r"(?:^|(?<=[.!?,;:(\[{)\u2014-]))[ \t>*`\"+-]{0,20}depends_on[*`\"]{0,2}[ \t]?[:=]"
_LIST = rf"[ \t*\r]*(?:\n{BULLET}.*)+"
_TO_THE_END_OF_A_SENTENCE = r"(?:\([^()\n]*\)|[^).\n]|\.(?!\s))*"
_TURN = r"(?<=\S)(?:,? then |; | [-\u2014] )"
_NOTE = rf"(?im){_OPENING}(?=(.{{0,200}}))({_LIST}|{_TO_THE_END_OF_A_SENTENCE})"


def without_notes(text: str) -> str:
    return re.sub(_NOTE, lambda note: _order_after(note[2]), text)


def _order_after(note: str) -> str:
    """A name may itself be an order, so only `then`, a dash or a semicolon shows that one follows the names."""
    rest = re.split(_TURN, note, maxsplit=1)[1:] if "\n" not in note else []
    return f" {rest[0]}" if rest and is_order(rest[0].split()[:4]) else ""


def names(text: str) -> set[str]:
    return {plain_name(name) for note in re.findall(_NOTE, text) for name in (note[0], *_names_in(note[1]))} - {""}


def _names_in(note: str) -> list[str]:
    """A name may itself hold a comma, a bracket or `and`, so each way to cut the note counts."""
    items = re.split(rf"[,;]|\n{BULLET}", note)
    return [
        note,
        re.split(_TURN, note)[0],
        *items,
        *(name for item in items for name in re.split(r"[(#]", item)[0].split(" and ")),
    ]


def plain_name(name: str) -> str:
    return name.strip(" \t\r\"'`[]{}*.").casefold()
