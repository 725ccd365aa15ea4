"""Keeps the tables in step with the traces."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from sqlalchemy import insert, select

from agentsan.analysis.traces import files
from agentsan.store import decisions, tables
from agentsan.store.database import Database, connect
from agentsan.store.location import locate


@contextmanager
def opened(store: str | None, *, refresh: bool = True) -> Iterator[Database]:
    with connect(locate(store), create=False) as database:
        if refresh:
            _refresh(database)
        yield database


def _refresh(database: Database) -> None:
    with database.writing() as connection:
        known = set(connection.scalars(select(tables.sources.c.name)))
        for path in database.location.traces.glob(f"{decisions.FOLDER_PREFIX}*/{decisions.FILE}"):
            if (name := path.parent.name) not in known:
                (span,) = files.read_file(path).spans
                row = asdict(decision := decisions.from_attributes(span.values, span.start))
                row |= {key: json.dumps(row[key]) for key in ("problems", "tasks", "plan")}
                row |= {"id": span.id, "source": name, "codes": " ".join({one.code for one in decision.problems})}
                connection.execute(insert(tables.sources).values(name=name, signature="", final=True, pruned=False))
                connection.execute(insert(tables.decisions), row)
