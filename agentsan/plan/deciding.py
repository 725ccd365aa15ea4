"""`check`, `propose`, `approve`, `reject` and the plan tool."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agentsan.config import fields
from agentsan.harness.plans import documents, gate, plan_files, prompts, proposer, task_files, values
from agentsan.harness.plans.checker import Answer, Check
from agentsan.harness.plans.endpoint import Endpoint
from agentsan.harness.plans.problems import OnConflict
from agentsan.harness.plans.task_files import Source
from agentsan.harness.plans.tool import PlanTool
from agentsan.harness.plans.waves import Plan

Proposal = Plan | Mapping[str, Any] | str | os.PathLike[str]


def _policy(on_conflict: str, store: str | None, coordination_seconds: float | None) -> gate.Policy:
    return gate.Policy(values.choice(OnConflict)(on_conflict, "on_conflict"), store, coordination_seconds)


def check(
    tasks: Source,
    plan: Proposal | None = None,
    *,
    on_conflict: str = "serialize",
    coordination_seconds: float | None = None,
    prompt_version: str | None = None,
    model: str | None = None,
    store: str | None = None,
) -> Check:
    """Validate the proposed plan, or make one, and record the decision. `plan` replaces any that the tasks hold."""
    loaded = task_files.relabelled(task_files.load(tasks), prompt_version=prompt_version, model=model)
    if plan is not None:
        document = documents.read(plan) if isinstance(plan, str | os.PathLike) else plan
        if document is None:
            raise fields.wrong(str(plan), "a plan", document)
        loaded = replace(loaded, plan=plan_files.unwrapped(document))
    return gate.check(loaded, _policy(on_conflict, store, coordination_seconds))


def propose(
    tasks: Source,
    ask: Endpoint | proposer.Model,
    *,
    prompt: str | None = None,
    prompt_version: str | None = None,
    model: str | None = None,
    on_conflict: str = "serialize",
    coordination_seconds: float | None = None,
    store: str | None = None,
) -> Check:
    """Ask a model for a plan, and check it. `ask` is an `Endpoint`, or a function from chat messages to the reply."""
    name = model or (ask.model if isinstance(ask, Endpoint) else None)
    loaded = task_files.relabelled(task_files.load(tasks), prompt_version=None, model=name)
    asking: proposer.Ask = ask if isinstance(ask, Endpoint) else lambda messages, schema: ask(messages)
    policy = _policy(on_conflict, store, coordination_seconds)
    return proposer.propose(loaded, asking, prompts.chosen(prompt, prompt_version), policy)


def approve(plan_id: str, reason: str = "", *, who: str | None = None, store: str | None = None) -> Answer:
    """Let that exact plan run. `who` defaults to the login name."""
    return gate.answer(store, plan_id, approved=True, why=reason, who=who)


def reject(plan_id: str, reason: str = "", *, who: str | None = None, store: str | None = None) -> Answer:
    """Stop that exact plan from running, even if it was approved before."""
    return gate.answer(store, plan_id, approved=False, why=reason, who=who)


def tool(
    tasks: Source | None = None,
    *,
    on_conflict: str = "serialize",
    coordination_seconds: float | None = None,
    prompt_version: str | None = None,
    model: str | None = None,
    store: str | None = None,
) -> PlanTool:
    """A `submit_parallel_plan` tool: register its `name`, `description` and `schema`; call it with the arguments."""
    loaded = None if tasks is None else task_files.load(tasks)
    return PlanTool(loaded, _policy(on_conflict, store, coordination_seconds), prompt_version, model)


#: The tool with every default. The model submits both the subtasks and the plan.
submit_parallel_plan = tool()
