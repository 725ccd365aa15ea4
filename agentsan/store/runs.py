"""Reads stored runs."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import select

from agentsan.model.errors import UsageError
from agentsan.model.findings import RunReport
from agentsan.store import lookup, saved, tables
from agentsan.store.database import Database

LAST = "last"

_RUNS = tables.runs.c
_NEWEST_FIRST = select(_RUNS.id, _RUNS.report).order_by(_RUNS.started.desc(), _RUNS.id.desc())


def newest(database: Database, *, limit: int | None = None, where: Mapping[str, str] | None = None) -> list[RunReport]:
    """`where` holds columns of the table of runs, and the value that each must have."""
    query = _NEWEST_FIRST.where(*(_RUNS[column] == value for column, value in (where or {}).items()))
    return [_decoded(row) for row in database.rows(query.limit(limit))]


def find(database: Database, given: str) -> RunReport:
    """By id, by the unique start of one, or `last`."""
    where = {} if given == LAST else {"id": lookup.full_id(database, _RUNS.id, given, "run")}
    if found := newest(database, limit=1, where=where):
        return found[0]
    raise UsageError("the store has no runs; record one with `agentsan run`")


def source_of(database: Database, run_id: str) -> str:
    """The name of the folder under `traces/` that the run came from."""
    return str(database.rows(select(_RUNS.source).where(_RUNS.id == run_id))[0].source)


def by_ids(database: Database, ids: Iterable[str]) -> list[RunReport]:
    return [_decoded(row) for row in database.rows(_NEWEST_FIRST.where(_RUNS.id.in_(list(ids))))]


def _decoded(row: Any) -> RunReport:
    try:
        return saved.decode(row.report, RunReport)
    except ValueError as error:
        raise UsageError(f"the stored run {row.id} cannot be read ({error}); try `agentsan runs --reindex`") from None
