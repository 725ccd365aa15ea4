"""The database that hook calls share. A call holds its write lock throughout, so calls are decided one at a time."""

import os
import sqlite3
from collections.abc import Callable

from agentsan.harness.guard import folders

FILE_NAME = "guard-2.sqlite3"  # The number is the schema's. The state is short-lived, so none is carried over.

_PATIENCE_SECONDS = 20.0
_SCHEMA = (
    """CREATE TABLE agents (
        key INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT, agent_id TEXT, launch_id TEXT, parent INTEGER,
        name TEXT, type TEXT, born REAL, since REAL, heard REAL, stopped INTEGER)""",
    "CREATE INDEX agents_by_id ON agents (session, agent_id)",
    "CREATE INDEX agents_by_launch ON agents (session, launch_id)",
    "CREATE INDEX agents_by_life ON agents (stopped, heard)",
    """CREATE TABLE claims (
        agent INTEGER, stem TEXT, pattern TEXT, wide INTEGER, named INTEGER, at REAL,
        PRIMARY KEY (agent, stem, pattern, named)) WITHOUT ROWID""",
    """CREATE TABLE versions (
        path TEXT, agent INTEGER, has_read INTEGER DEFAULT 0, created INTEGER DEFAULT 0, seen REAL, changed REAL,
        changing REAL, PRIMARY KEY (path, agent)) WITHOUT ROWID""",
    """CREATE TABLE background (
        agent INTEGER, pattern TEXT, wide INTEGER, at REAL, PRIMARY KEY (agent, pattern)) WITHOUT ROWID""",
    "CREATE TABLE calls (session TEXT, id TEXT, at REAL, PRIMARY KEY (session, id)) WITHOUT ROWID",
)


def transact(store: str, work: Callable[[sqlite3.Connection], list[str]]) -> list[str]:
    """Does the work in one transaction. If the process dies first, nothing of it is kept and the lock is freed."""
    path = os.path.join(folders.made(store, folders.INDEX), FILE_NAME)
    try:
        return _transact(path, work)
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
    os.remove(path)  # Damaged state would otherwise switch the guard off for good.
    return _transact(path, work)


def _transact(path: str, work: Callable[[sqlite3.Connection], list[str]]) -> list[str]:
    database = sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)
    try:
        database.execute("PRAGMA synchronous = OFF")  # No agent outlives a power cut, so its claims need not.
        database.execute("BEGIN IMMEDIATE")
        if database.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
            for statement in _SCHEMA:
                database.execute(statement)
        result = work(database)
        database.commit()
        return result
    finally:
        database.close()


def forget(database: sqlite3.Connection, before: float) -> None:
    """Drops the sessions that have been silent since then."""
    old = "SELECT session FROM agents GROUP BY session HAVING max(heard) < ?"
    for table in ("claims", "versions", "background"):
        keys = f"SELECT key FROM agents WHERE session IN ({old})"
        database.execute(f"DELETE FROM {table} WHERE agent IN ({keys})", (before,))
    database.execute(f"DELETE FROM agents WHERE session IN ({old})", (before,))
    database.execute("DELETE FROM calls WHERE at < ?", (before,))
