"""Writes a source's rows, in place of those that it had."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, insert, select

from agentsan.model.findings import RunReport, Usage
from agentsan.store import saved, tables
from agentsan.store.contents import Contents
from agentsan.store.database import among
from agentsan.store.decisions import Decision

Row = dict[str, Any]

_LARGEST = 2**63 - 1
#: PostgreSQL cannot index a longer name. The report has all of it.
LONGEST_NAME = 600


def write(connection: Connection, batch: list[Contents]) -> None:
    """A run that is in several sources is stored once: the later one wins, unless only the earlier is complete."""
    delete_where(connection, tables.sources, "name", [one.source for one in batch])
    insert_all(connection, tables.sources, map(_source_row, batch))
    _write(connection, batch, _best_runs(connection, batch))


def overwrite(connection: Connection, batch: list[Contents]) -> None:
    """For sources that have their rows in `sources` already. Runs that are not in the batch stay."""
    _write(connection, batch, {run.id: (run, contents) for contents in batch for run in contents.analysed.runs})


def _write(connection: Connection, batch: list[Contents], runs: Mapping[str, tuple[RunReport, Contents]]) -> None:
    delete_where(connection, tables.runs, "id", list(runs))
    insert_all(connection, tables.runs, (_run_row(run, contents) for run, contents in runs.values()))
    insert_all(connection, tables.findings, (row for run, _ in runs.values() for row in _finding_rows(run)))
    plans = {span: _decision_row(span, plan, one.source) for one in batch for span, plan in one.plans.items()}
    delete_where(connection, tables.decisions, "id", list(plans))
    insert_all(connection, tables.decisions, plans.values())


def delete_where(connection: Connection, table: Table, column: str, values: Iterable[str]) -> None:
    if keys := [{"key": value} for value in values]:
        connection.execute(delete(table).where(table.c[column] == bindparam("key")), keys)


def insert_all(connection: Connection, table: Table, rows: Iterable[Row]) -> None:
    if listed := list(rows):
        connection.execute(insert(table), listed)


def _best_runs(connection: Connection, batch: list[Contents]) -> dict[str, tuple[RunReport, Contents]]:
    runs = [(run, contents) for contents in batch for run in contents.analysed.runs]
    complete = {run.id for run, _ in runs if not run.losses}
    complete.update(_stored_complete(connection, [run.id for run, _ in runs if run.losses]))
    return {run.id: (run, contents) for run, contents in runs if not (run.losses and run.id in complete)}


def _stored_complete(connection: Connection, ids: list[str]) -> Iterator[str]:
    query = select(tables.runs.c.id).where(tables.runs.c.complete)
    return (row.id for row in among(connection, query, tables.runs.c.id, ids))


def _source_row(contents: Contents) -> Row:
    analysed = contents.analysed
    return {"name": contents.source, "signature": analysed.signature, "final": analysed.final, "pruned": False}


def _run_row(run: RunReport, contents: Contents) -> Row:
    labels = ("id", "verdict", "prompt_version", "model", "plan_id")
    return {
        **_fields(run, *labels, "started", "wall_seconds", "predicted_seconds"),
        **{name: _fitted(count) for name, count in _fields(run.usage, *Usage.__slots__).items()},
        "name": run.name[:LONGEST_NAME],
        "source": contents.source,
        "count_at": time.time() + contents.unsettled[run.id] if run.id in contents.unsettled else 0.0,
        "complete": not run.losses,
        "predicted_from_history": run.id in contents.analysed.predicted_from_history,
        "exit_status": _fitted(run.exit_status or 1) if run.failed else run.exit_status,  # As Python's, if it raised.
        "cost": run.spend.get("cost"),
        "budget_use": budget_use(run.spend, run.budget),
        "report": saved.encode(run),
    }


def budget_use(spend: Mapping[str, float], budget: Mapping[str, float]) -> float | None:
    return max((spend.get(dimension, 0) / limit for dimension, limit in budget.items() if limit > 0), default=None)


def _finding_rows(run: RunReport) -> Iterator[Row]:
    for position, finding in enumerate(run.findings):
        described = _fields(finding, "fingerprint", "rule", "severity", "confidence", "resource", "message")
        yield {"run_id": run.id, "position": position, **described}


def _decision_row(span: str, decision: Decision, source: str) -> Row:
    row = _fields(decision, *Decision.__slots__)
    encoded = {name: saved.encode(row[name]) for name in ("problems", "tasks", "plan")}
    codes = " ".join(sorted({problem.code for problem in decision.problems}))
    return row | encoded | {"id": span, "source": source, "codes": codes, "count_at": 0.0}


def _fields(value: object, *names: str) -> Row:
    return {name: getattr(value, name) for name in names}


def _fitted(number: int) -> int:
    """One absurd count in someone's trace must not stop the store from being indexed."""
    return max(-_LARGEST, min(number, _LARGEST))
