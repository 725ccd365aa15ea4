"""What one run, plan decision or proposal adds to the tallies."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from agentsan.model.findings import Verdict
from agentsan.store import digests
from agentsan.store.decisions import failure_of

RUNS, PLANS = "runs", "plans"
UNLABELLED = "(none)"
#: Each histogram's upper bounds. Stored tallies name these, so a histogram with others needs another name.
BOUNDS: Mapping[str, tuple[float, ...]] = {
    "wall_time_ratio": (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 5, 10, math.inf),
    "budget_amplification": (0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 5, 10, math.inf),
    "run_tokens": (1e2, 1e3, 1e4, 3e4, 1e5, 3e5, 1e6, 1e7, math.inf),
    "run_cost_dollars": (0.001, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100, math.inf),
}

_LONGEST_LABEL = 100
#: One absurd figure would leave a total too large to register any other.
_LARGEST = 1e12

#: A kind, then a workflow, a prompt version and a model.
Labels = tuple[str, str, str, str]


@dataclass(slots=True)
class Share:
    """The key of an amount is a name, then perhaps a space and a rule or a decision."""

    labels: Labels
    amounts: dict[str, float] = field(default_factory=dict)  # Each counts as far as it exceeds what it was before.
    once: dict[str, dict[str, float]] = field(default_factory=dict)  # Each counts the first time that its key is seen.


def key_of(kind: str, *identity: str | None) -> str:
    return digests.of_value((kind, *identity))


def of_run(run: Any, rules: Mapping[str, int]) -> Share:
    """From its row, and how many findings it has of each rule."""
    name = None if run.name == run.id else run.name.replace(run.id, "ID") if len(run.id) >= 16 else run.name
    amounts = {
        "runs": 1,
        "runs_with_findings": run.verdict == Verdict.FINDINGS,
        "runs_incomplete": run.verdict == Verdict.INCOMPLETE,
        "input_tokens": run.input_tokens,
        "output_tokens": run.output_tokens,
        "cost_dollars": run.cost,
        **{f"findings {rule}": count for rule, count in rules.items()},
    }
    observed = {
        "wall_time_ratio": run.wall_seconds / run.predicted_seconds if run.predicted_seconds else None,
        "budget_amplification": run.budget_use,
        "run_tokens": run.input_tokens + run.output_tokens or None,
        "run_cost_dollars": run.cost,
    }
    return Share(
        _labels(RUNS, name, run),
        {key: float(amount) for key, amount in amounts.items() if amount and _is_sane(amount)},
        {key: _observation(key, value) for key, value in observed.items() if _is_sane(value)},
    )


def _is_sane(value: float | None) -> bool:
    return value is not None and 0 <= value < _LARGEST


def _observation(name: str, value: float) -> dict[str, float]:
    bound = BOUNDS[name][bisect_left(BOUNDS[name], value)]
    return {f"{name} {bound:g}": 1, f"{name} sum": value}


def of_decision(row: Any, *, refused: bool) -> Iterator[tuple[str, Share]]:
    """Each check counts as a decision, and each distinct proposal once."""
    labels = _labels(PLANS, row.objective, row)
    yield key_of("decision", row.id), Share(labels, {f"plan_decisions {row.decision}": 1})
    if row.proposed:
        failure = failure_of(row.decision, set(row.codes.split()), refused=refused)
        once: dict[str, dict[str, float]] = {"failure": {f"plan_rejections {failure}": 1}} if failure else {}
        key = key_of("proposal", row.digest or row.plan_id, row.prompt_version, row.model)
        yield key, Share(labels, {"plan_proposals": 1}, once)


def _labels(kind: str, workflow: str | None, row: Any) -> Labels:
    name, prompt, model = ((one or UNLABELLED)[:_LONGEST_LABEL] for one in (workflow, row.prompt_version, row.model))
    return kind, name, prompt, model
