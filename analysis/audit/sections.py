"""Which section of the audit report each rule belongs to."""

from typing import NamedTuple


class Section(NamedTuple):
    letter: str
    title: str
    rules: tuple[str, ...]


SPECULATION_RULES = ("shared-workspace", "loser-contamination", "premature-effect", "stale-commit")

SHARED_STATE = Section(
    "C",
    "Shared state",
    (
        *("race", "lost-update", "clobbered-state", "destructive-race", "lock-order-cycle"),
        *("undeclared-access", "unregistered-resource"),
        *SPECULATION_RULES,
    ),
)
CANCELLATION = Section("D", "Cancellation", ("effect-after-cancel", "orphan-branch"))
DUPLICATES = Section("E", "Duplicates", ("duplicate-effect", "duplicate-work"))
COST = Section(
    "F",
    "Budget and time",
    ("budget-exceeded", "budget-amplification", "rate-limit-exceeded", "wall-time-blowup", "blocked-loop"),
)
SECTIONS = (SHARED_STATE, CANCELLATION, DUPLICATES, COST)


def section_of(rule: str) -> Section:
    """A rule that another version stored is shown under shared state, and not lost."""
    return next((section for section in SECTIONS if rule in section.rules), SHARED_STATE)
