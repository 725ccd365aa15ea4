"""Starts a receiver, and stops it."""

import gc
import logging
import signal
import socket
import threading
import time
from collections.abc import Callable

import uvicorn

from agentsan.config import settings
from agentsan.model.errors import UsageError
from agentsan.server import workers
from agentsan.server.analyst import Analyst
from agentsan.server.app import Routes
from agentsan.server.health import Health, Unrepeated
from agentsan.server.options import Options
from agentsan.server.upkeep import Upkeep
from agentsan.store import location
from agentsan.store.database import Database, connect

_STOPPING_SECONDS = 10
_OBJECTS_A_COLLECTION = 100_000
#: Longer than senders keep an idle connection, so that they are the ones to close it.
_KEEP_ALIVE_SECONDS = 120


def serve(listener: socket.socket, options: Options, announce: Callable[[], None]) -> None:
    """Returns after SIGINT or SIGTERM. What is not analysed by then waits in the store."""
    config, stopping = settings.load(), threading.Event()
    if options.scheduler is not None:
        with workers.opened(options.scheduler, 1):  # A wrong address is an error of the command.
            pass
    logging.getLogger("agentsan").addFilter(Unrepeated())
    with connect(_place(options.store)) as database:
        _prepare(database)
        health = Health(database.location)
        upkeep = Upkeep(database, options, health)
        server = _server(Routes(database, options, health, upkeep))
        analysts = [Analyst(database, options, config, health, stopping) for _ in range(options.workers)]
        threads = [threading.Thread(target=analyst.run, daemon=True) for analyst in analysts]
        for thread in (threading.Thread(target=upkeep.run, daemon=True), *threads):
            thread.start()
        gc.freeze()
        gc.set_threshold(_OBJECTS_A_COLLECTION)
        for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again once it has stopped.
            signal.signal(number, server.handle_exit)
        announce()
        try:
            server.run([listener])
        finally:
            stopping.set()
            workers.dismiss()
            _wait_for(threads if options.scheduler is None else [])


def _wait_for(analysts: list[threading.Thread]) -> None:
    """Each closes its pool, which would complain if Python exited in the middle."""
    deadline = time.monotonic() + _STOPPING_SECONDS
    for thread in analysts:
        thread.join(deadline - time.monotonic())


def _place(store: str | None) -> location.Location:
    place = location.locate(store)
    try:
        if place.url is None:
            place.make(location.INDEX)
    except OSError as error:
        raise UsageError(f"the store {place.folder} cannot be written ({error.strerror})") from None
    return place


def _prepare(database: Database) -> None:
    if database.is_sqlite:
        if database.engine.url.database in (None, "", ":memory:"):
            raise UsageError("a store in memory would lose what it has acknowledged; name a file or a folder")
        with database.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")  # Then a reader never holds up a sender.


def _server(routes: Routes) -> uvicorn.Server:
    config = uvicorn.Config(
        routes.application(),
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_STOPPING_SECONDS,
    )
    return uvicorn.Server(config)
