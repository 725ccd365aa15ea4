"""Adds what `serve` keeps: received spans, and the totals behind its metrics."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, LargeBinary, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("sources", Column("received", Double))
    op.create_index("ix_sources_received", "sources", ["received"])
    op.create_index("ix_runs_name_started", "runs", ["name", "started"])
    for table in ("runs", "decisions"):
        op.add_column(table, Column("count_at", Double))
        op.execute(f"UPDATE {table} SET count_at = 0")
        op.create_index(f"ix_{table}_count_at", table, ["count_at"])
    _add_inbox()
    _add_tallies()


def _add_inbox() -> None:
    op.create_table(
        "bundles",
        Column("id", Text, primary_key=True),
        Column("version", BigInteger, nullable=False),
        Column("analysed", BigInteger, nullable=False),
        Column("received", Double, nullable=False),
        Column("due", Double, index=True),
        Column("deadline", Double),
        Column("held", Double, nullable=False),
        Column("source", Text, index=True),
    )
    op.create_table(
        "parcels",
        Column("bundle", Text, primary_key=True),
        Column("digest", Text, primary_key=True),
        Column("received", Double, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("content", LargeBinary, nullable=False),
    )
    op.create_table(
        "links", Column("bundle", Text, primary_key=True), Column("key", Text, primary_key=True, index=True)
    )


def _add_tallies() -> None:
    op.create_table(
        "tallies",
        *(Column(name, Text, primary_key=True) for name in ("kind", "workflow", "prompt_version", "model")),
        Column("counts", Text, nullable=False),
        Column("changed", Double, nullable=False),
    )
    op.create_table(
        "counted",
        Column("id", Text, primary_key=True),
        Column("share", Text, nullable=False),
        Column("pruned", Double, index=True),
    )
