"""A decision about a plan, and the span that records it."""

import json
import secrets
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Final

from agentsan.analysis.traces.recordings import DECISION_SPAN
from agentsan.model import attributes, otlp
from agentsan.store import publishing
from agentsan.store.location import locate, new_id

ACCEPTED, SERIALIZED, ESCALATED, REJECTED = OUTCOMES = ("accepted", "serialized", "escalated", "rejected")
REFUSED = "refused"
#: These say nothing against the proposal itself.
_BLAMELESS = {"no-benefit", "high-risk"}
#: The ways in which a proposal fails to run as proposed.
FAILURES = (SERIALIZED, ESCALATED, REJECTED, REFUSED)

FOLDER_PREFIX: Final = "plan-"
FILE: Final = "decision" + attributes.TRACE_SUFFIX

#: The span attribute of each field that is a plain value, then of each that travels as JSON.
_PLAIN: Final = {
    "plan_id": attributes.PLAN_ID,
    "prompt_version": attributes.PROMPT_VERSION,
    "model": attributes.MODEL,
    **{name: f"agentsan.plan.{name}" for name in ("objective", "decision", "proposed", "digest", "attempt", "risk")},
}
_NESTED: Final = {name: f"agentsan.plan.{name}" for name in ("problems", "tasks", "plan")}


@dataclass(frozen=True, slots=True)
class Problem:
    code: str
    subtasks: tuple[str, ...] = ()
    resource: str | None = None
    message: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    plan_id: str  # Names these exact tasks and this exact plan: an approval is given to it.
    decision: str  # One of OUTCOMES.
    objective: str = ""
    time: float = field(default_factory=time.time)  # Seconds since 1970.
    problems: tuple[Problem, ...] = ()  # A reply that failed the schema has one whose code is `schema`.
    proposed: bool = False  # False for a plan that we made ourselves.
    digest: str = ""  # Of the proposal, so that checking it twice counts once. Empty means the plan id.
    attempt: int = 1
    prompt_version: str | None = None
    model: str | None = None
    risk: str = "low"
    tasks: Any = None  # Anything that `json.dumps` takes.
    plan: Any = None  # The safe plan, likewise; None when rejected.

    def __post_init__(self) -> None:
        if self.decision not in OUTCOMES:
            raise ValueError(f"a decision is one of {', '.join(OUTCOMES)}, not {self.decision!r}")


def failure_of(decision: str, codes: set[str], *, refused: bool) -> str | None:
    if codes - _BLAMELESS or decision == REJECTED:
        return decision
    return REFUSED if refused else None


def record_decision(store: str | None, decision: Decision) -> None:
    """Raises UsageError if the store cannot be written."""
    location, moment = locate(store), int(decision.time * 1e9)
    ids = {"trace_id": secrets.randbits(128), "span_id": secrets.randbits(64)}
    span = otlp.span(DECISION_SPAN, **ids, start=moment, end=moment, values=_as_attributes(decision))
    with publishing.draft_folder(location) as draft:
        (draft / FILE).write_bytes(otlp.line([span], otlp.OURS))
        publishing.publish(location, draft, FOLDER_PREFIX + new_id())


def _as_attributes(decision: Decision) -> dict[str, object]:
    nested = {"problems": [asdict(one) for one in decision.problems], "tasks": decision.tasks, "plan": decision.plan}
    plain = {key: getattr(decision, name) for name, key in _PLAIN.items()}
    return plain | {_NESTED[name]: json.dumps(value, default=str) for name, value in nested.items()}


def from_attributes(values: Mapping[str, Any], nanoseconds: int) -> Decision:
    """Raises ValueError if the span is not as `record_decision` writes it."""
    try:
        plain = {name: values[key] for name, key in _PLAIN.items() if key in values}
        return from_fields(plain | {name: values[key] for name, key in _NESTED.items()} | {"time": nanoseconds / 1e9})
    except (LookupError, TypeError) as error:
        raise ValueError(f"not a plan decision ({error})") from None


def from_fields(fields: Mapping[str, Any]) -> Decision:
    """From values by field name, with `problems`, `tasks` and `plan` still as JSON text."""
    nested = {name: json.loads(fields[name]) for name in _NESTED}
    nested["problems"] = tuple(Problem(**one | {"subtasks": tuple(one["subtasks"])}) for one in nested["problems"])
    return Decision(**{name: fields[name] for name in (*_PLAIN, "time") if name in fields}, **nested)
