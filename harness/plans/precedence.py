"""Which subtask must come before which, beyond the declared dependencies."""

from collections.abc import Sequence
from itertools import chain, pairwise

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
    """For each deleter, the readers that it should wait for.

    It need not if the reader depends on it, if waiting would close a cycle, or if the proposal has the resource
    written afresh between the two, as in clean, build, test.
    """
    numbers = range(len(graph.subtasks))
    deleters = [graph.meeting(reader, Mode.READ, Mode.DELETE) & ~graph.ancestors[reader] for reader in numbers]
    if not any(deleters):
        return deleters
    # Where each reads what the other deletes, neither order is the better one.
    wished = _transposed([deleters[n] & ~graph.meeting(n, Mode.DELETE, Mode.READ) for n in numbers])
    possible = _without_cycles(wished, graph.needs)
    excused = _transposed([_made_good(graph, reader, deleters[reader], earlier) for reader in numbers])
    return [wished[n] & possible[n] & ~excused[n] for n in numbers]


def _made_good(graph: Graph, reader: int, deleters: Bits, earlier: Sequence[Bits]) -> Bits:
    writers = deleters & earlier[reader] and graph.meeting(reader, Mode.READ, Mode.WRITE) & earlier[reader]
    if not writers:
        return 0
    last = max(bitsets.members(writers), key=lambda writer: earlier[writer].bit_count())
    return deleters & (earlier[last] | 1 << last)


def as_listed(graph: Graph, firm: Sequence[Bits]) -> list[Bits]:
    """Those waits, and as far as they allow, each reader after the writers that are listed before it."""
    listed = earlier_than(graph, graph.listed)
    return _without_cycles([before & graph.meeting(n, Mode.READ, Mode.WRITE) for n, before in enumerate(listed)], firm)


def early_deletes(graph: Graph, steps: Steps) -> list[tuple[int, int]]:
    """Each deleter that goes before a reader that it should wait for, with one such reader."""
    waits_for, later = readers_first(graph, earlier_than(graph, steps)), earlier_than(graph, steps[::-1])
    return [(n, bitsets.lowest(late)) for n, readers in enumerate(waits_for) if (late := readers & later[n])]


def waits(graph: Graph, proposed: Steps, *, trust_rewrites: bool) -> list[Bits]:
    """Dependencies, then readers before deleters, then the order that the proposal gave to conflicting subtasks.

    Where that leaves it open, a subtask with no `resource_access` counts as a reader.
    """
    earlier = earlier_than(graph, proposed)
    readers = readers_first(graph, earlier if trust_rewrites else earlier_than(graph, ()))
    firm = [one | other for one, other in zip(graph.needs, readers, strict=True)]
    kept = [before & conflicts for before, conflicts in zip(earlier, graph.conflicts, strict=True)]
    stated = _without_cycles(kept, firm)
    if not graph.ambiguous:
        return stated
    deleting = (any(mode is Mode.DELETE for mode, _ in claims) for claims in graph.claims)
    return _without_cycles([graph.ambiguous * deletes for deletes in deleting], stated)


def _transposed(rows: Sequence[Bits]) -> list[Bits]:
    alike: dict[Bits, Bits] = {}
    for number, row in enumerate(rows):
        alike[row] = alike.get(row, 0) | 1 << number
    columns = [0] * len(rows)
    for row, numbers in alike.items():
        for column in bitsets.members(row):
            columns[column] |= numbers
    return columns


def _without_cycles(wished: Sequence[Bits], firm: Sequence[Bits]) -> list[Bits]:
    """Both sets of edges, less a wished one from each cycle. It is a depth-first walk; `firm` must have no cycle."""
    edges = [one | other for one, other in zip(wished, firm, strict=True)]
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
                backwards = pairwise(chain([ahead], reversed(path)))
                awaited, waiter = next((a, b) for a, b in backwards if not firm[b] >> a & 1)
                edges[waiter] &= ~(1 << awaited)
                while next(reversed(path)) != waiter:
                    path.popitem()
    return edges
