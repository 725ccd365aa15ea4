"""Reads a tool call's arguments from another producer's span, for a guess at what the call touched."""

import ast
import json
import re
from collections.abc import Mapping
from typing import Any

from agentsan.shell.tool_guesses import Touch, guess, guess_in_part

__all__ = ["Touch", "arguments_in", "guess", "guess_in_part"]


def arguments_in(given: object, parameters: object = None) -> dict[str, Any]:
    """Producers write arguments as JSON, as Python's `repr`, inside an envelope, or as one bare string.

    `parameters` is the tool's schema, which gives names to positional arguments.
    """
    value = _parsed(given) if isinstance(given, str) else given
    if isinstance(value, Mapping) and {"inputs", "input_str"} & value.keys():
        return arguments_in(value.get("inputs") or value.get("input_str"))
    if isinstance(value, Mapping) and value and value.keys() <= {"args", "kwargs", "sanitize_inputs_outputs"}:
        positional, named = value.get("args"), value.get("kwargs")
        return _named(positional, parameters) | (dict(named) if isinstance(named, Mapping) else {})
    if isinstance(value, Mapping):
        return {str(key): one for key, one in value.items()}
    return {"path": value} if isinstance(value, str) and re.fullmatch(r"[^\s:]*(/|\.[A-Za-z])[^\s:]*", value) else {}


def _named(positional: object, parameters: object) -> dict[str, Any]:
    values = positional if isinstance(positional, list) else [positional]
    schema = _parsed(parameters) if isinstance(parameters, str) else None
    names = schema.get("properties", schema) if isinstance(schema, dict) else None
    if isinstance(names, dict) and names and values and positional and not isinstance(values[0], Mapping):
        return dict(zip(map(str, names), values, strict=False))
    return arguments_in(values[0]) if values and values[0] else {}


def _parsed(text: str) -> object:
    for parse in (json.loads, ast.literal_eval) if text.lstrip().startswith(("{", '"')) else ():
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text
