"""Finds the id that a person meant by the start of it."""

from sqlalchemy import Column, func, select

from agentsan.model.errors import UsageError
from agentsan.store.database import Database

_SHOWN = 3


def full_id(database: Database, column: Column[str], given: str, noun: str) -> str:
    if database.rows(select(column).where(column == given).limit(1)):
        return given
    starts = func.substr(column, 1, len(given), type_=column.type) == given  # LIKE ignores case in SQLite alone.
    matches = [str(row[0]) for row in database.rows(select(column).where(starts).distinct().limit(_SHOWN + 1))]
    if not matches or not given:
        raise UsageError(f"the store has no {noun} whose id starts with {given!r}; check the id, and --store")
    if len(matches) > 1:
        shown = ", ".join(matches[:_SHOWN]) + ", ..." * (len(matches) > _SHOWN)
        raise UsageError(f"several {noun}s have an id that starts with {given!r} ({shown}); give more of it")
    return matches[0]
