"""The locks that branches hold in a database. Like any lock, one covers whatever its holder does meanwhile."""

import re
from collections.abc import Mapping

from agentsan.analysis.events import Held, Start
from agentsan.analysis.services.statements import Execution, LockCall, Statement
from agentsan.analysis.services.tables import Tables
from agentsan.analysis.services.transactions import Session
from agentsan.model.events import Grip

_LOCK_TABLE = re.compile(r"lock (?:table )?(?:only )?(.+?)(?: in (.+) mode)?(?: nowait)?")
#: The modes of LOCK TABLE that keep out every writer, and each other.
_EXCLUDING = (None, "exclusive", "access exclusive", "share row exclusive")
_DEPTH = 40


class DatabaseLocks:
    def __init__(self, tables: Tables, starts: Mapping[int, Start]) -> None:
        self._tables, self._starts = tables, starts
        self._holders: dict[Session, None] = {}

    def take_or_release(
        self, session: Session, execution: Execution, statement: Statement, event: int, actor: int
    ) -> None:
        text, database, transaction = execution.text.lower(), self._tables.database(execution), session.transaction
        for call in statement.lock_calls:
            if execution.count != 0 or "_try_" not in call.function:
                _advise(session, call, _advisory_name(database, call, execution), event, actor)
        reads = execution.dialect == "sqlite" and " from " in text
        if transaction is not None and (reads or execution.excludes_readers):
            transaction.lock(f"{database}/read lock", event, 0 if execution.excludes_readers else Grip.SHARED)
        if transaction is not None and text.startswith(("begin immediate", "begin exclusive")):
            transaction.lock(database, event)
        elif transaction is not None and (found := _LOCK_TABLE.fullmatch(text)) and found[2] in _EXCLUDING:
            for name in found[1].replace('"', "").split(","):
                transaction.lock(self._tables.of(execution, name.strip()).resource, event)

    def update(self, session: Session) -> None:
        if session.locks or (session.transaction is not None and session.transaction.locks):
            self._holders[session] = None
        else:
            self._holders.pop(session, None)

    def grips(self, strand: int) -> tuple[Held, ...]:
        """The strand's own, and those that its ancestors held when they started it."""
        if not self._holders:
            return ()
        started_at: dict[int, int] = {strand: 0}
        while len(started_at) < _DEPTH and (start := self._starts.get(strand)) and start.parent not in started_at:
            started_at[start.parent], strand = strand, start.parent
        return tuple(
            (lock, hold, bits | Grip.LENT * bool(started_at[owner]))
            for session in self._holders
            for owner, (lock, hold, bits) in _held_by(session)
            if owner in started_at and not 0 < started_at[owner] < hold
        )


def _held_by(session: Session) -> list[tuple[int, Held]]:
    transaction = session.transaction
    return session.locks + ([(transaction.owner, held) for held in transaction.locks] if transaction else [])


def _advisory_name(database: str, call: LockCall, execution: Execution) -> str:
    row = execution.rows[0] if execution.rows else []
    return f"{database}/advisory lock {[row[slot] for slot in call.slots if slot < len(row)]}"


def _advise(session: Session, call: LockCall, name: str, event: int, actor: int) -> None:
    bits = Grip.SHARED * call.function.endswith("_shared")
    if call.function.endswith("unlock_all"):
        session.locks.clear()
    elif "unlock" in call.function:
        for held in [held for held in session.locks if held[1][0] == name][-1:]:
            session.locks.remove(held)
    elif "_xact_" not in call.function:
        session.locks.append((actor, (name, event, bits)))
    elif session.transaction is not None:  # Outside a transaction it is let go at once.
        session.transaction.lock(name, event, bits)
