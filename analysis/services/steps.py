"""One statement's use of one table, and the accesses that stand for it."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from agentsan.analysis.events import Access
from agentsan.analysis.services.statements import Execution, Use
from agentsan.analysis.services.tables import Place, Table
from agentsan.analysis.services.transactions import Transaction
from agentsan.model.events import Mode, Trait
from agentsan.model.services import Role, detail

#: Whichever writer comes last may set these.
_STAMP = re.compile(r"\w+_(at|on|time|ts)|(last_|date_)?(updated|modified|seen)(_by)?|timestamp|ts|mtime")


class Step(NamedTuple):
    """One statement's use of one table."""

    logged: Access
    use: Use
    table: Table
    execution: Execution
    transaction: Transaction | None  # None too if it is somebody else's.
    database: str


def access_of(
    step: Step, mode: Mode, place: Place, role: Role, traits: int = 0, fields: frozenset[str] = frozenset()
) -> Access:
    grips, transaction = step.logged.grips, step.transaction
    if transaction is not None and transaction.isolation == "serializable" and transaction.has_read:
        if step.database not in transaction.locked:  # Of two such that conflict, the database lets only one commit.
            grips = (*grips, (step.database, transaction.id, 0))
    traits |= Trait.WIDE * place.wide
    return replace(
        step.logged, mode=mode, resource=place.resource, traits=traits, grips=grips, pattern=detail(role, fields)
    )


def without_stamps(fields: frozenset[str]) -> frozenset[str]:
    return frozenset(name for name in fields if not _STAMP.fullmatch(name))
