"""Every rule, by name."""

from agentsan.analysis.rules import (
    blocked_loop,
    budget_amplification,
    budget_exceeded,
    clobbered_state,
    destructive_race,
    duplicate_effect,
    duplicate_work,
    effect_after_cancel,
    lock_order_cycle,
    loser_contamination,
    lost_update,
    orphan_branch,
    premature_effect,
    race,
    rate_limit_exceeded,
    shared_workspace,
    stale_commit,
    undeclared_access,
    unregistered_resource,
    wall_time_blowup,
)
from agentsan.analysis.rules.rule import Rule

#: On one resource, the first of these that fires is the one reported.
STATE_RULES = (destructive_race.RULE, lost_update.RULE, clobbered_state.RULE, race.RULE)

_OTHERS = (
    *(lock_order_cycle, undeclared_access, unregistered_resource),
    *(shared_workspace, loser_contamination, premature_effect, stale_commit),
    *(effect_after_cancel, orphan_branch, duplicate_effect, duplicate_work),
    *(budget_exceeded, budget_amplification, rate_limit_exceeded, wall_time_blowup, blocked_loop),
)

RULES: dict[str, Rule] = {rule.name: rule for rule in (*reversed(STATE_RULES), *(one.RULE for one in _OTHERS))}


def page(rule: Rule) -> str:
    return f"## {rule.name}\n\n{rule.summary}\n\n{rule.explanation}"


def manual() -> str:
    """docs/rules.md."""
    head = "# Rules\n\nGenerated from the rules by `make docs`. `agentsan explain RULE` prints the same text.\n"
    return "\n".join([head, *map(page, RULES.values())])
