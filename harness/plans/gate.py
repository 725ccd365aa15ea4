"""Joins a check to the store: looks for a person's answer, and records the decision."""

import os
import sys
from dataclasses import asdict, dataclass, replace

from agentsan.config import fields, settings
from agentsan.harness.plans import checker, redaction, task_files
from agentsan.harness.plans.checker import Answer, Check
from agentsan.harness.plans.problems import Code, OnConflict, Problem
from agentsan.harness.plans.tasks import Tasks
from agentsan.model.errors import UsageError
from agentsan.store import decisions, location


@dataclass(frozen=True, slots=True)
class Policy:
    on_conflict: OnConflict = OnConflict.SERIALIZE
    store: str | None = None
    coordination_seconds: float | None = None  # None: as the settings say.


def check(tasks: Tasks, policy: Policy, *, attempt: int = 1) -> Check:
    config = settings.load()
    if (cost := policy.coordination_seconds) is not None:
        config = replace(config, coordination_seconds=fields.amount(cost, "coordination_seconds"))
    result = replace(checker.judge(tasks, policy.on_conflict, config, os.getcwd()), attempt=attempt)
    final = refreshed(result, policy.store)
    # A refusal is kept as an answer. The record keeps the plan, so that a person can still change their mind.
    record(final if final.plan else result, policy.store)
    return final


def malformed(tasks: Tasks, error: UsageError, policy: Policy, *, attempt: int = 1) -> Check:
    """Rejects a proposal that cannot be read. It is recorded, since it counts towards the rejection rate."""
    result = replace(checker.rejected(tasks, [Problem(Code.SCHEMA, (), None, str(error))]), attempt=attempt)
    record(result, policy.store)
    return result


def refreshed(check: Check, store: str | None) -> Check:
    """The check as it stands after the latest answer to it."""
    try:
        answer = _answer_to(store, check.id)
    except UsageError as error:
        warn(f"{error}; approvals cannot be looked up")
        return check
    return check if answer is None else checker.answered(check, answer)


def _answer_to(store: str | None, plan_id: str) -> Answer | None:
    place = location.locate(store)
    if place.url is None and not os.path.exists(place.folder / location.INDEX):
        return None  # Nobody has answered anything, so the program is spared the import of SQLAlchemy.
    from agentsan.store import approvals

    found = approvals.answer_to(store, plan_id)
    return None if found is None else Answer(found.approved, found.who, found.time, found.why)


def record(check: Check, store: str | None, *, proposed: bool | None = None) -> None:
    tasks = check.tasks
    decision = decisions.Decision(
        plan_id=check.id,
        decision=check.decision.value,
        objective=tasks.objective,
        problems=tuple(decisions.Problem(p.code.value, p.subtasks, p.resource, p.message) for p in check.problems),
        proposed=tasks.plan is not None if proposed is None else proposed,
        digest=checker.proposal_id(tasks),
        attempt=check.attempt,
        prompt_version=tasks.prompt_version,
        model=tasks.model,
        risk=tasks.risk.value,
        tasks=redaction.of_document(task_files.as_document(tasks)) | {"plan": tasks.plan},
        plan=check.plan and asdict(check.plan),
    )
    try:
        decisions.record_decision(store, decision)
    except UsageError as error:
        warn(f"{error}; the decision is not recorded")


def answer(store: str | None, plan_id: str, *, approved: bool, why: str, who: str | None) -> Answer:
    from agentsan.store import approvals

    decision = approvals.find_decision(store, plan_id)
    if approved and decision.plan is None:
        raise UsageError(f"plan {decision.plan_id} was rejected, so it cannot be approved; correct it and check again")
    given = approvals.record_answer(store, decision.plan_id, approved=approved, why=why, who=who)
    return Answer(given.approved, given.who, given.time, given.why)


def warn(text: str) -> None:
    print(f"agentsan: {text}", file=sys.stderr)
