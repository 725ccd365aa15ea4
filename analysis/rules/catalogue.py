"""Every rule, by name."""

from agentsan.analysis.rules import clobbered_state, destructive_race, lock_order_cycle, lost_update, race
from agentsan.analysis.rules.rule import Rule

#: On one resource, the first of these that fires is the one reported.
STATE_RULES = (destructive_race.RULE, lost_update.RULE, clobbered_state.RULE, race.RULE)

RULES: dict[str, Rule] = {rule.name: rule for rule in (*reversed(STATE_RULES), lock_order_cycle.RULE)}


def page(rule: Rule) -> str:
    return f"## {rule.name}\n\n{rule.summary}\n\n{rule.explanation}"


def manual() -> str:
    """docs/rules.md."""
    head = "# Rules\n\nGenerated from the rules by `make docs`. `agentsan explain RULE` prints the same text.\n"
    return "\n".join([head, *map(page, RULES.values())])
