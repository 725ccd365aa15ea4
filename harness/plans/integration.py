"""Decides whether finished lanes may be merged, and in which order."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

from agentsan.config import fields
from agentsan.harness.plans import breaches, dependencies, lanes, trial_merge
from agentsan.harness.plans.git import Git
from agentsan.harness.plans.lanes import Lane
from agentsan.harness.plans.problems import Code, Decision, Problem, named
from agentsan.harness.plans.tasks import Subtask, Tasks
from agentsan.harness.plans.trial_merge import Verification
from agentsan.model.errors import UsageError
from agentsan.model.resources import FILE


@dataclass(frozen=True, slots=True)
class Integration:
    problems: tuple[Problem, ...]
    lanes: tuple[Lane, ...] = ()  # In merge order.
    overlaps: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # The lanes that changed each such file.
    verification: Verification | None = None

    @property
    def decision(self) -> Decision:
        failed = self.verification is not None and self.verification.status != 0
        return Decision.REJECTED if self.problems or failed else Decision.ACCEPTED

    @property
    def merge_order(self) -> tuple[str, ...]:
        return tuple(lane.id for lane in self.lanes)

    def as_dict(self) -> dict[str, Any]:
        shown = ("id", "workspace", "base", "head", "files", "uncommitted", "evidence")
        return {
            "decision": self.decision,
            "problems": [asdict(one) for one in self.problems],
            "merge_order": list(self.merge_order),
            "lanes": [{key: getattr(lane, key) for key in shown} for lane in self.lanes],
            "overlaps": [{"file": file, "subtasks": ids} for file, ids in self.overlaps.items()],
            "verification": self.verification and asdict(self.verification),
        }


def integrate(tasks: Tasks, repository: str, *, verify: str | None, onto: str | None) -> Integration:
    contracts = {one.id: one.contract for one in tasks.subtasks if one.contract}
    if not contracts:
        raise UsageError("subtasks: expected at least one `contract`, with the lane's workspace and base_sha")
    if problems := list(dependencies.problems_in(tasks.subtasks)):
        return Integration(tuple(problems))
    git = Git(repository).top()
    if onto is not None and git.commit(onto) is None:
        raise fields.wrong("onto", "a branch or a commit", onto)
    contracts = {name: breaches.in_repository(one, git.folder) for name, one in contracts.items()}
    found, upstream = list[Lane](), dict[str, set[str]]()
    for subtask in _merge_order(tasks.subtasks):
        before = upstream[subtask.id] = {one for name in subtask.dependencies for one in (name, *upstream[name])}
        try:
            if subtask.contract:
                earlier = [one for one in found if one.id in before]
                found.append(lanes.read(git, subtask.id, subtask.contract, earlier, onto))
                problems += breaches.of(found[-1], contracts, before)
        except lanes.Unusable as error:
            problems.append(Problem(Code.CONTRACT, (subtask.id,), None, str(error)))
    overlaps = _overlaps(found)
    problems += _unordered(overlaps, upstream)
    # A merge that lacks a lane would prove nothing.
    trial = trial_merge.attempt(git, onto or found[0].base, found, verify) if len(found) == len(contracts) else None
    problems += [trial] if isinstance(trial, Problem) else []
    return Integration(tuple(problems), tuple(found), overlaps, trial if isinstance(trial, Verification) else None)


def _merge_order(subtasks: Sequence[Subtask]) -> Iterator[Subtask]:
    """By `integration_order`, but never before a dependency."""
    ranked = {one.id: one for one in sorted(subtasks, key=_rank)}
    return (ranked[name] for name in dependencies.in_order({name: one.dependencies for name, one in ranked.items()}))


def _rank(subtask: Subtask) -> float:
    if subtask.contract is None:
        return -math.inf  # It has nothing to merge, and must not hold up a lane.
    return math.inf if subtask.contract.integration_order is None else subtask.contract.integration_order


def _overlaps(found: Sequence[Lane]) -> dict[str, tuple[str, ...]]:
    changers = defaultdict(list)
    for lane in found:
        for file in lane.files:
            changers[file].append(lane.id)
    return {file: tuple(ids) for file, ids in changers.items() if len(ids) > 1}


def _unordered(overlaps: Mapping[str, tuple[str, ...]], upstream: Mapping[str, set[str]]) -> Iterator[Problem]:
    for file, ids in overlaps.items():
        if any(first not in upstream[second] for first, second in pairwise(ids)):
            yield Problem(Code.CONFLICT, ids, FILE + file, f"{named(ids)} each changed {file}")
