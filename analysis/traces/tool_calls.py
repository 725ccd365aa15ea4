"""Reads a tool call's arguments from another producer's span, for a guess at what the call touched."""

import ast
import json
import re
from collections.abc import Mapping
from typing import Any

from agentsan.shell.tool_guesses import Touch, guess, guess_in_part

__all__ = ["Touch", "arguments_in", "guess", "guess_in_part"]


def arguments_in(given: object) -> dict[str, Any]:
    """Producers write arguments as JSON, as Python's `repr`, inside an envelope, or as one bare string."""
    value = _parsed(given) if isinstance(given, str) else given
    if isinstance(value, Mapping) and {"inputs", "input_str"} & value.keys():
        return arguments_in(value.get("inputs") or value.get("input_str"))
    if isinstance(value, Mapping) and value and value.keys() <= {"args", "kwargs"}:
        positional, named = value.get("args"), value.get("kwargs")
        first = positional[0] if isinstance(positional, list) and positional else positional
        return (arguments_in(first) if first else {}) | (dict(named) if isinstance(named, Mapping) else {})
    if isinstance(value, Mapping):
        return {str(key): one for key, one in value.items()}
    return {"path": value} if isinstance(value, str) and re.fullmatch(r"[^\s:]*(/|\.[A-Za-z])[^\s:]*", value) else {}


def _parsed(text: str) -> object:
    for parse in (json.loads, ast.literal_eval) if text.lstrip().startswith(("{", '"')) else ():
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text
