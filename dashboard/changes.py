"""Finds what really changed, and whether the prompt or the model changed it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agentsan.dashboard import estimates
from agentsan.dashboard.estimates import Sample
from agentsan.dashboard.measures import Measure

#: The chance of any alarm at all in a history where nothing changed.
LEVEL = 0.03
FEWEST = 5
OTHERS = "other workflows"
#: Smaller changes can be certain in a large store, and still be of no interest.
_LEAST_POINTS, _LEAST_FACTOR = 0.01, 1.1

#: By workflow, prompt version and model, in the order in which they were first seen.
Samples = Mapping[tuple[str, ...], Sample]


class Cause(StrEnum):
    PROMPT = "prompt"
    MODEL = "model"
    BOTH = "both"


class Setup(NamedTuple):
    prompt: str
    model: str


@dataclass(frozen=True)
class Comparison:
    measure: Measure
    workflow: str
    cause: Cause
    before: tuple[str, ...]  # The label that differs, or both labels.
    after: tuple[str, ...]
    strata: Mapping[str, tuple[Sample, Sample]]  # By the label that is held the same.
    crosses: frozenset[tuple[Cause, str]]  # The labels that came in between `before` and `after`.

    @cached_property
    def chance(self) -> float:
        return estimates.chance(list(self.strata.values()))

    @cached_property
    def levels(self) -> tuple[float, float]:
        """Both sides weigh the strata alike, so that a shift of traffic between models is not taken for a change."""
        pairs = list(self.strata.values())
        weights = [len(old) * len(new) / (len(old) + len(new)) for old, new in pairs]
        values = [[self.measure.estimate(side).value for side in pair] for pair in pairs]
        before, after = np.average(values, axis=0, weights=weights)
        return float(before), float(after)

    @property
    def is_worse(self) -> bool:
        return self.levels[1] > self.levels[0]

    @property
    def matters(self) -> bool:
        low, high = sorted(self.levels)
        return high - low >= _LEAST_POINTS if self.measure.is_rate else high > low * _LEAST_FACTOR


@dataclass(frozen=True, slots=True)
class Verdict:
    changes: tuple[Comparison, ...]  # Regressions first.
    comparisons: int
    workflows: int


def judge(measured: Mapping[Measure, Samples]) -> Verdict:
    comparisons = [
        comparison
        for measure, samples in measured.items()
        for workflow, setups in _by_workflow(samples, pool=measure.column is None).items()
        for comparison in _comparisons(measure, workflow, setups)
    ]
    kept = [comparisons[place] for place in estimates.surviving([one.chance for one in comparisons], LEVEL)]
    real = [one for one in kept if one.matters]
    changes = [one for one in real if not any(_explains(other, one) for other in real)]
    changes.sort(key=lambda one: (not one.is_worse, list(measured).index(one.measure)))
    return Verdict(tuple(changes), len(comparisons), len({one.workflow for one in comparisons}))


def _explains(one: Comparison, other: Comparison) -> bool:
    """A change is blamed on the fewest labels that show it, and told once for all the strata that it holds in."""
    if (one.measure, one.workflow) != (other.measure, other.workflow):
        return False
    same_labels = (one.cause, one.before, one.after) == (other.cause, other.before, other.after)
    return one.crosses < other.crosses or (same_labels and len(one.strata) > len(other.strata))


def _by_workflow(samples: Samples, *, pool: bool) -> dict[str, dict[Setup, Sample]]:
    """A plan's objective may be different every time, so plans too few to compare alone are pooled."""
    sizes: Counter[str] = Counter()
    for (workflow, *_), sample in samples.items():
        sizes[workflow] += len(sample)
    parts: dict[str, dict[Setup, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for (workflow, prompt, model), sample in samples.items():
        parts[workflow if not pool or sizes[workflow] >= 2 * FEWEST else OTHERS][Setup(prompt, model)].append(sample)
    return {
        workflow: {setup: np.concatenate(some) for setup, some in setups.items() if sum(map(len, some)) >= FEWEST}
        for workflow, setups in parts.items()
    }


def _comparisons(measure: Measure, workflow: str, samples: Mapping[Setup, Sample]) -> Iterator[Comparison]:
    prompts, models = (list(dict.fromkeys(setup[side] for setup in samples)) for side in (0, 1))
    ordered = sorted(samples, key=lambda setup: (prompts.index(setup.prompt), models.index(setup.model)))
    groups: dict[tuple[Cause, tuple[str, ...], tuple[str, ...]], dict[str, tuple[Setup, Setup]]] = defaultdict(dict)
    for cause, old, new in _neighbours(ordered, samples):
        if cause is Cause.BOTH:
            groups[cause, old, new][""] = old, new
        else:
            side = int(cause is Cause.MODEL)
            groups[cause, (old[side],), (new[side],)][new[1 - side]] = old, new
    for (cause, before, after), pairs in groups.items():
        old, new = next(iter(pairs.values()))
        crossed = {(Cause.PROMPT, one) for one in _between(prompts, old.prompt, new.prompt)}
        crossed |= {(Cause.MODEL, one) for one in _between(models, old.model, new.model)}
        strata = {held: (samples[one], samples[other]) for held, (one, other) in pairs.items()}
        yield (whole := Comparison(measure, workflow, cause, before, after, strata, frozenset(crossed)))
        parts = [replace(whole, strata={held: pair}) for held, pair in strata.items()]
        if len({part.is_worse for part in parts}) > 1:  # Taken together, opposite effects would cancel.
            yield from parts


def _between(labels: list[str], one: str, other: str) -> list[str]:
    first, last = sorted((labels.index(one), labels.index(other)))
    return labels[first + 1 : last + 1]


def _neighbours(setups: list[Setup], samples: Mapping[Setup, Sample]) -> Iterator[tuple[Cause, Setup, Setup]]:
    """Each setup with the latest and the largest before it that differ in the prompt, in the model, and in both.

    The largest, so that a version that was tried only briefly does not hide a change.
    """
    for place, new in enumerate(setups):
        for earlier in (setups[:place], sorted(setups[:place], key=lambda one: len(samples[one]))):
            yield from ((cause, old, new) for cause, old in {_difference(old, new): old for old in earlier}.items())


def _difference(old: Setup, new: Setup) -> Cause:
    return Cause.PROMPT if old.model == new.model else Cause.MODEL if old.prompt == new.prompt else Cause.BOTH
