"""Tells whether a program looks at the count of a delete that it makes through SQLAlchemy.

SQLAlchemy takes every count from the driver and keeps it, so only a look at its own `rowcount` says anything.
"""

import functools
import sys
from collections import deque

from agentsan.instrument.patching import Args, Kwargs, observed
from agentsan.instrument.resources import attempts
from agentsan.instrument.sites import Role, program_frame, role_of
from agentsan.instrument.sql.templates import templates_in
from agentsan.model import services

_MOST_DELETES = 500
#: The latest deletes whose count it holds: each one's text and access.
_held: deque[tuple[str, int]] = deque(maxlen=_MOST_DELETES)


def hold(text: str, access: int) -> bool:
    """False if a look at the count would go unseen."""
    if is_seen := _observe_results():
        _held.append((text, access))
    return is_seen


@functools.cache
def _observe_results() -> bool:
    results = getattr(sys.modules.get("sqlalchemy.engine.cursor"), "CursorResult", object)
    count = vars(results).get("rowcount")
    if count is None or "fget" not in getattr(count, "__dict__", ()):
        return False
    count.fget = observed(count.fget, _counting)
    return True


def _counting(args: Args, kwargs: Kwargs) -> None:
    """A result does not lead to its driver's cursor in every dialect, so this counts for all deletes of one text."""
    if not _held or type(sql := getattr(context := args[0].context, "statement", None)) is not str:
        return
    getter = program_frame()  # Of SQLAlchemy's own sort of property.
    module = (getter.f_back or getter).f_globals
    dialect = "sqlite" if context.dialect.name == "sqlite" else "postgres"
    for template in templates_in(sql, dialect):
        # A flush only warns of a row that was already gone, unless it has asked for a version of that row.
        is_ignored = module.get("__name__") == "sqlalchemy.orm.persistence" and " and " not in template.text.lower()
        if template.verb == "delete" and not is_ignored:
            _counted(template.text, role_of(module) is Role.USER or None)


def _counted(text: str, by_user: bool | None) -> None:
    for entry in [entry for entry in _held.copy() if entry[0] == text]:
        try:
            _held.remove(entry)
        except ValueError:  # Another thread has noted it.
            continue
        attempts.note(services.RESULT, entry[1], {"counted": by_user})
