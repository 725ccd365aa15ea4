"""Keeps the tables in step with the traces. Every reader opens the store through here."""

import heapq
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import islice
from typing import Any

from sqlalchemy import select

from agentsan.model import attributes
from agentsan.model.errors import UsageError
from agentsan.store import contents, inbox, rows, sources, tables
from agentsan.store.database import Database, connect
from agentsan.store.durations import Durations
from agentsan.store.location import Location, locate

#: A commit waits for the disk, so sources share one.
_SOURCES_A_COMMIT = 200
#: A detached process can start after its command has ended, so the newest sessions are looked at even when final.
_RECHECKED = 100

#: Entered around the reading of each source, which it may end by raising.
Limit = Callable[[], AbstractContextManager[None]]

_log = logging.getLogger("agentsan")


@contextmanager
def opened(store: str | None, *, plans_only: bool = False, afresh: bool = False) -> Iterator[Database]:
    """`plans_only` leaves recorded sessions unread. `afresh` analyses every trace again, by today's rules."""
    with connect(locate(store)) as database:
        refresh(database, plans_only=plans_only, afresh=afresh)
        if afresh:
            inbox.requeue(database)
        yield database


def refresh(database: Database, *, plans_only: bool = False, afresh: bool = False, limit: Limit = nullcontext) -> None:
    location, columns = database.location, tables.sources.c
    folders = select(columns.name, columns.signature, columns.final, columns.pruned).where(columns.received.is_(None))
    # Rows before folders: a source that another process indexes in between must not seem to have vanished.
    known = {row[0]: row for row in database.rows(folders)}
    present = sources.names_in(location)
    if location.url is None and (vanished := known.keys() - present):  # A team's tables hold others' sources too.
        with database.writing() as connection:
            rows.delete_where(connection, tables.sources, "name", vanished)
    if plans_only:
        present = {name for name in present if not sources.is_session(name)}
    durations = Durations(location)
    readable = _read(location, _in_order(location, _stale(location, present, known, afresh)), durations, afresh, limit)
    while batch := list(islice(readable, _SOURCES_A_COMMIT)):  # Read first: analysis must not hold up other writers.
        with database.writing() as connection:
            rows.write(connection, batch)
        durations.save()


def _stale(location: Location, present: set[str], known: dict[str, Any], afresh: bool) -> Iterator[str]:
    recent = set(heapq.nlargest(_RECHECKED, (name for name in present if sources.is_session(name))))
    yield from present - known.keys()
    for name, signature, final, pruned in known.values():
        if (afresh or not final or name in recent) and not pruned and name in present:
            if afresh or signature != sources.signature(sources.trace_files(location.traces / name)):
                yield name


def _in_order(location: Location, names: Iterable[str]) -> list[str]:
    """By when they were last written, so that a run is predicted from those before it, and a later import wins."""
    written = {}
    for name in names:
        with suppress(OSError):
            written[name] = sources.last_written(location.traces / name)
    return sorted(written, key=lambda name: (written[name], name))


def _read(
    location: Location, names: list[str], durations: Durations, afresh: bool, limit: Limit
) -> Iterator[contents.Contents]:
    for name in names:
        try:
            with limit():
                found = contents.of_source(location.traces / name, durations, afresh=afresh)
            yield found
        except Exception as error:  # One bad trace must not close the whole store.
            if os.environ.get(attributes.ENV_STRICT) and not isinstance(error, UsageError | OSError):
                raise
            _log.warning("agentsan: %s is left out of the store's tables: %s", location.traces / name, error)
