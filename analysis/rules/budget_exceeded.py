"""The rule `budget-exceeded`."""

from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.overruns import Overrun, amount
from agentsan.analysis.rules.rule import Rule
from agentsan.model.findings import Finding, Severity
from agentsan.model.spending import COUNTED

EXPLANATION = """\
A run or a branch spends more than its budget, and would have done so with no parallelism at all:
one branch, or work done step after step, is over the limit by itself.

```python
with agentsan.branch("looper", budget={"tool_calls": 3}):
    while not done: search(query)
```

Bound the loop or raise the budget. With `enforce=True` the call that does not fit raises `BudgetExceeded`.
"""

RULE = Rule("budget-exceeded", "One branch, or serial work, spends more than its budget.", EXPLANATION)


def finding(overrun: Overrun) -> Finding:
    evidence, owner, dimension = overrun.evidence(), overrun.scope.title, overrun.dimension
    caveat = "" if dimension in COUNTED else " Even then the last call can pass the limit, so cap what one call spends."
    return Finding(
        rule=RULE.name,
        severity=Severity.ERROR,
        confidence=overrun.charges[0].timeline.lineage.confidence,
        resource=None,
        message=f"{owner} spends {overrun.summary}",
        fingerprint=fingerprint(RULE.name, evidence[:1], dimension, overrun.scope.kind),
        evidence=evidence,
        explanation=f"{amount(overrun.serial)} of that is spent in sequence, so parallel work is not the cause.",
        failure_mode=f"Nothing stops {owner} at its limit, so it spends for as long as it keeps going.",
        blast_radius=f"The {dimension} of {owner}, and of whatever shares its allowance.",
        fix=f"bound the work of {owner}, or give it enforce=True so that the next call is refused.{caveat}",
        proof=f"Run it on an input that never converges, and check that it stops within {amount(overrun.limit)}.",
        details={"dimension": dimension, "limit": overrun.limit, "spent": overrun.spent, "factor": overrun.factor},
    )
