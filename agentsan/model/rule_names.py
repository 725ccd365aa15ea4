"""The rules' names, for the layers below analysis. A test keeps this equal to the catalogue."""

from typing import Final

STATE_RULE_NAMES: Final = ("race", "clobbered-state", "lost-update", "destructive-race")
RULE_NAMES: Final = (
    *STATE_RULE_NAMES,
    *("lock-order-cycle", "undeclared-access", "unregistered-resource"),
    *("shared-workspace", "loser-contamination", "premature-effect", "stale-commit"),
    *("effect-after-cancel", "orphan-branch", "duplicate-effect", "duplicate-work"),
    *("budget-exceeded", "budget-amplification", "rate-limit-exceeded", "wall-time-blowup", "blocked-loop"),
)
