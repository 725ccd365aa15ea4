"""Looks for a plan with fewer waves than the greedy one.

Finding the fewest is graph colouring, so the search has a budget. It counts work, not time: the same tasks must
always give the same plan, or an approval would not hold.
"""

from collections.abc import Sequence

from agentsan.harness.plans import bitsets
from agentsan.harness.plans.bitsets import Bits
from agentsan.harness.plans.graph import Graph

_MOST_SUBTASKS = 500
_BUDGET = 300_000

#: For each subtask not yet placed, the waves that are still open to it.
Options = dict[int, Bits]


def shortened(graph: Graph, waits: Sequence[Bits], steps: list[Bits]) -> list[Bits]:
    if len(waits) > _MOST_SUBTASKS or not (any(graph.conflicts) or graph.limits):
        return steps
    searcher = _Searcher(graph, waits, [number for step in steps for number in bitsets.members(step)])
    while len(steps) > 1 and (shorter := searcher.fit(len(steps) - 1)):
        steps = [step for step in shorter if step]
    return steps


class _Searcher:
    def __init__(self, graph: Graph, waits: Sequence[Bits], order: Sequence[int]) -> None:
        self._graph, self._waits, self._budget = graph, waits, _BUDGET
        self._degree = [bits.bit_count() for bits in graph.conflicts]
        self._ahead, self._behind = [0] * len(waits), [0] * len(waits)  # The longest chain on each side.
        for number in order:
            self._ahead[number] = max((self._ahead[one] + 1 for one in bitsets.members(waits[number])), default=0)
        for number in reversed(order):
            for one in bitsets.members(waits[number]):
                self._behind[one] = max(self._behind[one], self._behind[number] + 1)

    def fit(self, count: int) -> list[Bits] | None:
        """Backtracks, always placing the subtask with the fewest waves left to it."""
        spans = enumerate(zip(self._ahead, self._behind, strict=True))
        stack = [({n: bitsets.of(range(ahead, count - behind)) for n, (ahead, behind) in spans}, [0] * count)]
        while stack and self._budget > 0:
            options, steps = stack.pop()
            if not options:
                return steps
            self._budget -= len(options)
            number = min(options, key=lambda one: (options[one].bit_count(), -self._degree[one], one))
            if options[number]:
                wave = bitsets.lowest(options[number])
                stack.append((options | {number: options[number] ^ 1 << wave}, steps))
                steps = [*steps[:wave], steps[wave] | 1 << number, *steps[wave + 1 :]]
                stack.append((self._narrowed(options, number, wave, steps[wave]), steps))
        return None

    def _narrowed(self, options: Options, placed: int, wave: int, step: Bits) -> Options:
        barred = self._graph.conflicts[placed]
        for limit in self._graph.limits_on(placed):
            if (limit.users & step).bit_count() >= limit.room:
                barred |= limit.users
        narrowed = {}
        for number, waves in options.items():
            if self._waits[number] >> placed & 1:
                waves &= -2 << wave
            elif self._waits[placed] >> number & 1:
                waves &= (1 << wave) - 1
            elif barred >> number & 1:
                waves &= ~(1 << wave)
            narrowed[number] = waves
        del narrowed[placed]
        return narrowed
