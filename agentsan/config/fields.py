"""Checks the values of a file that a person wrote. Each error names the field and what was expected."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from agentsan.model import spending
from agentsan.model.errors import UsageError, suggestion
from agentsan.model.registry import RateLimit, Registered

_RATE = re.compile(r"\s*(\d{1,18})\s*(?:/|per)\s*(\d{1,18}(?:\.\d+)?)?\s*([a-z]+)\s*", re.IGNORECASE)
_UNITS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hour": 3600, "day": 86400}
_MOST = 10**18
_FLAGS = ("mutable", "commutative", "idempotent", "read_only")


def wrong(where: str, expected: str, value: object) -> UsageError:
    shown = repr(value)
    return UsageError(f"{where}: expected {expected}, got {shown if len(shown) <= 60 else shown[:57] + '...'}")


def table(value: object, where: str, keys: Collection[str] | None = None) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise wrong(where, "a table of keys and values", value)
    for key in value:
        if keys is not None and key not in keys:
            raise UsageError(f"{where}: unknown key `{key}`; {suggestion(str(key), keys)}")
    return value


def text(value: object, where: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise wrong(where, "some text", value)
    if "\0" in value:
        raise wrong(where, "printable text", value)
    return value


def texts(value: object, where: str) -> tuple[str, ...]:
    """One string stands for a list of one, and nothing for an empty list."""
    items = [value] if isinstance(value, str) else () if value is None else value
    if not isinstance(items, list | tuple):
        raise wrong(where, "a list of strings", value)
    return tuple(text(item, f"{where}[{index}]") for index, item in enumerate(items))


def flag(value: object, where: str) -> bool:
    if not isinstance(value, bool):
        raise wrong(where, "true or false", value)
    return value


def amount(value: object, where: str, *, positive: bool = False) -> float:
    if isinstance(value, int | float) and value > _MOST:
        raise UsageError(f"{where}: expected a number of at most {_MOST:.0e}")
    valid = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= _MOST
    if not valid or not isinstance(value, int | float) or (positive and not value):
        raise wrong(where, "a number above 0" if positive else "a number, 0 or more", value)
    return value


def count(value: object, where: str) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise wrong(where, "a whole number, 1 or more", value)
    return int(amount(value, where))


def budget(value: object, where: str) -> dict[str, float]:
    """Any dimension may be budgeted, but one letter off a built-in one is a slip that would check nothing."""
    limits = {text(key, where): amount(limit, f"{where}.{key}") for key, limit in table(value, where).items()}
    for key in limits.keys() - spending.BUILT_IN:
        import difflib

        if close := difflib.get_close_matches(key.lower(), spending.BUILT_IN, n=1, cutoff=0.83):
            raise UsageError(f"{where}: unknown key `{key}`; did you mean `{close[0]}`?")
    return limits


def rate(value: object, where: str) -> RateLimit:
    """`"60/minute"`, `"5 per 10s"`, or a bare number of calls a second."""
    if isinstance(value, int) and not isinstance(value, bool):
        return RateLimit(count(value, where), 1.0)
    if isinstance(value, str) and (parts := _RATE.fullmatch(value)):
        unit = _UNITS.get(parts[3].lower()) or (len(parts[3]) > 2 and _UNITS.get(parts[3].lower().removesuffix("s")))
        if unit and int(parts[1]) and (span := float(parts[2] or 1)):
            return RateLimit(int(parts[1]), span * unit)
    raise wrong(where, 'a rate such as "60/minute"', value)


def registered(value: object, where: str) -> Registered:
    entry = table(value, where, ("id", "description", *_FLAGS, "max_concurrency", "rate_limit"))
    given = {key: one for key, one in entry.items() if one is not None}
    return Registered(
        text(entry.get("id"), f"{where}.id"),
        **{key: flag(given[key], f"{where}.{key}") for key in _FLAGS if key in given},
        max_concurrency=count(given["max_concurrency"], f"{where}.max_concurrency")
        if "max_concurrency" in given
        else None,
        rate_limit=rate(given["rate_limit"], f"{where}.rate_limit") if "rate_limit" in given else None,
    )
