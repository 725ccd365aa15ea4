"""The probes for sqlite3."""

import _sqlite3
import functools
import re
import sys
from typing import Any

from agentsan.instrument.call_lines import is_relaying, observed_from_callers_line
from agentsan.instrument.log import log, muted, running
from agentsan.instrument.patching import (
    Args,
    Kwargs,
    argument,
    force_in_place,
    observed,
    put_in_place,
)
from agentsan.instrument.resources.accesses import record
from agentsan.instrument.scopes import Values
from agentsan.instrument.sites import Site, unless_housekeeping
from agentsan.instrument.sql import sqlite_rows, values
from agentsan.instrument.sql.results import Fetching, is_search
from agentsan.instrument.sql.statements import Call, Connection
from agentsan.instrument.strands import Strand
from agentsan.model.events import Mode, Trait
from agentsan.model.resources import FILE
from agentsan.model.unpatched import os

#: Read through these, an attribute runs none of a subclass's code.
_ROWCOUNT, _DESCRIPTION, _ROWID = (vars(_sqlite3.Cursor)[name] for name in ("rowcount", "description", "lastrowid"))
_AUTOCOMMIT = vars(_sqlite3.Connection).get("autocommit")
_CHANGES = re.compile(r"select (total_)?changes \(", re.IGNORECASE)

#: By id, since a connection cannot be weakly referenced. Opening a connection replaces the entry at its id.
_connections: dict[int, Connection] = {}
#: The strands that are running a call for aiosqlite: the line that made it, None for housekeeping, and its handlers.
delegated: dict[Strand, tuple[Site | None, Values]] = {}


def _connection(theirs: Any) -> Connection:
    return _connections.get(id(theirs)) or _register(theirs, _ask_for_path(theirs))


def database_of(theirs: Any) -> str:
    return _connection(theirs).database


def _register(theirs: Any, path: str) -> Connection:
    ours = _connections[id(theirs)] = Connection("sqlite", path)
    ours.database = path or f"memory-{ours.name}"
    return ours


def _ask_for_path(theirs: Any) -> str:
    """For a connection that was opened before the probes were on, or not through `connect`."""
    with muted():
        try:
            _sqlite3.Connection.in_transaction.__get__(theirs)  # Raises if it was never opened. A cursor would crash.
            cursor = _sqlite3.Cursor(theirs)
            return os.fsdecode(cursor.execute("PRAGMA database_list").fetchall()[0][2])
        except (_sqlite3.Error, IndexError, TypeError):
            return ""


def _connecting(args: Args, kwargs: Kwargs) -> str | None:
    name = argument(args, kwargs, 0, "database")
    if not isinstance(name, str | bytes) and not type(name).__module__.startswith("pathlib"):
        return None
    path, query = os.fsdecode(name), ""
    if path.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        path, query = unquote(urlsplit(path).path), urlsplit(path).query
    if path in ("", ":memory:") or "mode=memory" in query:
        return f"memory-{os.getpid()}-{path.strip(':/')}" if "cache=shared" in query else ""
    with muted():
        try:
            return os.path.realpath(path)
        except (OSError, ValueError):
            return None  # The call itself will fail.


def _connected(args: Args, theirs: Any, path: str | None) -> None:
    if path is not None:
        _register(theirs, path)


def _opened(theirs: Any) -> None:
    _connections.pop(id(theirs), None)


def _in_transaction(theirs: Any) -> bool:
    try:
        return bool(_sqlite3.Connection.in_transaction.__get__(theirs))
    except _sqlite3.Error:  # It is closed.
        return False


def _owner(one: Any) -> Any:
    """The connection of a cursor, or the connection itself."""
    if values.is_a(one, _sqlite3.Cursor):
        return _sqlite3.Cursor.connection.__get__(one)
    return one if values.is_a(one, _sqlite3.Connection) else None


def _is_passed_on() -> bool:
    """Whether a connection's method is calling its cursor's, as some do in some versions of Python."""
    wrapper = sys._getframe(3)
    above = wrapper.f_back
    while above is not None and is_relaying(above):
        above = above.f_back
    return above is not None and above.f_code is wrapper.f_code


def _origin() -> tuple[Site | None, Values | None]:
    site = unless_housekeeping()
    return (site, None) if site is None or site[0] else delegated.get(running.strand, (site, None))


def _starting(args: Args, rows: list[Any] | None) -> Call:
    if not log.keeping or len(args) < 2 or not values.is_a(args[1], str) or (theirs := _owner(args[0])) is None:
        return []
    site, readiness = (None, None) if _is_passed_on() else _origin()
    return _connection(theirs).starting(str.__str__(args[1]), rows, site, readiness) if site is not None else []


def _executing(args: Args, kwargs: Kwargs) -> Call:
    return _starting(args, [args[2] if len(args) > 2 else None])


def _executing_many(args: Args, kwargs: Kwargs) -> Call:
    return _starting(args, list(args[2]) if len(args) > 2 and type(args[2]) in (list, tuple) else None)


