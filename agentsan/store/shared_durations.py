"""The history of received runs. It is read from the tables, so that every receiver predicts alike."""

from collections.abc import Sequence
from operator import attrgetter

from sqlalchemy import func, select

from agentsan.model.findings import RunReport
from agentsan.store import rows, tables
from agentsan.store.database import Database, among
from agentsan.store.durations import MOST, Durations, Sample

_RUNS = tables.runs.c


class SharedDurations(Durations):
    def __init__(self, database: Database, runs: Sequence[RunReport]) -> None:
        """`runs` are those that it will be asked about."""
        super().__init__(database.location)
        self._database = database
        self._latest = {run.name: run.started for run in sorted(runs, key=attrgetter("started"))}
        query = select(_RUNS.id, _RUNS.name, _RUNS.predicted_seconds)
        with database.engine.connect() as connection:
            stored = among(connection, query, _RUNS.id, (run.id for run in runs))
        self._said = {(row.id, row.name): row.predicted_seconds for row in stored}

    def predict(self, run: RunReport) -> float | None:
        """A run that is analysed again keeps its prediction."""
        key = (run.id, run.name[: rows.LONGEST_NAME])
        return self._said[key] if key in self._said else super().predict(run)

    def _read(self, name: str) -> list[Sample]:
        query = select(_RUNS.started, _RUNS.id, _RUNS.wall_seconds).order_by(_RUNS.started.desc()).limit(2 * MOST)
        alike = _RUNS.name == name[: rows.LONGEST_NAME], _RUNS.started < self._latest[name]
        sound = _RUNS.complete, func.coalesce(_RUNS.exit_status, 0) == 0
        return sorted(Sample(*row) for row in self._database.rows(query.where(*alike, *sound)))
