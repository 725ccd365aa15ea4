"""The lines at fault behind a helper. If every request goes through one line of a client, that explains nothing."""

import os
from collections.abc import Iterable, Sequence

from agentsan.analysis.events import Access, Frame
from agentsan.analysis.lineage import Lineage
from agentsan.model.findings import CALL, Evidence

_MOST_CITED = 2


def behind(witness: Sequence[Access], lineage: Lineage) -> list[list[Evidence]]:
    """For each access, the callers that are worth citing."""
    chosen = _for_pair(*witness) if len(witness) == 2 else _for_spell(witness, lineage)
    return [
        [Evidence(lineage.branch(access), CALL, lineage.path(file), line, symbol) for file, line, symbol in frames]
        for access, frames in zip(witness, chosen, strict=True)
    ]


def updaters(updates: Iterable[tuple[Access, Access]], lineage: Lineage) -> frozenset[str]:
    """The functions that make these updates through helpers, as `file:function`."""
    ways = {
        (read.site, read.callers, write.callers, lineage.origin(read.strand)): (read, write)
        for read, write in updates
        if read.callers or write.callers or read.strand != write.strand
    }
    spans = filter(None, (_span(read, write, lineage) for read, write in ways.values()))
    return frozenset(f"{os.path.basename(file)}:{function}" for (file, _, function), _ in spans)


def _for_pair(one: Access, other: Access) -> list[list[Frame]]:
    return [_telling(one, other), _telling(other, one)]


def _for_spell(witness: Sequence[Access], lineage: Lineage) -> list[list[Frame]]:
    """The first two are one branch's, such as a read and its write-back."""
    first, second, intruder = witness
    if (span := _span(first, second, lineage)) is None:
        return [[], [], _telling(intruder, second)]
    alike = [frame for frame in _with_start(intruder, lineage) if _function(frame) == _function(span[0])]
    chosen = {first: [span[0]], second: [span[1]], intruder: alike[:1] or _telling(intruder, second)}
    return [[frame for frame in chosen[one] if frame != _stack(one)[0]] for one in witness]


def _span(first: Access, second: Access, lineage: Lineage) -> tuple[Frame, Frame] | None:
    """Two lines of one function that led to these accesses, unless they are the accesses' own.

    One line will not do: a loop's dispatcher runs it once for each, so a lock there would span nothing.
    """
    apart = first.strand != second.strand
    mine, theirs = (_with_start(one, lineage) if apart else _stack(one) for one in (first, second))
    for at, frame in enumerate(mine):
        for other_at, other in enumerate(theirs):
            has_same_callers = all(a == b for a, b in zip(mine[at + 1 :], theirs[other_at + 1 :], strict=False))
            if _function(frame) == _function(other) and frame != other and has_same_callers:
                return None if at == other_at == 0 else (frame, other)
    return None


def _telling(access: Access, other: Access) -> list[Frame]:
    """Where it parts from the other, if they share their line. Otherwise, where it came from another file."""
    mine, theirs = _stack(access), _stack(other)
    if mine[:1] == theirs[:1] and (apart := [frame for frame in mine if frame not in theirs]):
        return apart[:_MOST_CITED]
    return [frame for frame in mine if frame[0] != access.site.file][:1]


def _stack(access: Access) -> list[Frame]:
    """The user's lines, from the access outwards."""
    site = access.site
    return [(site.file, site.line, site.symbol), *access.callers] if site.file else []


def _with_start(access: Access, lineage: Lineage) -> list[Frame]:
    """A helper that runs as a job or a task is called by the line that starts it."""
    stack, origin = _stack(access), lineage.origin(access.strand)
    start = origin.file, origin.line, origin.symbol
    return [*stack, start] if stack and origin.file and start not in stack else stack


def _function(frame: Frame) -> tuple[str, str]:
    return frame[0], frame[2]
