"""Shows us the rows that a program takes from a sqlite3 cursor, whichever way it takes them.

Iterating goes round any method that we could replace, but every row passes through the cursor's `row_factory`.
"""

import _sqlite3
from typing import Any

from agentsan.instrument.call_lines import from_callers_line
from agentsan.instrument.patching import guarded, hide_frame
from agentsan.instrument.sql.results import Fetching

_FACTORY = vars(_sqlite3.Cursor)["row_factory"]


class _Tap:
    """Stands in for the program's own factory, which may be None."""

    __slots__ = ("factory", "fetching")

    def __init__(self, factory: Any, fetching: Fetching) -> None:
        self.factory, self.fetching = factory, fetching

    def __call__(self, cursor: Any, row: tuple[Any, ...]) -> Any:
        try:
            if self.fetching.room:
                guarded(self.fetching.note, [row])
            if self.factory is None:
                return row
            if self.factory is _sqlite3.Row:  # It warns of nothing, and a stand-in for each row would tell.
                return self.factory(cursor, row)
            return from_callers_line(self.factory, cursor, row)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            del self, cursor, row


def tap(cursor: Any, fetching: Fetching | None) -> None:
    """None takes off the tap of an earlier statement."""
    factory = _their_factory(cursor)
    _FACTORY.__set__(cursor, factory if fetching is None else _Tap(factory, fetching))


def _their_factory(cursor: Any) -> Any:
    found = _FACTORY.__get__(cursor)
    return found.factory if type(found) is _Tap else found


def _set_their_factory(cursor: Any, factory: Any) -> None:
    found = _FACTORY.__get__(cursor)
    _FACTORY.__set__(cursor, _Tap(factory, found.fetching) if type(found) is _Tap else factory)


#: In place of the cursor's own attribute, it keeps the tap out of the program's sight.
ROW_FACTORY = property(_their_factory, _set_their_factory, _FACTORY.__delete__)
