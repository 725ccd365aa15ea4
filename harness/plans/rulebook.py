"""The registry as a plan needs it: asked about patterns, where the analyser asks about actual resources."""

from collections.abc import Iterable
from dataclasses import replace

from agentsan.harness.plans.index import PatternIndex
from agentsan.model import patterns
from agentsan.model.registry import Registered


class Rulebook:
    def __init__(self, entries: Iterable[tuple[str, Registered]]) -> None:
        self.entries: dict[str, Registered] = {}
        for pattern, entry in entries:
            self.entries[pattern] = _stricter(self.entries.get(pattern, entry), entry)
        self._index = PatternIndex(self.entries)
        self._known: dict[str, list[str]] = {}

    def touched_by(self, pattern: str) -> list[str]:
        if pattern not in self._known:
            self._known[pattern] = self._index.overlapping(pattern)
        return self._known[pattern]

    def homes_of(self, pattern: str) -> list[str]:
        """The narrowest entries that hold all of the pattern. `src` and `**/*.lock` are both homes of `src/a.lock`."""
        holders = [one for one in self.touched_by(pattern) if holds(one, pattern)]
        return [one for one in holders if not any(is_narrower(other, one) for other in holders)]

    def governing(self, pattern: str) -> list[Registered]:
        """The pattern's homes, and the entries that hold only a part of it."""
        homes = self.homes_of(pattern)
        return [self.entries[one] for one in self.touched_by(pattern) if one in homes or not holds(one, pattern)]

    def writes_commute(self, pattern: str) -> bool:
        return bool(self.homes_of(pattern)) and all(map(_commutes, self.governing(pattern)))

    def tightened(self, pattern: str, entry: Registered) -> Registered:
        """An entry from elsewhere, which cannot thaw a part of what is immutable here."""
        return (
            entry if all(self.entries[one].mutable for one in self.homes_of(pattern)) else replace(entry, mutable=False)
        )


def holds(outer: str, inner: str) -> bool:
    """Whether all that `inner` stands for is within `outer`."""
    if not patterns.is_glob(inner):
        return patterns.covers(outer, patterns.unescape(inner))
    # Its wildcards are tried short and long, so that `?` does not hold `*`, nor `*/x` hold `**/x`.
    long = inner.replace("/**/", "/*/*/*/").replace("*", "**")
    return outer == inner or all(patterns.covers(outer, one) for one in (inner, inner.replace("/**/", "/"), long))


def is_narrower(one: str, other: str) -> bool:
    return one != other and holds(other, one) and not holds(one, other)


def _commutes(entry: Registered) -> bool:
    return entry.commutative or entry.idempotent


def _stricter(first: Registered, second: Registered) -> Registered:
    """Two entries for one resource: what either forbids is forbidden."""
    both = first, second
    return replace(
        second if _commutes(first) else replace(second, commutative=False, idempotent=False),
        mutable=first.mutable and second.mutable,
        max_concurrency=min(filter(None, (one.max_concurrency for one in both)), default=None),
        rate_limit=min(filter(None, (one.rate_limit for one in both)), key=lambda r: r.calls / r.seconds, default=None),
    )
