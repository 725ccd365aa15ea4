"""The declared dependencies: whether they make sense, and the order that they give."""

from collections import Counter
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from agentsan.harness.plans.problems import Code, Problem, named
from agentsan.harness.plans.tasks import Subtask
from agentsan.model.errors import suggestion

_MOST_TO_SUGGEST_FROM = 30


def problems_in(subtasks: Sequence[Subtask]) -> Iterator[Problem]:
    counts = Counter(one.id for one in subtasks)
    for name, count in counts.items():
        if count > 1:
            yield Problem(Code.DUPLICATE_ID, (name,), None, f"{count} subtasks have the id {name}; give each its own")
    for subtask in subtasks:
        for name in subtask.dependencies:
            if name not in counts:
                hint = f"; {suggestion(name, counts)}" if len(counts) <= _MOST_TO_SUGGEST_FROM else ""
                message = f"{subtask.id} depends on {name}, which is not a subtask{hint}"
                yield Problem(Code.UNKNOWN_DEPENDENCY, (subtask.id, name), None, message)
    try:
        _sorter(subtasks).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        yield Problem(Code.CYCLE, tuple(cycle[1:]), None, f"{named(cycle, ' waits for ')}, so none can start")


def _sorter(subtasks: Sequence[Subtask]) -> TopologicalSorter[str]:
    return TopologicalSorter({one.id: one.dependencies for one in subtasks})


def by_urgency(subtasks: Sequence[Subtask]) -> list[Subtask]:
    """Those with the longest chain waiting on them first, else as listed. Each comes after its dependencies."""
    by_id = {one.id: one for one in subtasks}
    chain = dict.fromkeys(by_id, 0)
    for name in reversed(list(_sorter(subtasks).static_order())):
        for needed in by_id[name].dependencies:
            chain[needed] = max(chain[needed], chain[name] + 1)
    return sorted(subtasks, key=lambda one: -chain[one.id])
