"""The registry as a plan needs it: asked about patterns, where the analyser asks about actual resources."""

from collections.abc import Iterable

from agentsan.harness.plans.index import PatternIndex
from agentsan.model import patterns
from agentsan.model.registry import Registered


class Rulebook:
    def __init__(self, entries: Iterable[tuple[str, Registered]]) -> None:
        self.entries = dict(entries)
        self._index = PatternIndex(self.entries)
        self._known: dict[str, list[str]] = {}

    def touched_by(self, pattern: str) -> list[str]:
        if pattern not in self._known:
            self._known[pattern] = self._index.overlapping(pattern)
        return self._known[pattern]

    def home_of(self, pattern: str) -> str | None:
        """The most specific entry that holds all of the pattern."""
        return max((one for one in self.touched_by(pattern) if holds(one, pattern)), key=_specificity, default=None)

    def governing(self, pattern: str) -> list[Registered]:
        """The pattern's home, and the entries that hold only a part of it."""
        home = self.home_of(pattern)
        return [self.entries[one] for one in self.touched_by(pattern) if one == home or not holds(one, pattern)]

    def writes_commute(self, pattern: str) -> bool:
        rules = self.governing(pattern)
        return self.home_of(pattern) is not None and all(one.commutative or one.idempotent for one in rules)


def holds(outer: str, inner: str) -> bool:
    """Whether all that `inner` stands for is within `outer`."""
    return patterns.covers(outer, inner if patterns.is_glob(inner) else patterns.unescape(inner))


def _specificity(pattern: str) -> tuple[int, int]:
    return len(patterns.stem(pattern)), len(pattern)
