"""Turns a statement's values into digests, which say only whether two values are equal.

They are keyed with a secret that the processes of one command share and that no trace holds, so even a PIN
cannot be found by trying every number.
"""

import re
from collections.abc import Sequence
from typing import TypeGuard, TypeVar

from agentsan.instrument.digests import FROZEN_DICT
from agentsan.instrument.log import log
from agentsan.instrument.sql.templates import Slot
from agentsan.model import urls
from agentsan.model.unmocked import blake2s

#: A digest for each slot: several for an array, and None where the value is unknown.
Row = list[str | list[str] | None]
Kind = TypeVar("Kind")

MOST_ROWS = 500
_MOST_SLOTS = 2000
_LONGEST_KEY = 2000
_PRINTED_TYPES = ("uuid.UUID", "decimal.Decimal", "datetime.date", "datetime.datetime")
_SHOWABLE = re.compile(r"\w[\w.:-]{0,39}")


def is_a(value: object, kind: type[Kind]) -> TypeGuard[Kind]:
    """Unlike `isinstance`, it does not ask the value for its `__class__`, which would wake a lazy proxy."""
    return issubclass(type(value), kind)


def digests(slots: Sequence[Slot], parameters: object, labels: dict[str, str]) -> Row:
    """Adds to `labels` the keys that a report may show, by digest."""
    row: Row = []
    for slot in slots[:_MOST_SLOTS]:
        value = _value(slot, parameters)
        if type(value) is list:
            texts = [text for text in map(_text, value[:MOST_ROWS]) if text is not None]
            row.append(list(map(digest, texts)) if len(texts) == len(value) else None)
        elif (text := _text(value)) is None:
            row.append(None)
        else:
            row.append(digest(text))
            if slot.is_key and _SHOWABLE.fullmatch(text) and not urls.looks_like_token(text):
                labels[digest(text)] = text
    return row


def _value(slot: Slot, parameters: object) -> object:
    """Only built-in containers are looked into, so none of the program's code runs."""
    if slot.literal is not None:
        return slot.literal
    if is_a(parameters, dict):
        return dict.get(parameters, slot.name)
    if is_a(parameters, FROZEN_DICT):
        return FROZEN_DICT.get(parameters, slot.name)
    if is_a(parameters, list):
        parameters = tuple(list.__iter__(parameters))
    if is_a(parameters, tuple) and 0 <= slot.position < tuple.__len__(parameters):
        return tuple.__getitem__(parameters, slot.position)
    return None


def _text(value: object) -> str | None:
    """A database compares 7 with '7' as equal, more often than not."""
    if is_a(value, str):
        return str.__str__(value)
    if is_a(value, int):
        return int.__repr__(value) if int.bit_length(value) < 256 else None
    if type(value) is float:
        return repr(value).removesuffix(".0")
    if type(value) is bytes:
        return value.hex() if len(value) < 256 else None
    return str(value) if f"{type(value).__module__}.{type(value).__name__}" in _PRINTED_TYPES else None


def digest_of_key(value: object) -> str | None:
    """None for what is too long to be a key, and would take time."""
    text = _text(value)
    return digest(text) if text is not None and len(text) <= _LONGEST_KEY else None


def digest(text: str) -> str:
    return blake2s(text.encode(errors="backslashreplace"), key=log.salt, digest_size=6).hexdigest()
