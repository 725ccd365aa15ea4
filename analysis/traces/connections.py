"""Guesses which database spans share a connection, since none says so."""

from collections.abc import Iterator, Sequence
from typing import Protocol, Self

from agentsan.analysis.services.statements import Query
from agentsan.analysis.traces.conventions import Meaning


class Node(Protocol):
    meaning: Meaning
    children: list[Self]
    start: int
    end: int
    strand: int
    queries_below: bool


def assign(root: Node) -> None:
    """A connection is named after the strand that owns it. Its transaction ends with its last statement, at latest."""
    queries: dict[tuple[int, str], list[tuple[int, int, Query]]] = {}
    waiting = [(root, root.strand)]
    while waiting:
        node, owner = waiting.pop()
        for place, query in enumerate(node.meaning.queries):
            query.execution.connection = f"{owner} {query.execution.database}"
            queries.setdefault((owner, query.execution.database), []).append((node.strand, place, query))
        waiting += _owners([one for one in node.children if one.queries_below or one.meaning.queries], owner)
    for series in queries.values():
        max(series, key=lambda one: one[:2])[2].execution.open = False


def _owners(siblings: Sequence[Node], inherited: int) -> Iterator[tuple[Node, int]]:
    """Work that overlaps other work has its own connection. A bare statement takes the one that came free last."""
    siblings = sorted(siblings, key=lambda one: one.strand)
    free_since, busy_until = {inherited: 0}, 0
    for node, following in zip(siblings, [*siblings[1:], None], strict=False):
        overlaps = node.start < busy_until or (following is not None and following.start < node.end)
        busy_until = max(busy_until, node.end)
        if node.meaning.kind is not None or (overlaps and not node.meaning.queries):
            yield node, node.strand
        else:
            free = ((since, owner) for owner, since in free_since.items() if since <= node.start)
            owner = max(free, default=(0, node.strand))[1]
            free_since[owner] = node.end
            yield node, owner