def _executing_script(args: Args, kwargs: Kwargs) -> Call:
    call = _starting(args, [None])
    return [(0, {"text": "commit"}), *call] if call and _commits_before_a_script(_owner(args[0])) else call


def _backing_up(args: Args, kwargs: Kwargs) -> None:
    """It overwrites the whole of its target. What it reads is a snapshot, and sound whenever it is taken."""
    target = argument(args, kwargs, 1, "target")
    if log.keeping and values.is_a(target, _sqlite3.Connection) and (site := _origin()[0]) is not None:
        if os.path.isabs(path := database_of(target)):
            record(Mode.WRITE, FILE + path, site, Trait.TRUNCATES)


def _commits_before_a_script(theirs: Any) -> bool:
    """From Python 3.12, only a connection that leaves `autocommit` at its default does."""
    try:
        return _AUTOCOMMIT is None or _AUTOCOMMIT.__get__(theirs) == -1
    except _sqlite3.Error:  # It is closed, or another thread's, and the call itself will fail.
        return False


def _executed(args: Args, result: object, call: Call | None, *, many: bool = False) -> None:
    cursor = result if values.is_a(result, _sqlite3.Cursor) else None
    if cursor is not None:
        _follow(cursor, call)
    if call:
        theirs, failed = _owner(args[0]), values.is_a(result, BaseException)
        # Rows that are returned are counted only as they are fetched.
        count = -1 if cursor is None or " returning " in call[0][1]["text"].lower() else _ROWCOUNT.__get__(cursor)
        # `executemany` leaves the last rowid as it was.
        rowid = None if cursor is None or many else _ROWID.__get__(cursor)
        ours, last = _connection(theirs), call[-1][1]
        if last["text"][:15].lower() == "begin exclusive":
            with muted():
                last["excludes_readers"] = not os.path.exists(f"{ours.database}-wal")
        ours.finished(call, open=_in_transaction(theirs), failed=failed, count=count, rowid=rowid)


def _follow(cursor: Any, call: Call | None) -> None:
    """Prepares to note what the program learns from this statement, and no longer from the cursor's last."""
    fetching = None
    if (ours := _connections.get(id(_owner(cursor)))) is not None:
        if call and _CHANGES.match(call[-1][1]["text"]):
            ours.deletes.counted()
        ours.deletes.forget(cursor)
        if call:
            ours.await_count(call, cursor)
            access, described = call[-1]
            if is_search(described["text"]) and (columns := _DESCRIPTION.__get__(cursor)):
                fetching = Fetching(access, described, [column[0] for column in columns])
    sqlite_rows.tap(cursor, fetching)


def _counting(args: Args, kwargs: Kwargs) -> None:
    theirs = _owner(args[0])
    if (ours := _connections.get(id(theirs))) is not None:
        ours.deletes.counted(None if args[0] is theirs else args[0])


def _ended(text: str, args: Args, result: object, note: object) -> None:
    if args and (ours := _connections.get(id(args[0]))) is not None:
        failed = isinstance(result, BaseException)
        ours.control(text, open=_in_transaction(args[0]), failed=failed)
        if text == "close" and not failed:
            del _connections[id(args[0])]


def _left(args: Args, result: object, note: object) -> None:
    _ended("rollback" if args[1:2] != (None,) else "commit", args, result, note)


def _observe_built_in(kind: type, name: str, before: Any, after: Any) -> None:
    method = observed_from_callers_line(vars(kind)[name], before, after, after)
    method.__module__ = kind.__module__  # Where pickle looks for it.
    force_in_place(kind, name, method)


def observe_sqlite(sqlite3: Any) -> None:
    for name, before in (("", _executing), ("many", _executing_many), ("script", _executing_script)):
        for kind in (sqlite3.Cursor, sqlite3.Connection):
            _observe_built_in(kind, f"execute{name}", before, functools.partial(_executed, many=name == "many"))
    for name in ("commit", "rollback", "close"):
        _observe_built_in(sqlite3.Connection, name, None, functools.partial(_ended, name))
    _observe_built_in(sqlite3.Connection, "__exit__", None, _left)
    _observe_built_in(sqlite3.Connection, "backup", _backing_up, None)
    for kind, name in ((sqlite3.Cursor, "rowcount"), (sqlite3.Connection, "total_changes")):
        count = vars(kind)[name]
        force_in_place(kind, name, property(observed(count.__get__, _counting), count.__set__, count.__delete__))
    force_in_place(sqlite3.Cursor, "row_factory", sqlite_rows.ROW_FACTORY)
    connect = observed_from_callers_line(sqlite3.dbapi2.connect, _connecting, _connected, None)
    put_in_place(sqlite3.dbapi2, "connect", connect)
    sqlite3.connect = sqlite3.dbapi2.connect
    from agentsan.instrument import probes

    probes.AUDITED["sqlite3.connect/handle"] = _opened
