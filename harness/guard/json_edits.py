"""Adds an item to JSON text, or takes one out, and leaves every other character as it is.

Parsing and writing again would respell numbers and escapes, reflow lists, and drop a key that is given twice.
"""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

#: The keys and indexes that lead to a value.
Route = Sequence[str | int]

#: Python refuses an integer of thousands of digits, and no number's value matters here.
DECODER = json.JSONDecoder(parse_int=float)

_BETWEEN = re.compile(r"[\s,:]*")


class _Item(NamedTuple):
    key: str | int
    start: int  # Of its key, if it has one.
    value: int
    end: int


def with_item(text: str, route: Route, value: object, key: str | None = None) -> str:
    """The item goes last in its list, or with a key in its object. The text must be valid JSON."""
    opening, items, closing = _container(text, route)
    newline = "\r\n" if "\r\n" in text else "\n"
    step = found[1] if (found := re.search(r'^([ \t]+)"', text, re.MULTILINE)) else "  "
    outer, inner = newline + step * len(route), newline + step * (len(route) + 1)
    label = "" if key is None else f"{json.dumps(key)}: "
    item = inner + label + json.dumps(value, indent=step, ensure_ascii=False).replace("\n", inner)
    if not items:
        return text[: opening + 1] + item + outer + text[closing:]
    return f"{text[: items[-1].end]},{item}{text[items[-1].end :]}"


def without_item(text: str, route: Route) -> str:
    """Undoes `with_item`."""
    opening, items, closing = _container(text, route[:-1])
    at = _place(items, route[-1])
    if len(items) == 1:
        return text[: opening + 1] + text[closing:]
    start, end = (items[at - 1].end, items[at].end) if at else (items[0].start, items[1].start)
    return text[:start] + text[end:]


def _container(text: str, route: Route) -> tuple[int, list[_Item], int]:
    """Where the list or object opens, its items, and where it closes."""
    opening = _skip(text, 0)
    items, closing = _items(text, opening)
    for key in route:
        opening = items[_place(items, key)].value
        items, closing = _items(text, opening)
    return opening, items, closing


def _items(text: str, opening: int) -> tuple[list[_Item], int]:
    items: list[_Item] = []
    start = _skip(text, opening + 1)
    while text[start] not in "]}":
        key, after_key = DECODER.raw_decode(text, start) if text[opening] == "{" else (len(items), start)
        value = _skip(text, after_key)
        items.append(_Item(key, start, value, DECODER.raw_decode(text, value)[1]))
        start = _skip(text, items[-1].end)
    return items, start


def _place(items: list[_Item], key: str | int) -> int:
    """Of a key that is given twice, the last counts."""
    return max(at for at, item in enumerate(items) if item.key == key)


def _skip(text: str, at: int) -> int:
    return found.end() if (found := _BETWEEN.match(text, at)) else at
