"""What a sandbox adds to a report."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Final

#: The key, in a finding's details, of its `Confirmation`.
CONFIRMATION: Final = "confirmation"


class Result(StrEnum):
    """What came of forcing each order of a race."""

    CONFIRMED = "confirmed"
    SAME_OUTCOME = "same-outcome"
    UNSTEADY = "unsteady"  # The outcomes differ, but so they do in one order.
    NOT_FORCED = "not-forced"
    NOT_TRIED = "not-tried"


@dataclass(frozen=True, slots=True)
class Difference:
    what: str  # A file, the exit status or the exception.
    good: str
    bad: str


@dataclass(frozen=True, slots=True)
class Confirmation:
    result: Result
    reason: str
    reruns: int = 0
    good_order: str = ""
    bad_order: str = ""
    differences: tuple[Difference, ...] = ()  # The first few of `difference_count`.
    difference_count: int = 0
    replay: str | None = None


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    change: str  # created, modified or deleted


@dataclass(frozen=True, slots=True)
class Effect:
    resource: str
    file: str
    line: int
    count: int  # Over all runs.


@dataclass(frozen=True, slots=True, kw_only=True)
class Staging:
    isolation: str  # bubblewrap or none
    copy_on_write: bool
    network: bool
    not_contained: tuple[str, ...]
    changes: tuple[Change, ...]  # Of the first run.
    effects: tuple[Effect, ...]
    runs: int
    seeds: tuple[int, ...]
    notes: tuple[str, ...]
