"""The part of a snapshot that the filters let through."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from agentsan.dashboard.estimates import Sample
from agentsan.dashboard.measures import Measure
from agentsan.dashboard.snapshot import Snapshot
from agentsan.store.rejection_rate import Proposal, rates_of
from agentsan.store.shares import UNLABELLED


@dataclass(frozen=True, slots=True)
class Filters:
    since: float = -math.inf
    until: float = math.inf
    workflows: tuple[str, ...] = ()  # Empty lets all through.
    prompt_versions: tuple[str, ...] = ()
    models: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Selection:
    whole: Snapshot
    runs: pd.DataFrame
    findings: pd.DataFrame
    decisions: pd.DataFrame
    proposals: list[Proposal]

    def samples(self, measure: Measure, by: Sequence[str]) -> dict[tuple[str, ...], Sample]:
        """By these labels, in the order in which they were first seen."""
        if measure.column is None:
            return self._rejections(by)
        known = self.runs[[*by, measure.column]].dropna()
        values = known[measure.column].to_numpy(float)
        groups: dict[Any, Any] = known.groupby(list(by), observed=True).indices if by else {(): np.arange(len(known))}
        ordered = sorted((group for group in groups.items() if len(group[1])), key=lambda group: group[1][0])
        return {key if isinstance(key, tuple) else (key,): values[places] for key, places in ordered}

    def _rejections(self, by: Sequence[str]) -> dict[tuple[str, ...], Sample]:
        labels: Any = ["objective" if label == "workflow" else label for label in by]
        return {
            tuple(UNLABELLED if label is None else label for label in rate.group.values()): np.repeat(
                [1.0, 0.0], [rate.failed, rate.proposals - rate.failed]
            )
            for rate in rates_of(self.proposals, labels)
        }

    def between(self, start: float, end: float) -> "Selection":
        """Narrows what is measured: the runs and the proposals."""
        first, last = self.runs["time"].to_numpy().searchsorted([start, end])
        low, high = (bisect_left(self.proposals, moment, key=lambda one: one.time) for moment in (start, end))
        return replace(self, runs=self.runs.iloc[first:last], proposals=self.proposals[low:high])


@lru_cache(maxsize=4)
def select(snapshot: Snapshot, filters: Filters) -> Selection:
    of_plans = replace(filters, workflows=_objectives(snapshot, filters.workflows))
    return Selection(
        snapshot,
        _rows(snapshot.runs, filters),
        _rows(snapshot.findings, filters),
        _rows(snapshot.decisions, of_plans),
        [one for one in snapshot.proposals if _passes(one, of_plans)],
    )


def _objectives(snapshot: Snapshot, workflows: tuple[str, ...]) -> tuple[str, ...]:
    """A plan belongs to the workflow that is named as its objective, and to any that carried out that objective."""
    if not workflows:
        return ()
    runs, decisions = snapshot.runs, snapshot.decisions
    carried_out = runs.loc[runs["workflow"].isin(workflows), "plan_id"].dropna()
    return (*workflows, *decisions.loc[decisions["plan_id"].isin(carried_out), "workflow"].unique())


def _rows(frame: pd.DataFrame, filters: Filters) -> pd.DataFrame:
    keep = frame["time"].between(filters.since, filters.until, inclusive="left")
    chosen = {"workflow": filters.workflows, "prompt_version": filters.prompt_versions, "model": filters.models}
    for label, values in chosen.items():
        if values:
            keep &= frame[label].isin(values)
    return frame if keep.all() else frame[keep]


def _passes(one: Proposal, filters: Filters) -> bool:
    return (
        filters.since <= one.time < filters.until
        and (not filters.workflows or one.objective in filters.workflows)
        and (not filters.prompt_versions or (one.prompt_version or UNLABELLED) in filters.prompt_versions)
        and (not filters.models or (one.model or UNLABELLED) in filters.models)
    )
