"""Estimates with intervals, and the one test that every comparison uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

#: One observation for each run or proposal: 0 or 1 for a rate, and otherwise a ratio.
Sample = NDArray[np.float64]

_TAIL = 0.025
#: With fewer observations, even their range is no 95% interval.
FEWEST_FOR_A_MEDIAN = 6


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float  # With `high`, a 95% interval.
    high: float
    size: int


def of_rate(sample: Sample) -> Estimate:
    """The interval is Clopper and Pearson's, which holds at any size."""
    hits, size = int(sample.sum()), len(sample)
    low = special.betaincinv(hits, size - hits + 1, _TAIL) if hits else 0
    high = special.betaincinv(hits + 1, size - hits, 1 - _TAIL) if hits < size else 1
    return Estimate(hits / size, float(low), float(high), size)


def of_median(sample: Sample) -> Estimate:
    """The interval is between two order statistics."""
    ordered = np.sort(sample)
    outside = max(int(stats.binom.ppf(_TAIL, len(sample), 0.5)) - 1, 0)
    return Estimate(float(np.median(ordered)), float(ordered[outside]), float(ordered[-1 - outside]), len(sample))


def chance(strata: Sequence[tuple[Sample, Sample]]) -> float:
    """The two-sided p-value of "before and after are alike in every stratum".

    It is Fisher's exact test, summed over strata. Ratios are first split at their stratum's median, as in Mood's test.
    """
    observed, distributions = 0, []
    for before, after in strata:
        high = _upper_half(np.concatenate([before, after]))
        hits = int(high.sum())
        observed += int(high[len(before) :].sum())
        possible = np.arange(min(hits, len(after)) + 1)
        distributions.append(np.exp(stats.hypergeom.logpmf(possible, len(high), hits, len(after))))
    total = reduce(np.convolve, distributions)
    return min(1.0, 2 * float(min(total[: observed + 1].sum(), total[observed:].sum())))


def _upper_half(pooled: Sample) -> NDArray[np.bool_]:
    """Ties go to the side that makes the split more even, so that a sample of 0 and 1 is split between the two."""
    middle = np.median(pooled)
    return min((pooled > middle, pooled >= middle), key=lambda high: abs(float(high.mean()) - 0.5))


def surviving(chances: Sequence[float], level: float) -> list[int]:
    """Holm's method: the places of the p-values that stand, smallest first. Any false one has at most this chance."""
    kept: list[int] = []
    for place in sorted(range(len(chances)), key=chances.__getitem__):
        if chances[place] * (len(chances) - len(kept)) > level:
            break
        kept.append(place)
    return kept
