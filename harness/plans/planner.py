"""Packs subtasks into as few waves as their dependencies, conflicts and limits allow."""

from collections.abc import Iterator, Sequence

from agentsan.harness.plans import bitsets, precedence, search
from agentsan.harness.plans.bitsets import Bits
from agentsan.harness.plans.frontier import Frontier
from agentsan.harness.plans.graph import Graph
from agentsan.harness.plans.waves import Wave, waves_of


def make(graph: Graph, proposed: precedence.Steps = ()) -> tuple[Wave, ...]:
    steps = _packed(graph, precedence.waits(graph, proposed, trust_rewrites=True))
    if proposed and precedence.early_deletes(graph, steps):  # A writer has moved from between a deleter and a reader.
        steps = _packed(graph, precedence.waits(graph, proposed, trust_rewrites=False))
    return waves_of(steps)


def _packed(graph: Graph, waits: Sequence[Bits]) -> list[tuple[str, ...]]:
    """The listed order is no dependency, so it gives way to a shorter plan."""
    steps = _shortest(graph, waits)
    if (listed := precedence.as_listed(graph, waits)) != waits and not _keeps(graph, steps, listed):
        return min(_shortest(graph, listed), steps, key=len)
    return steps


def _keeps(graph: Graph, steps: precedence.Steps, waits: Sequence[Bits]) -> bool:
    return not any(awaited & ~met for awaited, met in zip(waits, precedence.earlier_than(graph, steps), strict=True))


def _shortest(graph: Graph, waits: Sequence[Bits]) -> list[tuple[str, ...]]:
    return [graph.ids(step) for step in search.shortened(graph, waits, list(_greedy(graph, waits)))]


def _greedy(graph: Graph, waits: Sequence[Bits]) -> Iterator[Bits]:
    frontier = Frontier(waits)
    while frontier.ready:
        yield (step := _fill(graph, frontier.ready))
        for number in bitsets.members(step):
            frontier.finish(number)


def _fill(graph: Graph, candidates: Bits) -> Bits:
    step = 0
    while candidates:
        number = bitsets.lowest(candidates)
        step |= 1 << number
        candidates &= ~(graph.conflicts[number] | step)
        for limit in graph.limits_on(number):
            if (limit.users & step).bit_count() >= limit.room:
                candidates &= ~limit.users
    return step
