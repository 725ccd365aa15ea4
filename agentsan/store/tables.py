"""The tables. A change here needs a migration in `migrations/versions`. Times are seconds since 1970."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

#: The newest migration. Comparing with it spares every command the import of Alembic.
VERSION = "0003"


class AnyText(TypeDecorator[str]):
    """Text from a traced program may hold a NUL, which PostgreSQL refuses, or a byte that is not UTF-8."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else str(value).encode(errors="backslashreplace").decode().replace("\0", "\\x00")


metadata = MetaData()

#: One row for each folder under `traces/` that has been indexed, and for each group of bundles that has been analysed.
sources = Table(
    "sources",
    metadata,
    Column("name", AnyText, primary_key=True),
    Column("signature", AnyText, nullable=False),  # Of its files, when they were read.
    Column("final", Boolean, nullable=False),  # Nothing will be added to it.
    Column("pruned", Boolean, nullable=False),  # So that a machine that still has the folder does not bring it back.
    Column("received", Double, index=True),  # When its last span arrived. Null for a folder.
)

runs = Table(
    "runs",
    metadata,
    Column("id", AnyText, primary_key=True),
    Column("source", AnyText, ForeignKey("sources.name", ondelete="CASCADE"), nullable=False, index=True),
    Column("name", AnyText, nullable=False, index=True),
    Column("verdict", AnyText, nullable=False),
    Column("complete", Boolean, nullable=False),
    Column("prompt_version", AnyText),
    Column("model", AnyText),
    Column("plan_id", AnyText),
    Column("started", Double, nullable=False, index=True),
    Column("wall_seconds", Double, nullable=False),
    Column("predicted_seconds", Double),
    Column("predicted_from_history", Boolean, nullable=False),
    Column("exit_status", BigInteger),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("model_calls", BigInteger, nullable=False),
    Column("tool_calls", BigInteger, nullable=False),
    Column("cost", Double),
    Column("report", AnyText, nullable=False),  # The whole of it, as JSON.
    Column("budget_use", Double),  # Spending over budget, in the dimension where that is greatest.
    Column("count_at", Double, index=True),  # When to add it to the tallies. Null once that is done.
    Index("ix_runs_name_started", "name", "started"),
)

findings = Table(
    "findings",
    metadata,
    Column("run_id", AnyText, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),  # In the run's report, which has the evidence.
    Column("fingerprint", AnyText, nullable=False, index=True),
    Column("rule", AnyText, nullable=False),
    Column("severity", AnyText, nullable=False),
    Column("confidence", AnyText, nullable=False),
    Column("resource", AnyText),
    Column("message", AnyText, nullable=False),
)

decisions = Table(
    "decisions",
    metadata,
    Column("id", AnyText, primary_key=True),  # Of its span.
    Column("source", AnyText, ForeignKey("sources.name", ondelete="CASCADE"), nullable=False, index=True),
    Column("plan_id", AnyText, nullable=False, index=True),
    Column("time", Double, nullable=False, index=True),
    Column("objective", AnyText, nullable=False),
    Column("decision", AnyText, nullable=False),
    Column("proposed", Boolean, nullable=False),
    Column("digest", AnyText, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("prompt_version", AnyText),
    Column("model", AnyText),
    Column("risk", AnyText, nullable=False),
    Column("codes", AnyText, nullable=False),  # The distinct codes of its problems, with spaces between.
    Column("problems", AnyText, nullable=False),  # This and the next two are JSON.
    Column("tasks", AnyText, nullable=False),
    Column("plan", AnyText, nullable=False),
    Column("count_at", Double, index=True),
)

#: What `serve` has received of one trace, or of one recorded process.
bundles = Table(
    "bundles",
    metadata,
    Column("id", AnyText, primary_key=True),
    Column("version", BigInteger, nullable=False),  # Goes up with each parcel.
    Column("analysed", BigInteger, nullable=False),  # The version that the stored runs come from.
    Column("received", Double, nullable=False),
    Column("due", Double, index=True),  # When to analyse it. Null if nothing is new.
    Column("deadline", Double),  # Further parcels put off `due`, but not beyond this.
    Column("held", Double, nullable=False),  # Nobody takes it before this time.
    Column("source", AnyText, index=True),
)

#: The spans that one request added to one bundle.
parcels = Table(
    "parcels",
    metadata,
    Column("bundle", AnyText, primary_key=True),
    Column("digest", AnyText, primary_key=True),
    Column("received", Double, nullable=False),
    Column("size", BigInteger, nullable=False),  # Before compression.
    Column("content", LargeBinary, nullable=False),
)

#: Bundles are analysed together if links lead from one to the other. A key is a bundle's id, a run or a workflow.
links = Table(
    "links", metadata, Column("bundle", AnyText, primary_key=True), Column("key", AnyText, primary_key=True, index=True)
)

#: The totals behind the metrics. They only grow, whatever becomes of the rows that were counted.
tallies = Table(
    "tallies",
    metadata,
    *(Column(name, AnyText, primary_key=True) for name in ("kind", "workflow", "prompt_version", "model")),
    Column("counts", AnyText, nullable=False),  # JSON.
    Column("changed", Double, nullable=False),
)

#: What each run, decision or proposal has added to the tallies so far.
counted = Table(
    "counted",
    metadata,
    Column("id", AnyText, primary_key=True),
    Column("share", AnyText, nullable=False),  # JSON.
    Column("pruned", Double, index=True),  # When its row was deleted.
)


def _said_by_people(name: str, *columns: Column[Any]) -> Table:
    """What people said is in no trace. Such a table is only ever added to, and the last word counts."""
    return Table(
        name,
        metadata,
        Column("id", Integer, primary_key=True),
        *columns,
        Column("who", AnyText, nullable=False),
        Column("time", Double, nullable=False),
        Column("why", AnyText, nullable=False),
    )


approvals = _said_by_people(
    "approvals", Column("plan_id", AnyText, nullable=False, index=True), Column("approved", Boolean, nullable=False)
)
triage = _said_by_people(
    "triage", Column("fingerprint", AnyText, nullable=False, index=True), Column("state", AnyText, nullable=False)
)
