"""Judges tasks and their proposed plan. It reads no store and writes nothing."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from agentsan.config.settings import Settings
from agentsan.harness.plans import (
    contracts,
    dependencies,
    explanation,
    plan_files,
    planner,
    profiles,
    task_files,
    validation,
)
from agentsan.harness.plans.graph import Graph
from agentsan.harness.plans.problems import Code, Decision, OnConflict, Problem, decide
from agentsan.harness.plans.tasks import Risk, Tasks
from agentsan.harness.plans.waves import Plan, Wave, in_stated_order, steps_of
from agentsan.model.errors import UsageError


@dataclass(frozen=True, slots=True)
class Answer:
    """A person's word on one exact plan."""

    approved: bool
    who: str
    time: float
    why: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Check:
    id: str  # Changes with any change to the tasks, the proposal or the plan.
    decision: Decision
    problems: tuple[Problem, ...]
    plan: Plan | None  # The safe plan to run. None when rejected.
    predicted_seconds: float | None = None  # None unless every subtask has an estimate.
    suggestions: tuple[str, ...] = ()
    answer: Answer | None = None
    attempt: int = 1
    tasks: Tasks = field(repr=False)
    graph: Graph | None = field(default=None, repr=False, compare=False)

    @property
    def may_run(self) -> bool:
        return self.decision in (Decision.ACCEPTED, Decision.SERIALIZED)

    def as_dict(self) -> dict[str, Any]:
        """What `plan check --format json` prints."""
        return {
            "id": self.id,
            "decision": self.decision,
            "problems": [asdict(one) for one in self.problems],
            "plan": self.plan and asdict(self.plan),
            "predicted_seconds": self.predicted_seconds,
            "suggestions": list(self.suggestions),
            "risk": self.tasks.risk,
            "profile": self.tasks.profile,
            "prompt_version": self.tasks.prompt_version,
            "model": self.tasks.model,
            "attempt": self.attempt,
            "answer": self.answer and asdict(self.answer),
        }


def judge(tasks: Tasks, policy: OnConflict, settings: Settings, workspace: str) -> Check:
    proposed, problems = _proposal(tasks)
    problems = [*dependencies.problems_in(tasks.subtasks), *problems]
    if problems:
        return rejected(tasks, [*problems, *_whatever_the_order(tasks, settings, workspace), *_risk(tasks)])
    graph, cost = Graph(tasks, settings, workspace), settings.coordination_seconds
    disorder = list(validation.of_order(graph, proposed)) if proposed else []
    problems = [*validation.against_registry(tasks, graph), *disorder]
    safe = proposed if proposed and not disorder else _repaired(graph, proposed)
    waves, unprofitable = profiles.applied(tasks.profile, graph, safe, cost)
    problems += [*dict.fromkeys(contracts.problems_in(tasks, graph, (*proposed, *waves))), *unprofitable, *_risk(tasks)]
    if (decision := decide(problems, policy)) is Decision.REJECTED:
        return rejected(tasks, problems)
    return Check(
        id=_digest(tasks, [(wave.subtask_ids, wave.is_parallel) for wave in waves]),
        decision=decision,
        problems=tuple(problems),
        plan=explanation.plan_of(tasks.objective, graph, waves, problems),
        predicted_seconds=profiles.predicted_seconds(graph, waves, cost),
        suggestions=(*profiles.batches(graph, safe, cost), *validation.of_empty_registry(tasks, graph)),
        tasks=tasks,
        graph=graph,
    )


def _whatever_the_order(tasks: Tasks, settings: Settings, workspace: str) -> Iterator[Problem]:
    """What can still be said of tasks whose dependencies or plan make no sense."""
    subtasks = {one.id: replace(one, dependencies=()) for one in tasks.subtasks}
    unordered = replace(tasks, subtasks=tuple(subtasks.values()))
    return validation.against_registry(unordered, Graph(unordered, settings, workspace))


def _repaired(graph: Graph, proposed: tuple[Wave, ...]) -> tuple[Wave, ...]:
    meant = in_stated_order(proposed)
    if meant != proposed and not any(validation.of_order(graph, meant)):
        return meant
    return planner.make(graph, steps_of(meant))


def rejected(tasks: Tasks, problems: Sequence[Problem]) -> Check:
    return Check(id=proposal_id(tasks), decision=Decision.REJECTED, problems=tuple(problems), plan=None, tasks=tasks)


def answered(check: Check, answer: Answer) -> Check:
    """An approval lifts an escalation, never a rejection. A refusal stops any plan."""
    if not answer.approved:
        return replace(check, decision=Decision.REJECTED, plan=None, predicted_seconds=None, answer=answer)
    if check.decision is not Decision.ESCALATED:
        return replace(check, answer=answer)
    problems = tuple(one for one in check.problems if one.code is not Code.HIGH_RISK)
    return replace(check, decision=decide(problems, OnConflict.SERIALIZE), problems=problems, answer=answer)


def proposal_id(tasks: Tasks) -> str:
    return _digest(tasks, None)


def _proposal(tasks: Tasks) -> tuple[tuple[Wave, ...], list[Problem]]:
    if tasks.plan is None:
        return (), []
    try:
        waves = plan_files.waves_in(tasks.plan)
    except UsageError as error:
        return (), [Problem(Code.SCHEMA, (), None, str(error))]
    return waves, list(validation.of_coverage(tasks, waves))


def _risk(tasks: Tasks) -> list[Problem]:
    if tasks.risk is not Risk.HIGH:
        return []
    floors = tuple(one.id for one in tasks.subtasks if one.contract and one.contract.risk_floor is Risk.HIGH)
    cause = "risk_level" if tasks.risk_level is Risk.HIGH else f"the risk_floor of {floors[0]}"
    return [Problem(Code.HIGH_RISK, floors, None, f"{cause} is high, so a person must approve this exact plan")]


def _digest(tasks: Tasks, waves: object) -> str:
    whole = json.dumps([task_files.as_document(tasks), _as_text(tasks.plan), waves])
    return hashlib.sha256(whole.encode()).hexdigest()[:20]


def _as_text(value: object) -> object:
    """So that one proposal has one id, whether it was saved as JSON or as YAML."""
    if isinstance(value, dict):
        return {str(key): _as_text(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, list | tuple):
        return [_as_text(one) for one in value]
    return None if value is None else str(value)
