"""Delays strands at random, to reach what one schedule does not. A seed gives each point the same delay every time."""

from collections import Counter

from agentsan.instrument.log import log
from agentsan.instrument.steering.points import digest
from agentsan.instrument.steering.taps import Guide, Wait

#: All in microseconds. Each scale is there to outlast one sort of work: a system call, a request, a model's reply.
_DELAYS = (0, 0, 0, 0, 2_000, 20_000, 150_000, 600_000)
_MOST_FOR_A_STRAND = 1_000_000
_MOST_IN_ALL = 5_000_000  # Of the time during which anything is held.


class Shaking(Guide):
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._spent: Counter[str] = Counter()
        self._held = self._held_until = 0

    def wait_at(self, point: str, mid_step: bool) -> Wait | None:
        strand, luck = point.partition(" ")[0], int(digest(f"{self._seed} {point}"), 16)
        delay = _DELAYS[luck % len(_DELAYS)] * (500 + (luck >> 8) % 500) // 1000
        if mid_step or not delay or self._spent[strand] + delay > _MOST_FOR_A_STRAND or self._held > _MOST_IN_ALL:
            return None
        now = log.now()
        self._spent[strand] += delay
        self._held += max(now + delay - max(now, self._held_until), 0)
        self._held_until = max(self._held_until, now + delay)
        return lambda: log.now() >= now + delay
