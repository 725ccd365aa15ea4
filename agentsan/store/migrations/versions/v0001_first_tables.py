"""The first tables."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "sources",
        Column("name", Text, primary_key=True),
        *_required(Text, "signature"),
        *_required(Boolean, "final", "pruned"),
    )
    _create_runs()
    _create_findings()
    _create_decisions()
    _create_log("approvals", about="plan_id", saying=Column("approved", Boolean, nullable=False))
    _create_log("triage", about="fingerprint", saying=Column("state", Text, nullable=False))


def _required(kind: Any, *names: str, index: bool = False) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False, index=index) for name in names]


def _optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def _source() -> Column[str]:
    return Column("source", Text, ForeignKey("sources.name", ondelete="CASCADE"), nullable=False, index=True)


def _create_runs() -> None:
    op.create_table(
        "runs",
        Column("id", Text, primary_key=True),
        _source(),
        *_required(Text, "name", index=True),
        *_required(Double, "started", index=True),
        *_required(Text, "verdict"),
        *_required(Boolean, "complete", "predicted_from_history"),
        *_optional(Text, "prompt_version", "model", "plan_id"),
        *_required(Double, "wall_seconds"),
        *_optional(Double, "predicted_seconds", "cost"),
        *_optional(BigInteger, "exit_status"),
        *_required(BigInteger, "input_tokens", "output_tokens", "model_calls", "tool_calls"),
        *_required(Text, "report"),  # Last, so that SQLite reads the other columns without passing over it.
    )


def _create_findings() -> None:
    op.create_table(
        "findings",
        Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
        Column("position", Integer, primary_key=True),
        *_required(Text, "fingerprint", index=True),
        *_required(Text, "rule", "severity", "confidence"),
        *_optional(Text, "resource"),
        *_required(Text, "message"),
    )


def _create_decisions() -> None:
    op.create_table(
        "decisions",
        Column("id", Text, primary_key=True),
        _source(),
        *_required(Text, "plan_id", index=True),
        *_required(Double, "time", index=True),
        *_required(Text, "objective", "decision", "digest", "risk", "codes"),
        *_required(Boolean, "proposed"),
        *_required(Integer, "attempt"),
        *_optional(Text, "prompt_version", "model"),
        *_required(Text, "problems", "tasks", "plan"),
    )


def _create_log(name: str, *, about: str, saying: Column[Any]) -> None:
    op.create_table(
        name,
        Column("id", Integer, primary_key=True),
        *_required(Text, about, index=True),
        saying,
        *_required(Text, "who", "why"),
        *_required(Double, "time"),
    )
