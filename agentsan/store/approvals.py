"""People's answers to plans that wait for one. The last answer to a plan id is the one that counts."""

import getpass
import os
import time
from dataclasses import asdict, dataclass

from sqlalchemy import insert, select, update

from agentsan.store import decisions, lookup, tables
from agentsan.store.database import Database
from agentsan.store.decisions import Decision
from agentsan.store.index import opened

_DECISIONS, _APPROVALS = tables.decisions.c, tables.approvals.c


@dataclass(frozen=True, slots=True)
class Answer:
    plan_id: str
    approved: bool
    who: str
    time: float
    why: str


def find_decision(store: str | None, plan_id: str) -> Decision:
    """The latest decision about the plan with this id, or unique start of one. Raises UsageError without one."""
    with opened(store, plans_only=True) as database:
        return decision_in(database, plan_id)


def decision_in(database: Database, plan_id: str) -> Decision:
    """As `find_decision`, in tables that are open already."""
    return _latest(database, lookup.full_id(database, _DECISIONS.plan_id, plan_id, "plan"))


def record_answer(store: str | None, plan_id: str, *, approved: bool, why: str = "", who: str | None = None) -> Answer:
    """Approve or refuse a recorded plan, named as for `find_decision`. `who` defaults to the login name."""
    with opened(store, plans_only=True) as database:
        plan_id = lookup.full_id(database, _DECISIONS.plan_id, plan_id, "plan")
        answer = Answer(plan_id, approved, who or login_name(), time.time(), why or "")
        with database.writing() as connection:
            connection.execute(insert(tables.approvals), asdict(answer))
            connection.execute(update(tables.decisions).where(_DECISIONS.plan_id == plan_id).values(count_at=0.0))
    return answer


def answer_to(store: str | None, plan_id: str) -> Answer | None:
    """This takes the whole id: an approval never stretches to a plan that only starts alike."""
    with opened(store, plans_only=True) as database:
        return answer_in(database, plan_id)


def answer_in(database: Database, plan_id: str) -> Answer | None:
    query = select(*(_APPROVALS[name] for name in Answer.__slots__)).where(_APPROVALS.plan_id == plan_id)
    return next((Answer(*row) for row in database.rows(query.order_by(_APPROVALS.id.desc()).limit(1))), None)


def is_approved(store: str | None, plan_id: str) -> bool:
    answer = answer_to(store, plan_id)
    return answer is not None and answer.approved


def waiting(store: str | None) -> list[Decision]:
    """Plans whose latest decision is `escalated` and that nobody has answered, oldest first."""
    unanswered = _DECISIONS.plan_id.not_in(select(_APPROVALS.plan_id))
    query = select(_DECISIONS.plan_id).where(_DECISIONS.decision == decisions.ESCALATED, unanswered).distinct()
    with opened(store, plans_only=True) as database:
        latest = [_latest(database, plan_id) for (plan_id,) in database.rows(query)]
    return sorted((one for one in latest if one.decision == decisions.ESCALATED), key=lambda one: one.time)


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"


def _latest(database: Database, plan_id: str) -> Decision:
    query = select(tables.decisions).where(_DECISIONS.plan_id == plan_id).order_by(_DECISIONS.time.desc()).limit(1)
    return decisions.from_fields(database.rows(query)[0]._mapping)
