"""The `submit_parallel_plan` tool, for any framework that can call a function."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from agentsan.config import fields
from agentsan.harness.plans import documents, gate, plan_files, schemas, task_files
from agentsan.harness.plans.checker import Check
from agentsan.harness.plans.problems import Code, Decision
from agentsan.harness.plans.tasks import Tasks
from agentsan.model.errors import UsageError

_NEXT = {
    Decision.ACCEPTED: "Run the plan in this reply, one wave after another.",
    Decision.SERIALIZED: "Run the plan in this reply instead of yours, one wave after another. Do not submit another.",
    Decision.ESCALATED: "Start nothing. Ask a person to run `agentsan plan approve {id}`, then submit the same again.",
    Decision.REJECTED: "Start nothing. Tell the user why the plan was rejected.",
}
_AFTER_SCHEMA_ERROR = "Start nothing. Correct the field that the problem names, and submit again."


@dataclass(frozen=True, slots=True)
class PlanTool:
    """With `tasks`, the model submits only a plan, and cannot alter the declarations. Without, it submits both."""

    tasks: Tasks | None
    policy: gate.Policy
    prompt_version: str | None = None
    model: str | None = None

    name: ClassVar[str] = "submit_parallel_plan"
    description: ClassVar[str] = (
        "Submit a plan before starting subtasks in parallel. It is checked for conflicts over shared resources, "
        "dependency order and limits. The reply has the decision and the safe plan to run, which may differ from yours."
    )

    @property
    def schema(self) -> schemas.Schema:
        return schemas.plan([one.id for one in self.tasks.subtasks]) if self.tasks else schemas.submission()

    def __call__(self, arguments: Mapping[str, Any] | str) -> dict[str, Any]:
        """A fault in the arguments is the model's, so it is answered, not raised."""
        try:
            tasks = self._submitted(arguments)
        except UsageError as error:
            unread = self._labelled(replace(self.tasks or Tasks(()), plan=arguments))
            check = gate.malformed(unread, error, self.policy)
        else:
            check = gate.check(self._labelled(tasks), self.policy)
        return check.as_dict() | {"next": _next(check)}

    def _submitted(self, arguments: Mapping[str, Any] | str) -> Tasks:
        parsed = documents.parse(arguments, as_json=True) if isinstance(arguments, str) else arguments
        given = fields.table(parsed, "arguments")  # Never a string, which `load` would take for a path.
        return replace(self.tasks, plan=plan_files.unwrapped(given)) if self.tasks else task_files.load(given)

    def _labelled(self, tasks: Tasks) -> Tasks:
        return task_files.relabelled(tasks, prompt_version=self.prompt_version, model=self.model)


def _next(check: Check) -> str:
    malformed = any(one.code is Code.SCHEMA for one in check.problems)
    return _AFTER_SCHEMA_ERROR if malformed else _NEXT[check.decision].format(id=check.id)
