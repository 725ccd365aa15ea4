"""psycopg 3, with and without asyncio. Nothing is ever sent to the server on our account."""

import functools
import re
import sys
import uuid
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.patching import Args, Attached, Kwargs, argument, observe, observed
from agentsan.instrument.sites import unless_housekeeping
from agentsan.instrument.sql.results import Fetching, is_search
from agentsan.instrument.sql.statements import Call, Connection
from agentsan.model import services

_ACTIVE, _IN_TRANSACTION, _ABORTED = 1, 2, 3
_LEVEL = r"(serializable|repeatable|read)"
_DEFAULT_LEVEL = re.compile(
    rf"(?:default_transaction_isolation|session characteristics as.*?level)(?:\W|to)+{_LEVEL}", re.I
)
_SEARCH_PATH = re.compile(r"search_path(?:\s+to\s|\s*=)[\s'\"]*(\w+)", re.IGNORECASE)
_FALSE = (b"f", b"\x00")
_BYTEA, _INTEGERS, _UUID = 17, (20, 21, 23), 2950  # The ids of types.

_connections: Attached[Connection] = Attached(lambda: Connection("postgres", ""))


def _connection(theirs: Any) -> Connection:
    ours = _connections.of(theirs)
    if not ours.database:
        info = theirs.info
        is_local = info.host.startswith(("/", "127.", "@")) or info.host in ("localhost", "::1")
        ours.database = info.dbname
        ours.settings["server"] = services.digest(f"{'' if is_local else info.host}:{info.port}", 6)
        _configure(ours, info.options)
    return ours


def _configure(ours: Connection, text: str) -> None:
    if found := _DEFAULT_LEVEL.search(text):
        ours.settings["default_isolation"] = found[1].lower()
    if found := _SEARCH_PATH.search(text):
        ours.settings["schema"] = found[1].lower()


def _text(query: object, theirs: Any) -> str:
    if isinstance(query, bytes):
        return query.decode(errors="replace")
    if isinstance(query, sys.modules["psycopg.sql"].Composable):
        try:
            return str(query.as_string(theirs))
        except Exception:
            return ""  # The call itself will fail.
    return query if isinstance(query, str) else ""


def _starting(args: Args, kwargs: Kwargs, rows: list[Any] | None) -> Call:
    theirs = args[0].connection
    if theirs.closed:
        return []
    ours, sql = _connection(theirs), _text(argument(args, kwargs, 1, "query"), theirs)
    if sql.lstrip()[:4].lower() == "set ":
        _configure(ours, sql)
    level = theirs.isolation_level
    ours.settings["isolation"] = level.name.lower().partition("_")[0] if level else ""
    return ours.starting(sql, rows, unless_housekeeping()) if log.keeping else []


def _executing(args: Args, kwargs: Kwargs) -> Call:
    return _starting(args, kwargs, [argument(args, kwargs, 2, "params")])


def _executing_many(args: Args, kwargs: Kwargs) -> Call:
    rows = argument(args, kwargs, 2, "params_seq")
    return _starting(args, kwargs, list(rows) if type(rows) in (list, tuple) else None)


def _is_open(theirs: Any) -> bool:
    status = theirs.pgconn.transaction_status
    return status in (_IN_TRANSACTION, _ABORTED) or (status == _ACTIVE and not theirs.autocommit)


def _executed(args: Args, result: object, call: Call | None) -> None:
    if call:
        cursor, failed = args[0], isinstance(result, BaseException)
        theirs, ours = cursor.connection, _connection(cursor.connection)
        ours.deletes.forget(cursor)
        count = -1 if failed or hasattr(cursor, "scrollable") else cursor.rowcount
        if count > 0 and "pg_try_advisory" in call[0][1]["text"].lower() and cursor.pgresult.get_value(0, 0) in _FALSE:
            count = 0
        ours.settings["aborted"] = theirs.pgconn.transaction_status == _ABORTED
        if count >= 0:
            ours.await_count(call, cursor)
            if len(call) == 1 and is_search(call[0][1]["text"]) and cursor.pgresult is not None:
                _note_rows(call, cursor.pgresult, theirs.info.encoding)
        ours.finished(call, open=_is_open(theirs), failed=failed, count=count)


def _note_rows(call: Call, result: Any, encoding: str) -> None:
    """From the server's reply, so that no loader or row factory of the program's runs."""
    names = [(result.fname(column) or b"").decode(encoding, "replace") for column in range(result.nfields)]
    fetching = Fetching(*call[0], names)
    columns = range(fetching.width)
    fetching.note([_key(result, row, column, encoding) for column in columns] for row in range(result.ntuples))


def _key(result: Any, row: int, column: int, encoding: str) -> object:
    """The value as the program would pass it back, if it is of a type that keys have."""
    raw, kind = result.get_value(row, column), result.ftype(column)
    if raw is None:
        return None
    if not result.fformat(column):
        return raw.decode(encoding, "replace").removeprefix("\\x" if kind == _BYTEA else "")
    if kind in _INTEGERS:
        return int.from_bytes(raw, signed=True)
    if kind == _UUID:
        return uuid.UUID(bytes=raw)
    return raw if kind == _BYTEA else raw.decode(encoding, "replace")


def _counting(args: Args, kwargs: Kwargs) -> None:
    if (ours := _connections.get(args[0].connection)) is not None:
        ours.deletes.counted(args[0])


def _streaming(args: Args, kwargs: Kwargs) -> None:
    """The query runs when the first row is asked for, which is as good as now."""
    if call := _executing(args, kwargs):
        theirs = args[0].connection
        _connection(theirs).finished(call, open=_is_open(theirs) or not theirs.autocommit, failed=False)


def _copying(args: Args, kwargs: Kwargs) -> None:
    if unless_housekeeping() is not None:
        log.blind_spot("what a SQL COPY statement touches")


def _ended(text: str, args: Args, result: object, note: object) -> None:
    if (ours := _connections.get(args[0])) is not None:
        ours.control(text, open=_is_open(args[0]), failed=isinstance(result, BaseException))


def _block_entered(args: Args, result: object, note: object) -> None:
    _ended("savepoint block", (args[0].connection,), result, note)


def _block_left(args: Args, result: object, note: object) -> None:
    if args[2] is not None or args[0].force_rollback:
        if (ours := _connections.get(args[0].connection)) is not None:
            ours.control("rollback to block", open=True)
    _ended("release block", (args[0].connection,), result, note)


def observe_psycopg(psycopg: Any) -> None:
    for cursor in (psycopg.Cursor, psycopg.AsyncCursor, psycopg.ServerCursor, psycopg.AsyncServerCursor):
        observe(cursor, "execute", _executing, _executed, _executed)
    for cursor in (psycopg.Cursor, psycopg.AsyncCursor):
        observe(cursor, "executemany", _executing_many, _executed, _executed)
        observe(cursor, "stream", _streaming)
        observe(cursor, "copy", _copying)
    for name in ("rowcount", "statusmessage"):
        base = next(one for one in psycopg.Cursor.__mro__ if name in vars(one))
        setattr(base, name, property(observed(vars(base)[name].fget, _counting)))
    for connection in (psycopg.Connection, psycopg.AsyncConnection):
        for name in ("commit", "rollback", "close"):
            ended = functools.partial(_ended, name)
            observe(connection, name, None, ended, ended)
    for block, enter, leave in (
        (psycopg.Transaction, "__enter__", "__exit__"),
        (psycopg.AsyncTransaction, "__aenter__", "__aexit__"),
    ):
        observe(block, enter, after=_block_entered)
        observe(block, leave, None, _block_left, _block_left)
