"""Keeps received spans, and hands out the bundles that are due for analysis.

Receivers and analysts do not wait for one another here. Each locks bundles in the order of their ids.
"""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, bindparam, case, func, select, update
from sqlalchemy.dialects import postgresql, sqlite

from agentsan.store import tables
from agentsan.store.database import Database
from agentsan.store.parcels import Parcel

#: Spans that ended just before a run's last one may be on their way through another receiver.
_GRACE_SECONDS = 1.0
#: A bundle that never goes quiet is analysed after this many quiet times.
_LONGEST_WAIT = 6

_BUNDLES = tables.bundles.c


def deliver(database: Database, parcels: Sequence[Parcel], quiet: float) -> None:
    """Takes one parcel at most for each bundle, and returns once they are on disk. A repeat changes nothing."""
    now, parcels = time.time(), sorted(parcels, key=lambda one: one.bundle)
    stored = [
        {"bundle": one.bundle, "digest": one.digest, "received": now, "size": one.size, "content": one.content}
        for one in parcels
    ]
    with database.transaction() as connection:
        adding = _insert(connection, tables.parcels).on_conflict_do_nothing().returning(tables.parcels.c.bundle)
        added = set(connection.scalars(adding, stored))
        fresh = [one for one in parcels if one.bundle in added]
        if links := [{"bundle": one.bundle, "key": key} for one in fresh for key in sorted(one.keys)]:
            connection.execute(_insert(connection, tables.links).on_conflict_do_nothing(), links)
        if fresh:
            connection.execute(_announcing(connection), [_bundle_row(one, now, quiet) for one in fresh])


def _insert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def _bundle_row(parcel: Parcel, now: float, quiet: float) -> dict[str, Any]:
    deadline = now + (min(_GRACE_SECONDS, quiet) if parcel.ending else _LONGEST_WAIT * quiet)
    times = {"received": now, "due": min(now + quiet, deadline), "deadline": deadline, "held": 0.0}
    return {"id": parcel.bundle, "version": 1, "analysed": 0, **times}


def _announcing(connection: Connection) -> sqlite.Insert | postgresql.Insert:
    adding = _insert(connection, tables.bundles)

    def capped(moment: ColumnElement[float]) -> ColumnElement[float]:
        return case((_BUNDLES.deadline < moment, _BUNDLES.deadline), else_=moment)

    new = adding.excluded
    times = {"received": new.received, "due": capped(new.due), "deadline": capped(new.deadline)}
    return adding.on_conflict_do_update(index_elements=["id"], set_={"version": _BUNDLES.version + 1, **times})


def claim(database: Database, most: int, seconds: float) -> list[str]:
    """The claim lapses, so a receiver that dies holds nothing up for long. It only saves work from being done twice."""
    now = time.time()
    due = select(_BUNDLES.id).where(_BUNDLES.due <= now, _BUNDLES.held <= now).order_by(_BUNDLES.due)
    if not database.rows(due.limit(1)):
        return []
    with database.transaction() as connection:
        ids = list(connection.scalars(due.limit(most).with_for_update(skip_locked=True)))
        connection.execute(update(tables.bundles).where(_BUNDLES.id.in_(ids)).values(held=now + seconds))
    return ids


def hold(database: Database, ids: Iterable[str], seconds: float) -> None:
    """Renews a claim, or with no seconds gives it up."""
    if keys := [{"key": one} for one in sorted(ids)]:
        holding = update(tables.bundles).where(_BUNDLES.id == bindparam("key")).values(held=time.time() + seconds)
        with database.transaction() as connection:
            connection.execute(holding, keys)


def requeue(database: Database) -> None:
    """Has everything that was received analysed again."""
    with database.writing() as connection:
        connection.execute(update(tables.bundles).values(version=_BUNDLES.version + 1, due=time.time()))


def backlog(database: Database) -> tuple[int, float]:
    """How many bundles have spans that are not analysed yet, and by how many seconds the first is overdue."""
    ((count, first),) = database.rows(select(func.count(), func.min(_BUNDLES.due)).where(_BUNDLES.due.is_not(None)))
    return count, max(0.0, time.time() - first) if count else 0.0
