"""The figures of the overview: the verdict, the grids and the lines over time."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd

from agentsan.dashboard import changes
from agentsan.dashboard.estimates import Estimate
from agentsan.dashboard.measures import MEASURES, Measure
from agentsan.dashboard.selection import Selection
from agentsan.dashboard.snapshot import LABELS

_MOST_PERIODS, _RUNS_A_PERIOD = 16, 15


@dataclass(frozen=True, slots=True)
class Trend:
    measure: Measure
    grid: dict[tuple[str, ...], Estimate]  # By prompt version and model.
    points: pd.DataFrame  # An estimate for each period.


@dataclass(frozen=True, slots=True)
class Summary:
    verdict: changes.Verdict
    trends: tuple[Trend, ...]
    arrivals: list[tuple[float, str]]  # When each prompt version and model after the first was first seen.
    span: tuple[float, float]


@lru_cache(maxsize=4)
def summarise(selection: Selection) -> Summary:
    seen = pd.concat([selection.runs[["time", *LABELS]], selection.decisions[["time", *LABELS]]])
    span = float(seen["time"].min()), float(seen["time"].max()) + 1e-3
    count = min(_MOST_PERIODS, max(len(selection.runs), len(selection.proposals)) // _RUNS_A_PERIOD) or 1
    periods = {
        (start + end) / 2: selection.between(start, end) for start, end in pairwise(np.linspace(*span, count + 1))
    }
    verdict = changes.judge({measure: selection.samples(measure, LABELS) for measure in MEASURES})
    trends = tuple(_trend(measure, selection, periods) for measure in MEASURES)
    return Summary(verdict, trends, sorted(_arrivals(seen, span)), span)


def _trend(measure: Measure, selection: Selection, periods: dict[float, Selection]) -> Trend:
    grid = {key: measure.estimate(sample) for key, sample in selection.samples(measure, LABELS[1:]).items()}
    points = [
        {"time": middle, **asdict(measure.estimate(sample))}
        for middle, period in periods.items()
        for sample in period.samples(measure, ()).values()
    ]
    return Trend(measure, grid, pd.DataFrame(points, columns=["time", *Estimate.__slots__]))


def _arrivals(seen: pd.DataFrame, span: tuple[float, float]) -> Iterator[tuple[float, str]]:
    """What was there from about the start is no change."""
    settled = span[0] + (span[1] - span[0]) / 50
    for label in LABELS[1:]:
        firsts = seen.groupby(label, observed=True)["time"].min().sort_values().iloc[1:]
        yield from ((moment, str(name)) for name, moment in firsts.items() if moment > settled)
