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
    verdict = changes.judge({measure: selection.samples(measure, LABELS) for measure in MEASURES})
    trends = tuple(_trend(measure, selection) for measure in MEASURES)
    return Summary(verdict, trends, sorted(_arrivals(seen, span)), span)


def _trend(measure: Measure, selection: Selection) -> Trend:
    grid = {key: measure.estimate(sample) for key, sample in selection.samples(measure, LABELS[1:]).items()}
    points = [
        {"time": middle, **asdict(measure.estimate(sample))}
        for middle, period in _periods(measure, selection)
        for sample in period.samples(measure, ()).values()
    ]
    return Trend(measure, grid, pd.DataFrame(points, columns=["time", *Estimate.__slots__]))


def _periods(measure: Measure, selection: Selection) -> Iterator[tuple[float, Selection]]:
    """Each holds as many observations. Runs come in bursts, so periods of one length would leave some with one."""
    if measure.column is None:
        times = np.array([one.time for one in selection.proposals])
    else:
        times = selection.runs["time"][selection.runs[measure.column].notna()].to_numpy()
    if len(times):
        shares = np.array_split(times, min(_MOST_PERIODS, len(times) // _RUNS_A_PERIOD) or 1)
        for share, (start, end) in zip(shares, pairwise([*(one[0] for one in shares), np.inf]), strict=True):
            yield float(np.median(share)), selection.between(start, end)


def _arrivals(seen: pd.DataFrame, span: tuple[float, float]) -> Iterator[tuple[float, str]]:
    """What was there from about the start is no change."""
    settled = span[0] + (span[1] - span[0]) / 50
    for label in LABELS[1:]:
        firsts = seen.groupby(label, observed=True)["time"].min().sort_values().iloc[1:]
        yield from ((moment, str(name)) for name, moment in firsts.items() if moment > settled)
