"""Every rule, by name."""

from agentsan.analysis.rules import (
    blocked_loop,
    budget_amplification,
    budget_exceeded,
    clobbered_state,
    destructive_race,
    lock_order_cycle,
    lost_update,
    race,
    rate_limit_exceeded,
    undeclared_access,
    unregistered_resource,
    wall_time_blowup,
)
from agentsan.analysis.rules.rule import Rule

#: On one resource, the first of these that fires is the one reported.
STATE_RULES = (destructive_race.RULE, lost_update.RULE, clobbered_state.RULE, race.RULE)

_OTHERS = (
    *(lock_order_cycle, undeclared_access, unregistered_resource),
    *(budget_exceeded, budget_amplification, rate_limit_exceeded, wall_time_blowup, blocked_loop),
)

RULES: dict[str, Rule] = {rule.name: rule for rule in (*reversed(STATE_RULES), *(one.RULE for one in _OTHERS))}


def page(rule: Rule) -> str:
    return f"## {rule.name}\n\n{rule.summary}\n\n{rule.explanation}"


def manual() -> str:
    """docs/rules.md."""
    head = "# Rules\n\nGenerated from the rules by `make docs`. `agentsan explain RULE` prints the same text.\n"
    return "\n".join([head, *map(page, RULES.values())])
