"""The graph of which lock is taken while which is held."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from agentsan.analysis.events import Acquire

Edge = tuple[str, str]

_LETTING_GO = (".release", ".__exit__", ".__aexit__")


def edges_of(acquire: Acquire) -> Iterator[Edge]:
    """A library's lock may take a mutex of its own as it lets go. A count keeps that from deadlocking."""
    lets_go = acquire.site.library_file and acquire.site.via.endswith(_LETTING_GO)
    return ((held, acquire.lock) for held, _, _ in acquire.grips if held != acquire.lock and not lets_go)


def on_cycles(acquires: Sequence[Acquire]) -> list[Acquire]:
    """The acquisitions that may lie on a cycle: what is left when locks that lead nowhere are peeled off."""
    edges = {edge for acquire in acquires for edge in edges_of(acquire)}
    edges = _peel(edges)
    edges = {(outer, inner) for inner, outer in _peel({(inner, outer) for outer, inner in edges})}
    return [acquire for acquire in acquires if not edges.isdisjoint(edges_of(acquire))] if edges else []


def _peel(edges: set[Edge]) -> set[Edge]:
    following: dict[str, list[str]] = defaultdict(list)
    arriving: dict[str, int] = defaultdict(int)
    for outer, inner in edges:
        following[outer].append(inner)
        arriving[inner] += 1
    sources = [lock for lock in following if not arriving[lock]]
    while sources:
        for inner in following.pop(sources.pop(), ()):
            arriving[inner] -= 1
            if not arriving[inner]:
                sources.append(inner)
    return {(outer, inner) for outer, inners in following.items() for inner in inners}
