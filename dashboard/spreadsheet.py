"""Tables as CSV in which no text can be taken for a formula."""

import csv

import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@")


def as_csv(frame: pd.DataFrame) -> str:
    safe = frame.astype(object).map(_as_text).rename(columns=_as_text)
    return safe.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)


def _as_text(value: object) -> object:
    risky = isinstance(value, str) and (value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r")))
    return f"'{value}" if risky else value
