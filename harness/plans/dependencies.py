"""The declared dependencies: whether they make sense, and the order that they give."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from agentsan.harness.plans.problems import Code, Problem, named
from agentsan.harness.plans.tasks import Subtask
from agentsan.model.errors import suggestion

_MOST_TO_SUGGEST_FROM = 30

_Name = TypeVar("_Name")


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


def in_order(needs: Mapping[_Name, Iterable[_Name]]) -> Iterator[_Name]:
    """Each name after all that it needs, and otherwise as listed. Raises CycleError."""
    names, sorter, ready = list(needs), TopologicalSorter(needs), list[int]()
    places = {name: place for place, name in enumerate(names)}
    sorter.prepare()
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, places[name])
        yield (first := names[heapq.heappop(ready)])
        sorter.done(first)
