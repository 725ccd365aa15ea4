"""Reads a proposed plan. Only its waves are kept: the rest is worked out again, never trusted."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict

from agentsan.config import fields
from agentsan.harness.plans import values
from agentsan.harness.plans.waves import Plan, Strategy, Wave
from agentsan.model.errors import UsageError

_KEYS = ("objective", "parallelism_summary", "waves", "conflict_warnings", "sequential_tasks")
_WAVE_KEYS = ("wave_id", "subtask_ids", "execution_strategy", "depends_on_waves")


def unwrapped(document: object) -> object:
    """The plan in a task file or in the output of `plan check`, or the plan itself."""
    if isinstance(document, Plan):
        return asdict(document)
    if isinstance(document, Mapping) and "waves" not in document and document.get("plan") is not None:
        return document["plan"]
    return document


def waves_in(document: object) -> tuple[Wave, ...]:
    if not isinstance(listed := fields.table(document, "plan").get("waves"), list | tuple):
        raise fields.wrong("plan.waves", f"a list of waves, each with {', '.join(_WAVE_KEYS)}", listed)
    values.table(document, "plan", _KEYS)
    waves = [_wave(one, index) for index, one in enumerate(listed)]
    counts = Counter(wave.wave_id for wave in waves)
    for index, wave in enumerate(waves):
        if counts[wave.wave_id] > 1:
            raise UsageError(f"plan.waves[{index}].wave_id: expected an id of its own, but {wave.wave_id} is repeated")
        if unknown := [one for one in wave.depends_on_waves if one not in counts]:
            raise fields.wrong(f"plan.waves[{index}].depends_on_waves", "the ids of waves of this plan", unknown[0])
    return tuple(waves)


def _wave(value: object, index: int) -> Wave:
    where = f"plan.waves[{index}]"
    entry = values.table(value, where, _WAVE_KEYS)
    given_id = values.optional(entry, "wave_id", where, _wave_id)
    if "subtask_ids" not in entry:
        raise fields.wrong(f"{where}.subtask_ids", "a list of subtask ids", None)
    return Wave(
        index + 1 if given_id is None else given_id,
        values.names(entry["subtask_ids"], f"{where}.subtask_ids"),
        values.choice(Strategy)(entry.get("execution_strategy"), f"{where}.execution_strategy"),
        values.items(entry.get("depends_on_waves"), f"{where}.depends_on_waves", _wave_id),
    )


def _wave_id(value: object, where: str) -> int | str:
    text = values.name(value, where)
    return number if isinstance(number := values.number(text), int) else text
