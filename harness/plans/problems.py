"""What can be wrong with a plan, and the decision that follows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum


class Decision(StrEnum):
    """From the mildest to the one that wins over all others."""

    ACCEPTED = "accepted"
    SERIALIZED = "serialized"
    ESCALATED = "escalated"
    REJECTED = "rejected"


class OnConflict(StrEnum):
    SERIALIZE = "serialize"
    ESCALATE = "escalate"
    REJECT = "reject"


class Code(StrEnum):
    CONFLICT = "conflict"
    DEPENDENCY_ORDER = "dependency-order"
    AMBIGUOUS_ACCESS = "ambiguous-access"
    LIMIT = "limit"
    NO_BENEFIT = "no-benefit"
    CYCLE = "cycle"
    UNKNOWN_DEPENDENCY = "unknown-dependency"
    DUPLICATE_ID = "duplicate-id"
    MISSING_SUBTASK = "missing-subtask"
    UNKNOWN_SUBTASK = "unknown-subtask"
    UNREGISTERED_RESOURCE = "unregistered-resource"
    IMMUTABLE_WRITE = "immutable-write"
    CONTRACT = "contract"
    SCHEMA = "schema"
    HIGH_RISK = "high-risk"


@dataclass(frozen=True, slots=True)
class Problem:
    code: Code
    subtasks: tuple[str, ...]
    resource: str | None
    message: str


_BY_POLICY = {
    OnConflict.SERIALIZE: Decision.SERIALIZED,
    OnConflict.ESCALATE: Decision.ESCALATED,
    OnConflict.REJECT: Decision.REJECTED,
}
_REPAIRABLE = (Code.CONFLICT, Code.DEPENDENCY_ORDER, Code.AMBIGUOUS_ACCESS, Code.LIMIT)
_FIXED = {Code.NO_BENEFIT: Decision.SERIALIZED, Code.HIGH_RISK: Decision.ESCALATED}
_MOST_NAMED = 6


def decide(problems: Iterable[Problem], policy: OnConflict) -> Decision:
    table = _FIXED | dict.fromkeys(_REPAIRABLE, _BY_POLICY[policy])
    called_for = {table.get(problem.code, Decision.REJECTED) for problem in problems}
    return next((one for one in reversed(Decision) if one in called_for), Decision.ACCEPTED)


def named(names: Sequence[str], joint: str = ", ") -> str:
    more = len(names) - _MOST_NAMED
    return joint.join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
