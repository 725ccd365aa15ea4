"""What people decided about findings. It goes by fingerprint, so it outlasts the runs that showed them."""

import time
from dataclasses import asdict, dataclass
from enum import StrEnum

from sqlalchemy import insert, select

from agentsan.store import lookup, tables
from agentsan.store.approvals import login_name
from agentsan.store.database import Database


class State(StrEnum):
    OPEN = "open"
    ACCEPTED = "accepted"
    FIXED = "fixed"


@dataclass(frozen=True, slots=True)
class Mark:
    fingerprint: str
    state: State
    who: str
    time: float
    why: str


def mark(database: Database, fingerprint: str, state: State, *, why: str = "", who: str | None = None) -> Mark:
    fingerprint = lookup.full_id(database, tables.findings.c.fingerprint, fingerprint, "finding")
    made = Mark(fingerprint, State(state), who or login_name(), time.time(), why)
    with database.writing() as connection:
        connection.execute(insert(tables.triage), asdict(made))
    return made


def marks(database: Database) -> dict[str, Mark]:
    """The last mark on each fingerprint."""
    found = database.rows(select(tables.triage).order_by(tables.triage.c.id))
    return {row.fingerprint: Mark(row.fingerprint, State(row.state), row.who, row.time, row.why) for row in found}
