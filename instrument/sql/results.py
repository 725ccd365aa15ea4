"""Notes what a program learns from a statement: the rows that a search gave it, and whether a delete removed any.

The analyser needs both to tell a careless claim of "the next job" from a sound one.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from types import FrameType

from agentsan.instrument.resources import attempts
from agentsan.instrument.scopes import Values
from agentsan.instrument.sites import Role, program_frame, role_of
from agentsan.instrument.sql import sqlalchemy_counts, values
from agentsan.model import services

_SEARCH = re.compile(r"(select|with) .* (limit|fetch) ", re.IGNORECASE)
_MOST_ROWS, _MOST_COLUMNS, _MOST_VALUES = 50, 40, 250
_MOST_DELETES = 100


def is_search(text: str) -> bool:
    """Whether it asks for only the first rows that match."""
    return _SEARCH.match(text) is not None


class Fetching:
    """The first rows of one search. Which column is the key is for the analyser to say, so each gets a digest."""

    def __init__(self, access: int, described: Values, columns: Sequence[str]) -> None:
        """Adds to `described`, the statement's note, that its rows will follow."""
        self._access, self.width = access, min(len(columns), _MOST_COLUMNS)
        self.room = min(_MOST_ROWS, _MOST_VALUES // max(self.width, 1))
        described["fetched"] = []
        if "*" in described["text"]:  # A column that is computed may be named after its text, literals and all.
            described["columns"] = [name.lower() if name.isidentifier() else "" for name in columns[: self.width]]

    def note(self, rows: Iterable[Sequence[object]]) -> None:
        if found := [list(map(values.digest_of_key, row[: self.width])) for row in islice(rows, self.room)]:
            self.room = max(self.room - len(found), 0)
            attempts.note(services.RESULT, self._access, {"fetched": found, "full": not self.room})


class Deletes:
    """One connection's deletes whose number of rows the program has yet to look at."""

    def __init__(self) -> None:
        self._by_cursor: dict[int, tuple[int, str]] = {}  # Each one's access and text.

    def add(self, cursor: object, access: int, text: str) -> None:
        self._by_cursor[id(cursor)] = access, text
        if len(self._by_cursor) > _MOST_DELETES:
            self._by_cursor.pop(min(self._by_cursor.copy().items(), key=lambda entry: entry[1])[0], None)

    def forget(self, cursor: object) -> None:
        if self._by_cursor:
            self._by_cursor.pop(id(cursor), None)

    def counted(self, cursor: object = None) -> None:
        """With no cursor, the program has asked the connection."""
        for key in list(self._by_cursor) if cursor is None else [id(cursor)]:
            if (delete := self._by_cursor.get(key)) is None:
                continue
            access, text = delete
            by_user, by_sqlalchemy = _asker()
            # SQLAlchemy only keeps the count. The program may yet ask it, or the connection.
            if not (by_sqlalchemy and cursor is not None and sqlalchemy_counts.hold(text, access)):
                self._by_cursor.pop(key, None)
                attempts.note(services.RESULT, access, {"counted": by_user or None})


def _asker() -> tuple[bool, bool]:
    """Whether the user's code asks for a count, and whether SQLAlchemy does.

    An ORM reads every count, whether or not its caller does. aiosqlite reads one only when it is asked to.
    """
    frame = program_frame()
    if (is_passed_on := _package(frame) == "aiosqlite") and frame.f_back is not None:
        frame = frame.f_back
    if _package(frame) == "sqlalchemy":
        return False, True
    return is_passed_on or role_of(frame.f_globals) is Role.USER, False


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
