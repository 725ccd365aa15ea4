"""Finds the blocking steps in which one worker did what several were there to share."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from agentsan.analysis.arenas import by_id
from agentsan.analysis.events import Delay, Note
from agentsan.analysis.timeline import Timeline
from agentsan.model.moments import Moment


class Shared(NamedTuple):
    length: float  # What the step's work would have taken, had it been shared.
    fellows: frozenset[int]


def if_shared(timeline: Timeline, delays: Sequence[Delay]) -> dict[int, Shared]:
    """By the id of its delay."""
    steps: dict[int, list[Delay]] = defaultdict(list)
    for delay in sorted(delays, key=by_id):
        steps[delay.strand].append(delay)
    found = {}
    for takings, fellows in _backlogs(timeline):
        own, last = steps[takings[0].strand], takings[-1]
        at = bisect_left(own, last.id, key=by_id)
        if at < len(own) and (began := (delay := own[at]).time - delay.length) <= last.time:
            times = [began, *(note.time for note in takings if note.time > began), delay.time]
            longest = max(end - start for start, end in pairwise(times))
            found[delay.id] = Shared(max(longest, delay.length / (len(fellows) + 1)), fellows)
    return found


def _backlogs(timeline: Timeline) -> Iterator[tuple[list[Note], frozenset[int]]]:
    takings: dict[int, list[Note]] = defaultdict(list)
    fellows: dict[int, set[int]] = defaultdict(set)
    for note in timeline.events.of(Note):
        if note.what == Moment.BACKLOG:
            takings[note.subject].append(note)
        elif note.what == Moment.KEPT_FROM and note.subject in takings:
            fellows[note.subject].add(note.strand)
    return ((takings[backlog], frozenset(some)) for backlog, some in fellows.items())
