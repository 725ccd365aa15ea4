"""Whether running in parallel is worth it, and how long a plan should take."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agentsan.harness.plans.graph import Graph
from agentsan.harness.plans.problems import Code, Problem, named
from agentsan.harness.plans.tasks import Profile, Subtask
from agentsan.harness.plans.waves import Strategy, Wave, steps_of

_MANY = 4
_SMALL = 5  # A subtask is small if it takes at most this many times the cost of its lane.


def applied(profile: Profile, graph: Graph, waves: Sequence[Wave], cost: float) -> tuple[list[Wave], list[Problem]]:
    """The waves, with those that are not worth their lanes made sequential."""
    kept, problems = [], []
    for wave in waves:
        if wave.is_parallel and (why := _objection(profile, _subtasks(graph, wave.subtask_ids), cost)):
            problems.append(Problem(Code.NO_BENEFIT, wave.subtask_ids, None, f"wave {wave.wave_id} is serial: {why}"))
            wave = replace(wave, execution_strategy=Strategy.SEQUENTIAL)
        kept.append(wave)
    return kept, problems


def _subtasks(graph: Graph, ids: Sequence[str]) -> list[Subtask]:
    return [graph.subtasks[graph.number[name]] for name in ids]


def _objection(profile: Profile, lanes: Sequence[Subtask], cost: float) -> str | None:
    if profile is Profile.FAST:
        return "the profile is fast"
    seconds = [one.estimated_seconds for one in lanes if one.estimated_seconds is not None]
    if profile is Profile.CRITICAL or len(seconds) < len(lanes):
        return None
    gain, price = sum(seconds) - max(seconds), cost * len(lanes)
    return None if gain >= price else f"{len(lanes)} lanes would save {gain:g} s and cost {price:g} s to coordinate"


def batches(graph: Graph, waves: Sequence[Wave], cost: float) -> Iterator[str]:
    """Suggests joining many small subtasks of one wave that do the same to different things."""
    for wave in waves:
        alike = defaultdict(list)
        for one in _subtasks(graph, wave.subtask_ids):
            if one.estimated_seconds is not None and one.estimated_seconds <= _SMALL * cost:
                alike[_shape(one)].append(one.id)
        for ids in alike.values():
            if len(ids) >= _MANY:
                yield f"batch {named(ids)} into one subtask: all {len(ids)} are small and have the same shape"


def _shape(subtask: Subtask) -> object:
    declared = subtask.resource_access.by_mode() if subtask.resource_access else []
    places = {(mode, re.sub(r"\d+|[^/:.]+(?=(\.\w+)?$)", "*", text)) for mode, text in declared}
    return frozenset(places), frozenset(subtask.dependencies)


def predicted_seconds(graph: Graph, waves: Sequence[Wave], cost: float) -> float | None:
    """Each step takes as long as its slowest subtask, waits for rate limits included, plus the cost of its lanes."""
    now = 0.0
    starts: dict[int, list[float]] = defaultdict(list)
    for step in steps_of(waves):
        end = now
        for subtask in _subtasks(graph, step):
            if subtask.estimated_seconds is None:
                return None
            limits = graph.limits_on(graph.number[subtask.id])
            rated = [(rate, starts[id(one)]) for one in limits if (rate := one.entry.rate_limit)]
            start = max([now, *(past[-rate.calls] + rate.seconds for rate, past in rated if len(past) >= rate.calls)])
            for _, past in rated:
                past.append(start)
            end = max(end, start + subtask.estimated_seconds)
        now = end + (cost * len(step) if len(step) > 1 else 0)
    return round(now, 6)
