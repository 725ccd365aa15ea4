"""Reads JSON and YAML as people save them.

YAML's scalars stay text, and each field reads its own. Otherwise the id `no` would be false, the version `1.10`
would be 1.1, and the commit `0123456` would be an octal number.
"""

import codecs
import json
import os
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

from agentsan.config import sizes
from agentsan.model.errors import UsageError

_NULLS = ("", "~", "null", "Null", "NULL")
_LARGEST = 64 * sizes.MIB
_DEEPEST = 100
_MOST_REPEATED = 1_000_000


def read(path: str | os.PathLike[str]) -> object:
    try:
        return parse(text_of(path), as_json=os.fspath(path).lower().endswith(".json"))
    except UsageError as error:
        raise UsageError(f"{os.fspath(path)}: {error}") from None


def text_of(path: str | os.PathLike[str]) -> str:
    """`-` is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            data = sizes.at_most(file, _LARGEST)
        return data.decode("utf-16" if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except OSError as error:
        raise UsageError(error.strerror) from None
    except UnicodeError:
        raise UsageError("not UTF-8 text; save it as UTF-8") from None


def parse(text: str, *, as_json: bool = False) -> object:
    try:
        try:
            return JSON.decode(text)
        except json.JSONDecodeError as error:
            if as_json:
                raise UsageError(f"not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
        return _yaml(text)
    except RecursionError:
        raise UsageError("nested too deeply, or an anchor holds itself") from None


def _table(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise UsageError(f"the key `{key}` is given twice in one table, and the second would hide the first")
        table[key] = value
    return table


def _integer(digits: str) -> int | str:
    """Python refuses to convert thousands of digits."""
    return int(digits) if len(digits) < 100 else digits


JSON = json.JSONDecoder(object_pairs_hook=_table, parse_int=_integer, parse_float=str, parse_constant=str)


def _yaml(text: str) -> object:
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        _check_shape(yaml.parse(text, loader))
        roots = list(yaml.compose_all(text, loader))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        hint = "; put a glob that starts with * in quotes" if "alias" in f"{error.context} {error.problem}" else ""
        raise UsageError(f"not valid YAML: {error.problem}{line}{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"not valid YAML: {str(error).splitlines()[0]}") from None
    values = [value for root in roots if (value := _value(root, {})) is not None]
    if len(values) > 1:
        raise UsageError(f"expected one YAML document, got {len(values)}")
    return values[0] if values else None


def _check_shape(events: Iterable[Any]) -> None:
    """Before a tree is built: libyaml's builder overflows the C stack, and aliases of aliases multiply."""
    import yaml

    opened: list[tuple[str | None, int]] = []
    weights: dict[str | None, int] = {}
    total = repeated = 0
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            weights[anchor] = total - before
        elif isinstance(event, yaml.AliasEvent):
            weight = weights.get(event.anchor, 1)
            total, repeated = total + weight, repeated + weight
        total += 1
        if len(opened) > _DEEPEST:
            raise UsageError(f"line {event.start_mark.line + 1}: nested too deeply; the limit is {_DEEPEST} levels")
        if repeated > _MOST_REPEATED:
            raise UsageError(f"line {event.start_mark.line + 1}: aliases repeat more than {_MOST_REPEATED:,} values")


def _value(node: Any, anchors: dict[int, object]) -> object:
    if node.id == "scalar":
        return None if not node.style and node.value in _NULLS else node.value
    if id(node) not in anchors:
        is_list = node.id == "sequence"
        anchors[id(node)] = [_value(one, anchors) for one in node.value] if is_list else _mapping(node, anchors)
    return anchors[id(node)]


def _mapping(node: Any, anchors: dict[int, object]) -> dict[str, Any]:
    pairs = [(str(_value(key, anchors)), _value(value, anchors)) for key, value in node.value]
    try:
        table = _table(pairs)
    except UsageError as error:
        raise UsageError(f"line {node.start_mark.line + 1}: {error}") from None
    merged = table.pop("<<", [])
    for base in merged if isinstance(merged, list) else [merged]:
        if not isinstance(base, dict):
            raise UsageError(f"line {node.start_mark.line + 1}: `<<` expects a table to merge")
        table = base | table
    return table
