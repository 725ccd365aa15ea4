"""Gives each run its spending over its budget, so that a chart of it need not decode every report."""

import json

from alembic import op
from sqlalchemy import Column, Double, text

from agentsan.store.rows import budget_use

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", Column("budget_use", Double))
    connection = op.get_bind()
    stored = connection.execute(text("SELECT id, report FROM runs"))
    if uses := [{"id": run, "use": use} for run, report in stored if (use := _use_in(report)) is not None]:
        connection.execute(text("UPDATE runs SET budget_use = :use WHERE id = :id"), uses)


def _use_in(report: str) -> float | None:
    try:
        fields = json.loads(report)
        return budget_use(fields["spend"], fields["budget"])
    except (ValueError, LookupError, TypeError):  # One damaged row must not close the store.
        return None
