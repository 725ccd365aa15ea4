"""Works out the rest of a plan from its waves: the summary, the warnings, and why a subtask runs alone."""

from collections.abc import Iterator, Sequence

from agentsan.harness.plans import bitsets, precedence
from agentsan.harness.plans.bitsets import Bits
from agentsan.harness.plans.graph import Graph
from agentsan.harness.plans.problems import Code, Problem, named
from agentsan.harness.plans.waves import ConflictWarning, Plan, SequentialTask, Summary, Wave, steps_of
from agentsan.model.events import Mode


def plan_of(objective: str, graph: Graph, waves: Sequence[Wave], problems: Sequence[Problem]) -> Plan:
    steps = steps_of(waves)
    earlier = precedence.earlier_than(graph, steps)
    warnings = {one.subtask_b: one for one in _warnings(graph, steps, earlier)}
    reasons = {one.subtask_a: one.risk_description for one in warnings.values()}
    reasons |= {name: one.risk_description for name, one in warnings.items()}
    reasons |= {name: one.message for one in problems if one.code is Code.NO_BENEFIT for name in one.subtasks}
    alone = [SequentialTask(ids[0], reasons.get(ids[0]) or _reason(graph, ids[0])) for ids in steps if len(ids) == 1]
    summary = Summary(len(graph.subtasks), len(graph.subtasks) - len(alone), len(alone), len(waves))
    return Plan(objective, summary, tuple(waves), tuple(warnings.values()), tuple(alone))


def _warnings(graph: Graph, steps: precedence.Steps, earlier: Sequence[Bits]) -> Iterator[ConflictWarning]:
    """For each subtask, one conflict with an earlier one that nothing but this plan keeps apart."""
    listed_later = precedence.earlier_than(graph, graph.listed[::-1])
    for name in (name for step in steps for name in step):
        number = graph.number[name]
        if rivals := graph.conflicts[number] & earlier[number] & ~graph.ancestors[number]:
            overtaking = rivals & listed_later[number] & graph.meeting(number, Mode.WRITE, Mode.READ)
            rival = bitsets.highest(overtaking or rivals)
            first, clash = graph.subtasks[rival].id, graph.clash(rival, number)
            cure = "give each its own resource" if clash.resource else "declare resource_access"
            mitigation = f"run {first} before {name}, as this plan does, or {cure}"
            if overtaking:
                mitigation = f"{first} goes first and reads the old data; if it needs the new, make it depend on {name}"
            yield ConflictWarning(first, name, clash.resource or "*", clash.text, mitigation)


def _reason(graph: Graph, name: str) -> str:
    number = graph.number[name]
    if limits := graph.limits_on(number):
        return f"{limits[0].entry.id} has room for {limits[0].room} at once"
    if needed := graph.subtasks[number].dependencies:
        return f"it depends on {named(needed)}"
    return "nothing else is planned beside it"
