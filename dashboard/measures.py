"""The four things that the overview measures."""

from dataclasses import dataclass

from agentsan.dashboard import estimates
from agentsan.dashboard.estimates import Estimate, Sample


@dataclass(frozen=True, slots=True, kw_only=True)
class Measure:
    title: str
    subject: str  # Of a sentence about it.
    meaning: str
    needs: str
    column: str | None  # In the frame of runs. None for the measure of plans.
    is_rate: bool

    def estimate(self, sample: Sample) -> Estimate:
        return estimates.of_rate(sample) if self.is_rate else estimates.of_median(sample)

    def shown(self, value: float) -> str:
        if not self.is_rate:
            return f"{value:,.2f}x"
        return f"{value:.1%}" if 0 < value < 0.02 or 0.98 < value < 1 else f"{value:.0%}"

    def spread(self, estimate: Estimate) -> str:
        interval = f"{self.shown(estimate.low)} to {self.shown(estimate.high)}"
        is_sound = self.is_rate or estimate.size >= estimates.FEWEST_FOR_A_MEDIAN
        return f"{interval if is_sound else 'too few for an interval'}, n = {estimate.size:,}"


REJECTIONS = Measure(
    title="Plan rejection rate",
    subject="plan rejections",
    meaning="Proposed plans that could not run as proposed",
    needs="plans that a model proposed, checked with agentsan plan",
    column=None,
    is_rate=True,
)
FINDINGS = Measure(
    title="Finding rate",
    subject="runs with findings",
    meaning="Runs with an error or a warning",
    needs="runs that were recorded whole",
    column="flagged",
    is_rate=True,
)
BUDGET = Measure(
    title="Budget amplification",
    subject="budget amplification",
    meaning="The median run's spending over its budget",
    needs="runs with a budget, as from --budget tokens=N",
    column="budget_use",
    is_rate=False,
)
TIME = Measure(
    title="Wall time over prediction",
    subject="wall time over prediction",
    meaning="The median run's time over its predicted time",
    needs="runs with a prediction, as from --predict, or six of one name",
    column="lateness",
    is_rate=False,
)
MEASURES = (REJECTIONS, FINDINGS, BUDGET, TIME)
