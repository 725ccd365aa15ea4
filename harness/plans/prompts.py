"""The prompt that asks a model for a plan, and its version."""

import hashlib
import json
from dataclasses import dataclass
from importlib import resources

from agentsan.harness.plans import task_files
from agentsan.harness.plans.tasks import Tasks
from agentsan.model.registry import Registered

Message = dict[str, str]

_NAME = "agentsan-plan"
_SHOWN = ("id", "description", "dependencies", "resource_access", "estimated_seconds")


@dataclass(frozen=True, slots=True)
class Prompt:
    text: str
    version: str


def chosen(text: str | None, version: str | None) -> Prompt:
    """A version that is not given comes from the text, so that no edit goes unversioned."""
    name = _NAME if text is None else "custom"
    text = resources.files(__package__).joinpath("prompt.txt").read_text("utf-8") if text is None else text
    return Prompt(text, version or f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:8]}")


def opening(prompt: Prompt, tasks: Tasks, project: tuple[Registered, ...]) -> list[Message]:
    """Commands and contracts are not sent: the model has no need of them, and a command may hold a secret."""
    subtasks = task_files.as_document(tasks)["subtasks"]
    question = {
        "objective": tasks.objective,
        "shared_resources": [task_files.registered_document(one) for one in (*tasks.shared_resources, *project)],
        "subtasks": [{key: one[key] for key in _SHOWN if key in one} for one in subtasks],
    }
    text = json.dumps(question, ensure_ascii=False)
    return [{"role": "system", "content": prompt.text}, {"role": "user", "content": text}]


def correction(reply: str, complaint: str) -> list[Message]:
    request = f"That reply does not fit the schema: {complaint}\nReply with the corrected plan, as one JSON object."
    return [{"role": "assistant", "content": reply or "(nothing)"}, {"role": "user", "content": request}]
