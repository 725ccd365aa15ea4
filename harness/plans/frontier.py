"""Keeps track of which subtasks have nothing left to wait for."""

from collections import defaultdict
from collections.abc import Sequence

from agentsan.harness.plans import bitsets
from agentsan.harness.plans.bitsets import Bits


class Frontier:
    """Each waiting subtask watches just one of those it waits for, so the cost does not grow with the pairs."""

    def __init__(self, waits: Sequence[Bits]) -> None:
        self.ready: Bits = 0
        self.unfinished: Bits = (1 << len(waits)) - 1
        self._waits = waits
        self._watchers: dict[int, list[int]] = defaultdict(list)
        for number in range(len(waits)):
            self._watch(number)

    def take(self, number: int) -> None:
        self.ready &= ~(1 << number)

    def finish(self, number: int) -> None:
        self.take(number)
        self.unfinished &= ~(1 << number)
        for watcher in self._watchers.pop(number, ()):
            self._watch(watcher)

    def _watch(self, number: int) -> None:
        if left := self._waits[number] & self.unfinished:
            # One from the middle: whichever end they finish from, half are gone by the time that it does.
            middle = (bitsets.lowest(left) + bitsets.highest(left)) // 2
            self._watchers[middle + bitsets.lowest(left >> middle)].append(number)
        else:
            self.ready |= 1 << number
