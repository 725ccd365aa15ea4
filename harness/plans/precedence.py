"""Which subtask must come before which, beyond the declared dependencies."""

from collections.abc import Sequence
from itertools import pairwise

from agentsan.harness.plans import bitsets
from agentsan.harness.plans.bitsets import Bits
from agentsan.harness.plans.graph import Graph
from agentsan.model.events import Mode

Steps = Sequence[Sequence[str]]


def earlier_than(graph: Graph, steps: Steps) -> list[Bits]:
    """For each subtask, those of earlier steps."""
    earlier, seen = [0] * len(graph.subtasks), 0
    for step in steps:
        for name in step:
            earlier[graph.number[name]] = seen
        seen |= graph.bits(step)
    return earlier


def readers_first(graph: Graph, earlier: Sequence[Bits]) -> list[Bits]:
    """For each reader, the deleters that should wait for it.

    A deleter need not wait if the reader depends on it, or if the proposal has the resource written afresh between
    the two, as in clean, build, test.
    """
    waiting = []
    for reader in range(len(graph.subtasks)):
        deleters = graph.meeting(reader, Mode.READ, Mode.DELETE) & ~graph.ancestors[reader]
        if deleters:
            deleters &= ~graph.meeting(reader, Mode.DELETE, Mode.READ)  # Each reads what the other deletes.
        if deleters & earlier[reader] and (writers := graph.meeting(reader, Mode.READ, Mode.WRITE) & earlier[reader]):
            last = max(bitsets.members(writers), key=lambda writer: earlier[writer].bit_count())
            deleters &= ~(earlier[last] | 1 << last)
        waiting.append(deleters)
    return waiting


def waits(graph: Graph, proposed: Steps) -> list[Bits]:
    """Dependencies, then readers before deleters, then the order that the proposal gave to conflicting subtasks."""
    earlier = earlier_than(graph, proposed)
    readers = _transposed(readers_first(graph, earlier))
    kept = [before & conflicts for before, conflicts in zip(earlier, graph.conflicts, strict=True)]
    return _without_cycles([kept, readers], graph.needs)


def _transposed(rows: Sequence[Bits]) -> list[Bits]:
    alike: dict[Bits, Bits] = {}
    for number, row in enumerate(rows):
        alike[row] = alike.get(row, 0) | 1 << number
    columns = [0] * len(rows)
    for row, numbers in alike.items():
        for column in bitsets.members(row):
            columns[column] |= numbers
    return columns


def _without_cycles(wishes: Sequence[Sequence[Bits]], needs: Sequence[Bits]) -> list[Bits]:
    """A depth-first walk that breaks each cycle at its weakest edge. The wishes are given weakest first."""
    edges = list(needs)
    for wish in wishes:
        edges = [one | other for one, other in zip(edges, wish, strict=True)]

    def strength(edge: tuple[int, int]) -> int:
        return max(rank for rank, rows in enumerate((*wishes, needs)) if rows[edge[0]] >> edge[1] & 1)

    left = (1 << len(edges)) - 1
    while left:
        path = {bitsets.lowest(left): None}
        while path:
            top = next(reversed(path))
            if not (pending := edges[top] & left):
                left &= ~(1 << path.popitem()[0])
            elif (ahead := bitsets.lowest(pending)) not in path:
                path[ahead] = None
            else:
                walked = [*path, ahead]
                waiter, awaited = min(reversed(list(pairwise(walked[walked.index(ahead) :]))), key=strength)
                edges[waiter] &= ~(1 << awaited)
                while next(reversed(path)) != waiter:
                    path.popitem()
    return edges
