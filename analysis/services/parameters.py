"""The values that a database span gives for its statement's parameters."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from agentsan.analysis.services.slots import Slot

_PREFIX = "db.query.parameter."
#: OpenTelemetry's instrumentations of Python's drivers put the `repr` of all the parameters here.
_AS_ONE = "db.statement.parameters"
_LONGEST = 20_000


def values_of(slots: Sequence[Slot], given: Mapping[str, Any]) -> list[str | None]:
    """None for a slot whose value is unknown."""
    known = _known([slot.parameter for slot in slots if slot.parameter], given)
    values = (known.get(slot.parameter) if slot.parameter else slot.literal for slot in slots)
    return [None if value is None else str(value) for value in values]


def _known(names: list[str], given: Mapping[str, Any]) -> dict[str, object]:
    if isinstance(text := given.get(_AS_ONE), str) and (found := _evaluated(text, names)):
        return found
    positions = [int(name) for name in names if name.isdecimal()]
    # The conventions count from 0. A producer that counts from 1 gives itself away by a parameter too many.
    if positions and f"{_PREFIX}0" not in given and f"{_PREFIX}{max(positions) + 1}" in given:
        return {str(position): given.get(f"{_PREFIX}{position + 1}") for position in positions}
    return {name: given.get(_PREFIX + name) for name in names}


def _evaluated(text: str, names: list[str]) -> dict[str, object]:
    """Empty unless there is one for each name. The rows of an `executemany` are no values."""
    try:
        value = ast.literal_eval(text) if len(text) <= _LONGEST else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return {}
    if isinstance(value, tuple | list):
        value = {str(position): one for position, one in enumerate(value)}
    if not isinstance(value, dict) or not value.keys() >= set(names):
        return {}
    return {name: value[name] for name in names if _is_plain(value[name])}


def _is_plain(value: object) -> bool:
    return isinstance(value, str | float) or (isinstance(value, int) and value.bit_length() <= 128)
