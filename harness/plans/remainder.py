"""What is left of a paused run: tasks of their own, in a serial plan that waits for a person."""

from dataclasses import replace

from agentsan.harness.plans.dispatch_log import Outcome, Status
from agentsan.harness.plans.schedule import Schedule
from agentsan.harness.plans.tasks import Risk, Subtask, Tasks


def of(tasks: Tasks, schedule: Schedule, outcomes: dict[str, Outcome], why: str) -> Tasks | None:
    """What a failure has ruled out stays ruled out."""
    graph, left = schedule.graph, list[Subtask]()
    lost = graph.bits(name for name, one in outcomes.items() if one.status in (Status.FAILED, Status.SKIPPED))
    for name in (name for step in schedule.steps for name in step if outcomes[name].status is Status.NOT_STARTED):
        subtask = graph.subtasks[number := graph.number[name]]
        if (graph.needs[number] | schedule.readers_before(number)) & lost:
            lost |= 1 << number
        else:
            undone = tuple(one for one in subtask.dependencies if outcomes[one].status is not Status.SUCCEEDED)
            left.append(replace(subtask, dependencies=undone))
    plan = {"waves": [{"subtask_ids": [one.id for one in left], "execution_strategy": "sequential"}]}
    objective = f"{tasks.objective} ({why})".strip()
    return replace(tasks, subtasks=tuple(left), objective=objective, risk_level=Risk.HIGH, plan=plan) if left else None
