"""The lines at fault behind a helper. If every request goes through one line of a client, that explains nothing."""

from collections.abc import Iterable, Sequence
from itertools import product

from agentsan.analysis.events import Access, Frame
from agentsan.analysis.lineage import Lineage
from agentsan.model.events import Kind
from agentsan.model.findings import Evidence

CALL = "call"
_MOST_CITED = 2


def _stack(access: Access, lineage: Lineage) -> list[Frame]:
    """The user's lines, from the access outwards. A job in a thread is called by the line that starts it."""
    site, start = access.site, lineage.starts.get(access.strand)
    frames = [(site.file, site.line, site.symbol), *access.callers] if site.file else []
    if frames and start is not None and start.kind is Kind.JOB and start.site.file:
        frames.append((start.site.file, start.site.line, start.site.symbol))
    return list(dict.fromkeys(frames))


def _function(frame: Frame) -> tuple[str, str]:
    return frame[0], frame[2]


def joining(first: Access, second: Access, lineage: Lineage) -> tuple[Frame, Frame] | None:
    """The lines of the one call of a function that made both accesses, unless it made them itself."""
    mine, theirs = _stack(first, lineage), _stack(second, lineage)
    for at, other in product(range(len(mine)), range(len(theirs))):
        is_one_call = all(one == same for one, same in zip(mine[at + 1 :], theirs[other + 1 :], strict=False))
        if is_one_call and _function(mine[at]) == _function(theirs[other]):
            return (mine[at], theirs[other]) if at or other else None
    return None


def joiners(pairs: Iterable[Sequence[Access]], lineage: Lineage) -> frozenset[tuple[str, str]]:
    """The file and name of each function that makes one of these pairs of accesses through helpers."""
    ways = {(one.site, one.callers, other.callers, lineage.origin(one.strand)): (one, other) for one, other in pairs}
    return frozenset(_function(ends[0]) for pair in ways.values() if (ends := joining(*pair, lineage)))


def behind(witness: Sequence[Access], lineage: Lineage) -> list[list[Evidence]]:
    """For each access, the callers that are worth citing."""
    return [
        [Evidence(lineage.branch(access), CALL, lineage.path(file), line, symbol) for file, line, symbol in frames]
        for access, frames in zip(witness, _chosen(witness, lineage), strict=True)
    ]


def _chosen(witness: Sequence[Access], lineage: Lineage) -> list[list[Frame]]:
    """The first two of three accesses are one branch's."""
    stacks = [_stack(access, lineage) for access in witness]
    if len(witness) == 2:
        return [_telling(*stacks), _telling(*reversed(stacks))]
    if (ends := joining(witness[0], witness[1], lineage)) is None:
        return [[], [], _telling(stacks[2], stacks[1])]
    alike = [frame for frame in stacks[2] if _function(frame) == _function(ends[0])]
    found = [[ends[0]], [ends[1]], alike[:1] or _telling(stacks[2], stacks[1])]
    return [[frame for frame in frames if frame != stack[0]] for frames, stack in zip(found, stacks, strict=True)]


def _telling(own: list[Frame], other: list[Frame]) -> list[Frame]:
    """Where it parts from the other, if they share their line. Otherwise, where it came from another file."""
    if own[:1] == other[:1] and (apart := [frame for frame in own if frame not in other]):
        return apart[:_MOST_CITED]
    return [frame for frame in own if frame[0] != own[0][0]][:1]
