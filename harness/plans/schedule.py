"""What each subtask of a checked plan waits for when it runs."""

from itertools import pairwise

from agentsan.harness.plans import bitsets, contracts, precedence
from agentsan.harness.plans.bitsets import Bits
from agentsan.harness.plans.graph import Graph
from agentsan.harness.plans.tasks import Profile
from agentsan.harness.plans.waves import Plan, steps_of
from agentsan.model.events import Mode


class Schedule:
    def __init__(self, graph: Graph, plan: Plan, profile: Profile, *, eager: bool) -> None:
        self.graph = graph
        self.steps = steps_of(plan.waves)
        self.eager = eager and profile is not Profile.FAST
        self.wave_of = {name: wave.wave_id for wave in plan.waves for name in wave.subtask_ids}
        self.earlier = precedence.earlier_than(graph, self.steps)
        self.waits = self._eager_waits(plan, profile) if self.eager else self.earlier
        #: Why the plan itself keeps a subtask from running beside others.
        self.reasons = {one.subtask_id: one.reason for one in plan.sequential_tasks}
        self.reasons |= {one.subtask_b: one.risk_description for one in plan.conflict_warnings}

    def _eager_waits(self, plan: Plan, profile: Profile) -> list[Bits]:
        graph = self.graph
        loners = 0
        if profile is Profile.CRITICAL:  # Only a lane with a whole contract may have company.
            loners = bitsets.of(n for n, one in enumerate(graph.subtasks) if not one.contract or one.contract.unstated)
        waits = [
            before if loners >> n & 1 else before & (graph.needs[n] | graph.conflicts[n] | loners | mates)
            for n, (before, mates) in enumerate(zip(self.earlier, self._workspace_mates(), strict=True))
        ]
        for wave in plan.waves:
            if not wave.is_parallel:
                for first, second in pairwise(wave.subtask_ids):
                    waits[graph.number[second]] |= 1 << graph.number[first]
        return waits

    def _workspace_mates(self) -> list[Bits]:
        spelt = (one.contract.workspace if one.contract else None for one in self.graph.subtasks)
        places = [one and contracts.place_of(one) for one in spelt]
        users: dict[str, Bits] = {}
        for number, place in enumerate(places):
            if place:
                users[place] = users.get(place, 0) | 1 << number
        return [users[place] if place else 0 for place in places]

    def readers_before(self, number: int) -> Bits:
        """Those who must have succeeded before this subtask deletes anything."""
        graph = self.graph
        if not any(mode is Mode.DELETE for mode, _ in graph.claims[number]):
            return 0
        return (graph.meeting(number, Mode.DELETE, Mode.READ) | graph.ambiguous) & self.earlier[number]
