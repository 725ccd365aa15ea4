"""What a project says about its shared resources."""

from collections.abc import Iterable
from dataclasses import dataclass

from agentsan.model import patterns


@dataclass(frozen=True, slots=True)
class RateLimit:
    calls: int
    seconds: float

    def __str__(self) -> str:
        return f"{self.calls} in {self.seconds:g} s"


@dataclass(frozen=True, slots=True)
class Registered:
    id: str  # A pattern, as written.
    mutable: bool = True
    commutative: bool = False  # Writes give the same result in any order.
    idempotent: bool = False  # Doing it twice is the same as doing it once.
    read_only: bool = False  # A POST to it changes nothing.
    max_concurrency: int | None = None
    rate_limit: RateLimit | None = None


class Registry:
    def __init__(self, entries: Iterable[Registered], workspace: str = "") -> None:
        self.entries = {patterns.normalise(entry.id, workspace): entry for entry in entries}

    def __bool__(self) -> bool:
        return bool(self.entries)

    def covering(self, resource: str) -> list[Registered]:
        """The entries that an actual resource falls under, the most specific first."""
        found = [pattern for pattern in self.entries if patterns.covers(pattern, resource)]
        return [self.entries[pattern] for pattern in sorted(found, key=len, reverse=True)]
