"""JSON schemas for models. Every key is required and no other is allowed, as strict structured output demands."""

from collections.abc import Sequence
from typing import Any

from agentsan.harness.plans.tasks import Risk
from agentsan.harness.plans.waves import Strategy

Schema = dict[str, Any]

_MOST_IDS_LISTED = 100


def _record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _list(item: Schema, description: str = "") -> Schema:
    return {"type": "array", "items": item} | ({"description": description} if description else {})


def _text() -> Schema:
    return {"type": "string"}


def _integer() -> Schema:
    return {"type": "integer"}


def plan(ids: Sequence[str] = ()) -> Schema:
    """Given the subtasks' ids, the schema allows no others."""
    name = _text() | ({"enum": list(ids)} if 0 < len(ids) <= _MOST_IDS_LISTED else {})
    wave = _record(
        wave_id=_integer(),
        subtask_ids=_list(name),
        execution_strategy=_text() | {"enum": [one.value for one in Strategy]},
        depends_on_waves=_list(_integer()),
    )
    counts = ("total_subtasks", "parallel_safe_count", "sequential_only_count", "estimated_waves")
    prose = {key: _text() for key in ("shared_resource", "risk_description", "recommended_mitigation")}
    return _record(
        objective=_text(),
        parallelism_summary=_record(**{key: _integer() for key in counts}),
        waves=_list(wave, "Waves run one after another, in this order. Each subtask is in exactly one."),
        conflict_warnings=_list(_record(subtask_a=name, subtask_b=name, **prose)),
        sequential_tasks=_list(_record(subtask_id=name, reason=_text())),
    )


def submission() -> Schema:
    """Subtasks and their plan, for a model that writes both."""
    examples = "Paths, globs or scheme:path names, such as out/report.md, data/** or db:orders/42."
    subtask = _record(
        id=_text(),
        description=_text(),
        dependencies=_list(_text(), "The ids of the subtasks that must have finished first."),
        resource_access=_record(**{key: _list(_text(), examples) for key in ("reads", "writes", "deletes")}),
        estimated_seconds={"type": ["number", "null"]},
    )
    risk = _text() | {"enum": [one.value for one in Risk]}
    return _record(objective=_text(), risk_level=risk, subtasks=_list(subtask), plan=plan())
