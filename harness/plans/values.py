"""Reads single values of a task file or a plan, forgiving how they are typed but never guessing what they mean."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from enum import StrEnum
from typing import Any, TypeVar

from agentsan.config import fields

Value = TypeVar("Value")
Choice = TypeVar("Choice", bound=StrEnum)
Reader = Callable[[object, str], Value]

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_THEIRS = ("metadata", "$schema", "$comment")
_WHOLE = re.compile(r"[+-]?\d{1,18}(?=(\.0*)?$)")
_SEVERAL = re.compile(r"[,;](?![^{]*\})|\n|^-\S.* -\S")  # The last is a YAML list with no space after its dashes.


def table(value: object, where: str, keys: Collection[str] | None) -> Mapping[str, Any]:
    """`metadata` and keys that start with `x-` are the author's own. Any other unknown key is an error."""
    given = fields.table(value, where)
    ours = {key: one for key, one in given.items() if key not in _THEIRS and not str(key).startswith("x-")}
    return fields.table(ours, where, keys)


def optional(entry: Mapping[str, Any], key: str, where: str, read: Reader[Value]) -> Value | None:
    value = entry.get(key)
    return None if value is None or value == "" else read(value, f"{where}.{key}" if where else key)


def name(value: object, where: str) -> str:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    text = fields.text(str(value) if is_number or isinstance(value, os.PathLike) else value, where).strip()
    if not text.isascii() and any("\ud800" <= c <= "\udfff" for c in text):
        raise fields.wrong(where, "printable text", value)
    return text


def items(value: object, where: str, read: Reader[Value]) -> tuple[Value, ...]:
    """One value stands for a list of one, and nothing for an empty list."""
    if value is None or value == "":
        return ()
    if not isinstance(value, list | tuple):
        return (read(value, where),)
    return tuple(read(item, f"{where}[{index}]") for index, item in enumerate(value))


def names(value: object, where: str) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        raise fields.wrong(where, "a list of strings", value)
    if isinstance(value, str) and _SEVERAL.search(value.strip()):  # As one name, it would hide all the real ones.
        raise fields.wrong(where, "a list, such as [a, b]", value)
    return items(value, where, name)


def number(value: object) -> Any:
    """The number that a text spells; anything else is left for the field to refuse."""
    if not isinstance(value, str):
        return value
    if whole := _WHOLE.match(value.strip()):
        return int(whole[0])
    try:
        return float(value)
    except ValueError:
        return value


def seconds(value: object, where: str) -> float:
    return float(fields.amount(number(value), where))


def whole(value: object, where: str) -> int:
    if not isinstance(read := number(value), int) or isinstance(read, bool):
        raise fields.wrong(where, "a whole number", value)
    return read


def flag(value: object) -> object:
    return _FLAGS.get(value.strip().lower(), value) if isinstance(value, str) else value


def choice(kind: type[Choice]) -> Reader[Choice]:
    def read(value: object, where: str) -> Choice:
        try:
            return kind(value.strip().lower() if isinstance(value, str) else "")
        except ValueError:
            raise fields.wrong(where, f"one of {', '.join(kind)}", value) from None

    return read
