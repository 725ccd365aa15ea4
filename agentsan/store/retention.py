"""Deletes received spans, with the runs and decisions that came from them."""

import time
from collections.abc import Iterable

from sqlalchemy import Connection, bindparam, exists, func, select, update

from agentsan.store import counting, rows, tables
from agentsan.store.database import Database, among

_SOURCES_A_COMMIT = 500

_BUNDLES, _PARCELS, _SOURCES = tables.bundles.c, tables.parcels.c, tables.sources.c
_RECEIVED = select(_SOURCES.name).where(_SOURCES.received.is_not(None))


def expire(database: Database, seconds: float) -> bool:
    """Deletes some of the groups that have had no span for so long. True if there may be more."""
    waiting = exists().where(_BUNDLES.source == _SOURCES.name, _BUNDLES.due.is_not(None))
    old = select(_SOURCES.name).where(_SOURCES.received < time.time() - seconds, ~waiting).limit(_SOURCES_A_COMMIT)
    if not database.rows(old.limit(1)):
        return False
    with database.writing() as connection:
        names = list(connection.scalars(old))
        counting.count_sources(connection, names)
        drop_received(connection, names)
    return len(names) == _SOURCES_A_COMMIT


def drop_received(connection: Connection, sources: Iterable[str]) -> None:
    """A bundle that has grown since it was analysed stays whole, and so comes back as a run."""
    names = [row.name for row in among(connection, _RECEIVED, _SOURCES.name, sources)]
    if not names:
        return
    query = select(_BUNDLES.id, _BUNDLES.due).with_for_update()
    bundles = among(connection, query, _BUNDLES.source, names)
    done = sorted(row.id for row in bundles if row.due is None)
    if grown := [{"key": row.id} for row in bundles if row.due is not None]:
        connection.execute(update(tables.bundles).where(_BUNDLES.id == bindparam("key")).values(source=None), grown)
    for table, column in ((tables.parcels, "bundle"), (tables.links, "bundle"), (tables.bundles, "id")):
        rows.delete_where(connection, table, column, done)
    rows.delete_where(connection, tables.sources, "name", names)


def still_arriving(database: Database) -> set[str]:
    query = select(_BUNDLES.source).where(_BUNDLES.due.is_not(None), _BUNDLES.source.is_not(None))
    return {row.source for row in database.rows(query)}


def size_of(database: Database, sources: Iterable[str]) -> int:
    query = select(func.sum(func.length(_PARCELS.content))).join(tables.bundles, _BUNDLES.id == _PARCELS.bundle)
    with database.engine.connect() as connection:
        return sum(int(size or 0) for (size,) in among(connection, query, _BUNDLES.source, sources))
