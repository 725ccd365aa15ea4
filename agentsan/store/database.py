"""Opens the tables, brings them up to date, and turns a database's failures into one line."""

import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import URL, ColumnElement, Connection, Engine, Select, func, select
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from agentsan.model.errors import UsageError, installing
from agentsan.store import tables, urls
from agentsan.store.location import INDEX, Location

_FILE = "agentsan.db"
_VERSIONS = sqlalchemy.table("agentsan_version", sqlalchemy.column("version_num"))
_PATIENCE_SECONDS = 60
_WRITERS_LOCK = int.from_bytes(b"agentsan")
_CONNECT_SECONDS = 10
_VALUES_A_QUERY = 500
_PRAGMAS = "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL"
_DURABLY = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"


@dataclass(frozen=True)
class Database:
    location: Location
    engine: Engine
    #: SQLite makes a waiting writer poll, and a busy one can starve it. Our own threads queue here instead.
    _turn: threading.Lock = field(default_factory=threading.Lock)

    @property
    def is_sqlite(self) -> bool:
        return self.engine.dialect.name == "sqlite"

    def rows(self, query: "sqlalchemy.Executable") -> list[Any]:
        with self.engine.connect() as connection:
            return list(connection.execute(query))

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, and one writer at a time, so that what it reads stays true until it commits."""
        with self.transaction() as connection:
            if not self.is_sqlite:
                connection.execute(select(func.pg_advisory_xact_lock(_WRITERS_LOCK)))
            yield connection

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """One that is on disk when it ends. On PostgreSQL, others write at the same time."""
        with self._turn if self.is_sqlite else nullcontext(), self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else _DURABLY)
            yield connection


def among(connection: Connection, query: Select[Any], column: ColumnElement[Any], values: Iterable[str]) -> list[Any]:
    """The rows whose column has one of the values, of which there may be more than one statement takes."""
    listed = list(values)
    parts = (listed[start : start + _VALUES_A_QUERY] for start in range(0, len(listed), _VALUES_A_QUERY))
    return [row for part in parts for row in connection.execute(query.where(column.in_(part)))]


@contextmanager
def connect(location: Location) -> Iterator[Database]:
    """A store that does not exist is read as an empty one, and stays absent."""
    try:
        database = Database(location, _engine(_url(location)))
        try:
            _upgrade(database)
            yield database
        finally:
            database.engine.dispose()
    except SQLAlchemyError as error:
        raise UsageError(complaint(location, error)) from None
    except OSError as error:
        raise UsageError(f"the store {location.folder} cannot be used: {error.strerror or error}") from None


def _url(location: Location) -> URL:
    if location.url is None:
        absent = not location.traces.exists() and not (location.folder / INDEX).exists()
        if absent and not location.folder.is_file():
            return URL.create("sqlite")
        return URL.create("sqlite", database=str(location.make(INDEX) / _FILE))
    if fault := urls.fault_in(location.url):
        raise UsageError(fault)
    try:
        return sqlalchemy.make_url(re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", location.url))
    except (ArgumentError, ValueError):
        raise UsageError("the store's URL cannot be read; write it as postgresql://USER@HOST:PORT/DATABASE") from None


def _engine(url: URL) -> Engine:
    if url.get_backend_name() != "sqlite":
        try:
            patience = {} if "connect_timeout" in url.query else {"connect_timeout": _CONNECT_SECONDS}
            return sqlalchemy.create_engine(url, pool_pre_ping=True, connect_args=patience)
        except ImportError as error:
            advice = installing("postgres")
            raise UsageError(f"a PostgreSQL store needs the driver {error.name or 'psycopg'}: {advice}") from None
    # The driver's own transactions leave out CREATE TABLE and take the write lock too late, so `writing` begins ours.
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": _PATIENCE_SECONDS, "isolation_level": None})
    sqlalchemy.event.listen(engine, "connect", lambda driver, _: driver.executescript(_PRAGMAS))
    return engine


def _upgrade(database: Database) -> None:
    with database.engine.connect() as connection:
        known = sqlalchemy.inspect(connection).has_table(_VERSIONS.name)
        version = connection.scalar(select(_VERSIONS)) if known else None
    if version is not None and version > tables.VERSION:
        raise UsageError(f"the store's tables are of version {version}, which needs a newer agentsan: upgrade it")
    if version != tables.VERSION:
        _migrate(database)


def _migrate(database: Database) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    with database.writing() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")


def complaint(location: Location, error: Exception) -> str:
    reason = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
    if location.url is not None:
        url = sqlalchemy.make_url(location.url).set(query={})  # A query may hold a password too.
        return f"the store {url.render_as_string(hide_password=True)} cannot be used: {reason}"
    path = location.folder / INDEX / _FILE
    if "not a database" in reason or "malformed" in reason:
        lost = "approvals, triage and what `serve` received"
        return f"{path} is damaged ({reason}); delete it to rebuild it from the traces, less {lost}"
    return f"{path} cannot be used: {reason}"
