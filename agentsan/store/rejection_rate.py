"""The plan rejection rate: the share of proposed plans that could not run as proposed. It is computed only here."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select

from agentsan.store import tables
from agentsan.store.decisions import FAILURES, failure_of
from agentsan.store.index import opened

Label = Literal["prompt_version", "model", "objective"]


@dataclass(frozen=True, slots=True)
class Proposal:
    """One check of a proposed plan."""

    digest: str
    time: float
    objective: str
    prompt_version: str | None
    model: str | None
    failure: str | None  # The decision that its faults led to, else `refused` if a person did, else None.


@dataclass(frozen=True, slots=True)
class RejectionRate:
    group: dict[str, str | None]
    proposals: int
    by_decision: dict[str, int]  # Of those that could not run as proposed.

    @property
    def failed(self) -> int:
        return sum(self.by_decision.values())

    @property
    def rate(self) -> float:
        return self.failed / self.proposals


def rejection_rates(store: str | None, by: Sequence[Label] = ()) -> list[RejectionRate]:
    """One rate for each group that has a proposal; with no `by`, one for the whole store."""
    return rates_of(proposals_in(store), by)


def proposals_in(store: str | None) -> list[Proposal]:
    """Oldest first. Filter these as you like, then pass them to `rates_of`."""
    checks, answers = tables.decisions.c, tables.approvals.c
    names = ("plan_id", "digest", "time", "objective", "prompt_version", "model", "decision", "codes")
    with opened(store, plans_only=True) as database:
        approved = dict(database.rows(select(answers.plan_id, answers.approved).order_by(answers.id)))
        rows = database.rows(select(*(checks[name] for name in names)).where(checks.proposed).order_by(checks.time))
    refused = {row.digest or row.plan_id for row in rows if approved.get(row.plan_id) is False}
    found = []
    for row in rows:
        digest = row.digest or row.plan_id
        failure = failure_of(row.decision, set(row.codes.split()), refused=digest in refused)
        found.append(Proposal(digest, row.time, row.objective, row.prompt_version, row.model, failure))
    return found


def rates_of(proposals: Iterable[Proposal], by: Sequence[Label] = ()) -> list[RejectionRate]:
    """Within a group each distinct proposal counts once, as it was last judged."""
    groups: dict[tuple[str | None, ...], dict[str, str | None]] = defaultdict(dict)
    for proposal in sorted(proposals, key=lambda one: one.time):
        groups[tuple(getattr(proposal, label) for label in by)][proposal.digest] = proposal.failure
    return [
        RejectionRate(dict(zip(by, key, strict=True)), len(failures), _split(failures.values()))
        for key, failures in groups.items()
    ]


def _split(failures: Iterable[str | None]) -> dict[str, int]:
    return dict.fromkeys(FAILURES, 0) | Counter(filter(None, failures))
