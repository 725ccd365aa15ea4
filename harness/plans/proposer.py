"""Asks a model for a plan. A reply that fails the schema is sent back; one that is unsafe never is."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from agentsan.config import settings
from agentsan.harness.plans import dependencies, gate, prompts, replies, schemas
from agentsan.harness.plans.checker import Check
from agentsan.harness.plans.problems import Code
from agentsan.harness.plans.prompts import Message, Prompt
from agentsan.harness.plans.tasks import Tasks
from agentsan.model.errors import UsageError

Model = Callable[[list[Message]], str | Mapping[str, Any]]
Ask = Callable[[list[Message], schemas.Schema], str | Mapping[str, Any]]

ATTEMPTS = 3


def propose(tasks: Tasks, ask: Ask, prompt: Prompt, policy: gate.Policy) -> Check:
    tasks = replace(tasks, prompt_version=prompt.version, plan=None)
    if any(dependencies.problems_in(tasks.subtasks)):  # No plan can mend these, and the model is not to blame.
        return gate.check(tasks, policy)
    messages = prompts.opening(prompt, tasks, settings.load().resources)
    schema = schemas.plan([one.id for one in tasks.subtasks])
    for attempt in range(1, ATTEMPTS + 1):
        reply = _as_text(ask(list(messages), schema))
        check = _check(tasks, reply, policy, attempt)
        if not (complaints := [one.message for one in check.problems if one.code is Code.SCHEMA]):
            break
        messages += prompts.correction(reply, complaints[0])
    return check


def _as_text(reply: object) -> str:
    if not isinstance(reply, str | Mapping | None):
        raise TypeError(f"the model must return text or a mapping, not {type(reply).__name__}")
    return json.dumps(dict(reply), default=str) if isinstance(reply, Mapping) else reply or ""


def _check(tasks: Tasks, reply: str, policy: gate.Policy, attempt: int) -> Check:
    try:
        plan = replies.plan_in(reply)
    except UsageError as error:
        return gate.malformed(replace(tasks, plan=reply), error, policy, attempt=attempt)
    return gate.check(replace(tasks, plan=plan), policy, attempt=attempt)
