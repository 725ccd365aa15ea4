"""Services whose protocol no probe reads, such as Redis or SMTP. Each is a blind spot, by the name of its client."""

import os
import sys
from types import FrameType
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.patching import Args, Kwargs, argument, observe
from agentsan.instrument.scopes import current_scope
from agentsan.instrument.sites import Role, role_of, unless_housekeeping
from agentsan.model import attributes

#: Most of them connect in C, so they are listed once they are imported.
SQL_DRIVERS = ("asyncpg", "psycopg2", "pymysql", "MySQLdb", "pyodbc", "duckdb", "apsw")

#: They connect on behalf of their caller.
_TRANSPORTS = ("socket", "_socket", "ssl", "asyncio", "anyio", "aiohappyeyeballs", "socks")
_READ = ("http", "urllib", "urllib3", "httpcore", "httpcore2", "aiohttp", "multiprocessing")
_LOOPBACK = ("127.", "::1", "localhost", "0.0.0.0")
_STREAM = 1  # SOCK_STREAM.


def observe_driver(module: Any) -> None:
    _tell(module.__name__)


def observe_uvloop(uvloop: Any) -> None:
    """It raises no audit event."""

    def connecting(args: Args, kwargs: Kwargs) -> None:
        if "sock" not in kwargs:
            _connecting(argument(args, kwargs, 2, "host"))

    observe(uvloop.Loop, "create_connection", connecting)


def _tell(client: str) -> None:
    log.blind_spot(f"SQL sent through {client}" if client in SQL_DRIVERS else f"requests sent through {client}")


def _socket_connecting(sock: Any, address: object) -> None:
    if sock.type == _STREAM:
        _connecting(address[0] if type(address) is tuple and address else None)


def _connecting(host: object) -> None:
    if ((scope := current_scope()) and attributes.URL in scope.values) or unless_housekeeping() is None:
        return
    is_far = type(host) is str and not host.startswith(_LOOPBACK)
    if (client := _client()) is None:
        if is_far:
            log.blind_spot("requests sent over a bare socket")
    elif role_of(client.f_globals) is not Role.USER:
        if (package := _package(client)) not in _READ:
            _tell(package)
    elif is_far:  # On this machine, the user's own socket mostly reaches a part of the run, or waits for a port.
        log.blind_spot(
            f"requests sent over the socket at {os.path.basename(client.f_code.co_filename)}:{client.f_lineno}"
        )


def _client() -> FrameType | None:
    """The nearest frame in this strand that wants the connection for itself."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and (role := role_of(frame.f_globals)) is not Role.BOUNDARY:
        if role is Role.USER or (role in (Role.LIBRARY, Role.STDLIB) and _package(frame) not in _TRANSPORTS):
            return frame
        frame = frame.f_back
    return None


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


AUDITED = {"socket.connect": _socket_connecting}
