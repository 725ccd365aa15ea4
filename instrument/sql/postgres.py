"""psycopg 3, with and without asyncio. Nothing is ever sent to the server on our account."""

import functools
import re
import sys
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.patching import Args, Attached, Kwargs, argument, observe
from agentsan.instrument.sites import unless_housekeeping
from agentsan.instrument.sql.statements import Call, Connection
from agentsan.model import services

_ACTIVE, _IN_TRANSACTION, _ABORTED = 1, 2, 3
_LEVEL = r"(serializable|repeatable|read)"
_DEFAULT_LEVEL = re.compile(
    rf"(?:default_transaction_isolation|session characteristics as.*?level)(?:\W|to)+{_LEVEL}", re.I
)
_SEARCH_PATH = re.compile(r"search_path(?:\s+to\s|\s*=)[\s'\"]*(\w+)", re.IGNORECASE)
_FALSE = (b"f", b"\x00")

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
        count = -1 if failed or hasattr(cursor, "scrollable") else cursor.rowcount
        if count > 0 and "pg_try_advisory" in call[0][1]["text"].lower() and cursor.pgresult.get_value(0, 0) in _FALSE:
            count = 0
        theirs, ours = cursor.connection, _connection(cursor.connection)
        ours.settings["aborted"] = theirs.pgconn.transaction_status == _ABORTED
        ours.finished(call, open=_is_open(theirs), failed=failed, count=count)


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


def observe_other_driver(module: Any) -> None:
    log.blind_spot(f"SQL sent through {module.__name__}")
