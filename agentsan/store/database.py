"""Opens the tables, brings them up to date, and turns a database's failures into one line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import URL, Connection, Engine, func, select
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from agentsan.model.errors import UsageError
from agentsan.store import tables
from agentsan.store.location import INDEX, Location

_FILE = "agentsan.db"
_VERSIONS = sqlalchemy.table("agentsan_version", sqlalchemy.column("version_num"))
_PATIENCE_SECONDS = 60
_WRITERS_LOCK = int.from_bytes(b"agentsan")


@dataclass(frozen=True)
class Database:
    location: Location
    engine: Engine

    def rows(self, query: "sqlalchemy.Executable") -> list[Any]:
        with self.engine.connect() as connection:
            return list(connection.execute(query))

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, and one writer at a time, so that what it reads stays true until it commits."""
        with self.engine.begin() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(select(func.pg_advisory_xact_lock(_WRITERS_LOCK)))
            yield connection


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
        raise UsageError(_complaint(location, str(getattr(error, "orig", None) or error))) from None
    except OSError as error:
        raise UsageError(f"the store {location.folder} cannot be used: {error.strerror or error}") from None


def _url(location: Location) -> URL:
    if location.url is None:
        absent = not location.traces.exists() and not (location.folder / INDEX).exists()
        if absent and not location.folder.is_file():
            return URL.create("sqlite")
        return URL.create("sqlite", database=str(location.make(INDEX) / _FILE))
    try:
        url = sqlalchemy.make_url(re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", location.url))
    except (ArgumentError, ValueError):
        raise UsageError("the store's URL cannot be read; write it as postgresql://USER@HOST:PORT/DATABASE") from None
    if url.get_backend_name() not in ("sqlite", "postgresql"):
        raise UsageError(f"a store is a folder, or a sqlite:// or postgresql:// URL, not {url.drivername}://")
    return url


def _engine(url: URL) -> Engine:
    if url.get_backend_name() != "sqlite":
        try:
            return sqlalchemy.create_engine(url)
        except ImportError as error:
            advice = "pip install 'agentsan[postgres]'"
            raise UsageError(f"a PostgreSQL store needs the driver {error.name or 'psycopg'}: {advice}") from None
    # The driver's own transactions leave out CREATE TABLE and take the write lock too late, so `writing` begins ours.
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": _PATIENCE_SECONDS, "isolation_level": None})
    sqlalchemy.event.listen(engine, "connect", lambda driver, _: driver.execute("PRAGMA foreign_keys = ON"))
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


def _complaint(location: Location, reason: str) -> str:
    reason = reason.strip().partition("\n")[0]
    if location.url is not None:
        url = sqlalchemy.make_url(location.url).set(query={})  # A query may hold a password too.
        return f"the store {url.render_as_string(hide_password=True)} cannot be used: {reason}"
    path = location.folder / INDEX / _FILE
    if "not a database" in reason or "malformed" in reason:
        return f"{path} is damaged ({reason}); delete it to rebuild it from the traces, less approvals and triage"
    return f"{path} cannot be used: {reason}"
