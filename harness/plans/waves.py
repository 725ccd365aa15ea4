"""A plan: waves that run one after another."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from graphlib import CycleError

from agentsan.harness.plans.dependencies import in_order


class Strategy(StrEnum):
    PARALLEL = "parallel"
    SEQUENTIAL = "sequential"


@dataclass(frozen=True, slots=True)
class Wave:
    wave_id: int | str
    subtask_ids: tuple[str, ...]
    execution_strategy: Strategy
    depends_on_waves: tuple[int | str, ...] = ()

    @property
    def is_parallel(self) -> bool:
        return self.execution_strategy is Strategy.PARALLEL and len(self.subtask_ids) > 1


@dataclass(frozen=True, slots=True)
class Summary:
    total_subtasks: int
    parallel_safe_count: int
    sequential_only_count: int
    estimated_waves: int


@dataclass(frozen=True, slots=True)
class ConflictWarning:
    subtask_a: str
    subtask_b: str
    shared_resource: str
    risk_description: str
    recommended_mitigation: str


@dataclass(frozen=True, slots=True)
class SequentialTask:
    subtask_id: str
    reason: str


@dataclass(frozen=True, slots=True)
class Plan:
    objective: str
    parallelism_summary: Summary
    waves: tuple[Wave, ...]
    conflict_warnings: tuple[ConflictWarning, ...]
    sequential_tasks: tuple[SequentialTask, ...]


def steps_of(waves: Iterable[Wave]) -> list[tuple[str, ...]]:
    """The successive groups that run at once: a parallel wave, or one subtask of a sequential wave."""
    steps: list[tuple[str, ...]] = []
    for wave in waves:
        steps += [wave.subtask_ids] if wave.is_parallel else [(one,) for one in wave.subtask_ids]
    return steps


def waves_of(steps: Iterable[tuple[str, ...]]) -> tuple[Wave, ...]:
    return tuple(
        Wave(n, ids, Strategy.PARALLEL if len(ids) > 1 else Strategy.SEQUENTIAL, (n - 1,) if n > 1 else ())
        for n, ids in enumerate(steps, 1)
    )


def in_stated_order(waves: tuple[Wave, ...]) -> tuple[Wave, ...]:
    """Each wave after those that it says it depends on, and otherwise as listed."""
    by_id = {wave.wave_id: wave for wave in waves}
    try:
        return tuple(by_id[one] for one in in_order({wave.wave_id: wave.depends_on_waves for wave in waves}))
    except CycleError:
        return waves
