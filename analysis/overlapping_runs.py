"""Says which runs a conflict belongs to, when one process holds many."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import attrgetter

from agentsan.analysis.events import Access
from agentsan.analysis.history import History
from agentsan.analysis.rules.rule import Search
from agentsan.analysis.scopes import Scope
from agentsan.analysis.shields import unshielded_pair

Pair = tuple[Access, Access]


def by_run(
    pair: Pair, left: Sequence[Access], right: Sequence[Access], search: Search, history: History
) -> Iterator[tuple[int, Pair]]:
    """Each run that has this conflict with itself or with whatever ran beside it. Otherwise it is the program's."""
    scopes = history.lineage.scopes
    if not scopes.runs:
        yield 0, pair
        return

    def find(mine: Sequence[Access], theirs: Sequence[Access]) -> Pair | None:
        return unshielded_pair(history.order, mine, theirs, search.left_shield, search.right_shield)

    lefts, rights, owned = _Side(left, history), _Side(right, history), False
    for run in dict.fromkeys([*lefts.runs, *rights.runs]):
        as_left = (find(lefts.of[run], other) for other in rights.beside(run))
        as_right = (find(other, rights.of[run]) for other in lefts.beside(run))
        found = next(filter(None, as_left), None) if lefts.of[run] else None
        if found := found or (next(filter(None, as_right), None) if rights.of[run] else None):
            owned = True
            yield run.id, found
    if outside := find(lefts.of[scopes.whole], rights.of[scopes.whole]) or (None if owned else pair):
        yield 0, outside


class _Side:
    def __init__(self, accesses: Sequence[Access], history: History) -> None:
        scopes = history.lineage.scopes
        self.of: dict[Scope, list[Access]] = defaultdict(list)
        for access in accesses:
            self.of[scopes[access.scope].run].append(access)
        self.runs = sorted((run for run in self.of if run.id), key=attrgetter("start"))
        self._latest_end = list(accumulate((run.end for run in self.runs), max))
        self._outside = self.of[scopes.whole]

    def beside(self, run: Scope) -> Iterator[Sequence[Access]]:
        """The run's own accesses, those of each run that overlaps it, and those of no run that fall within it."""
        yield self.of[run]
        first = bisect_left(self._latest_end, run.start)
        for index in range(first, bisect_right(self.runs, run.end, key=attrgetter("start"))):
            if (other := self.runs[index]) is not run and other.end >= run.start:
                yield self.of[other]
        time = attrgetter("time")
        yield self._outside[
            bisect_left(self._outside, run.start, key=time) : bisect_right(self._outside, run.end, key=time)
        ]
