"""Looks at the program's values without keeping them, and without running any of its code."""

import sys
from collections import Counter, OrderedDict, defaultdict, deque
from enum import Enum
from itertools import islice
from typing import Any, Final

MISSING: Final = object()
UNKNOWN: Final = object()

_ATOMS = (str, int, float, bytes, bool, type(None))
MAPPINGS: Final = (dict, defaultdict, OrderedDict, Counter)
CONTAINERS: Final = (list, set, deque, *MAPPINGS)
_LOOKED_AT = 16
#: Asking a class for these would run its metaclass's `__getattribute__`.
bases_of, members_of, name_of_class, _weak_offset = (
    vars(type)[name].__get__ for name in ("__mro__", "__dict__", "__name__", "__weakrefoffset__")
)


def is_alone(box: list[Any]) -> bool:
    """Whether nothing else refers to the list's one item. The caller must first delete its own name for it.

    A parameter will not do: from Python 3.14 it may only borrow the reference of its caller's variable.
    """
    return sys.getrefcount(box[0]) <= 2  # The list, and the argument of that call.


def is_referable(value: object) -> bool:
    return bool(_weak_offset(type(value)))


def is_one_of(value: object, kinds: tuple[type, ...]) -> bool:
    kind = type(value)
    return type(kind) is type and kind in kinds  # Another metaclass may define equality.


def is_atom(value: object) -> bool:
    return is_one_of(value, _ATOMS)


def is_flag(value: object) -> bool:
    return value is None or value is MISSING or type(value) is bool or issubclass(type(value), Enum)


def slot_of(key: Any) -> object:
    """What stands for a key in our tables, or None for a key whose equality is the program's own business."""
    kind = type(key)
    if kind is int:
        return key
    if kind is str or is_atom(key) or (kind is tuple and all(is_atom(part) for part in key)):
        return (hash(key),)
    return (id(key),) if issubclass(kind, Enum) else None


def identity(value: Any) -> object:
    """The same for as long as a place holds the same value, and a container the same number of items."""
    if is_atom(value):
        return hash(value)
    return id(value), len(value) if is_one_of(value, CONTAINERS) else 0


def likeness(value: Any, depth: int = 2) -> object:
    """The same for equal plain data."""
    if is_atom(value):
        return hash(value)
    if not depth or not is_one_of(value, (tuple, *CONTAINERS)) or len(value) > _LOOKED_AT:
        return identity(value)
    try:
        parts = [*islice(value.items() if isinstance(value, dict) else value, _LOOKED_AT)]
    except RuntimeError:  # Another thread is changing it.
        return identity(value)
    return hash(tuple(likeness(part, depth - (not isinstance(value, dict))) for part in parts))
