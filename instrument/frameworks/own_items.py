"""Tells a branch's own value in a cache from a filling, which any branch may redo."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from agentsan.instrument.memory import callers, values
from agentsan.instrument.recent import Recent
from agentsan.instrument.sql.values import digest
from agentsan.instrument.strands import current

_MOST_PARTS = 1000


@dataclass(slots=True)
class _Dealings:
    """Of one strand with one item."""

    is_informed: bool = False  # It has looked at what others left there.
    owners: frozenset[object] = frozenset()  # The functions that take the present value for their own.


_dealings: Recent[_Dealings] = Recent(10_000)


def _with(item: str) -> _Dealings:
    key = current().key, item
    return _dealings.get(key) or _dealings.add(key, _Dealings())


def look(item: str, method: str) -> bool:
    """Whether it is a read-back."""
    dealings = _with(item)
    dealings.is_informed |= not dealings.owners
    return bool(dealings.owners) and callers.is_relied_on(dealings.owners, method)


def store(item: str, method: str, value: object) -> str:
    """For a branch's own value, a digest that equal values share in every process. Otherwise empty."""
    dealings = _with(item)
    dealings.owners = frozenset() if dealings.is_informed or values.is_flag(value) else callers.owners_of_item(method)
    return digest(_outline(value)) if dealings.owners else ""


def remove(item: str) -> None:
    _with(item).owners = frozenset()


def _outline(value: object) -> str:
    """What cannot be compared without running the program's code, or in good time, is taken to be equal."""
    parts: list[Any] = [value]
    for part in parts:
        if values.is_one_of(part, (list, tuple, *values.MAPPINGS)):
            parts += islice(dict.items(part) if isinstance(part, dict) else part, _MOST_PARTS - len(parts))
    atoms = (hex(part) if type(part) is int else repr(part) for part in parts if values.is_atom(part))
    return "\n".join(sorted(atoms))  # Equal dicts may differ in order.
