"""The chain of strands that decided when a scope ended, and what held each of them up."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from heapq import nlargest
from itertools import pairwise
from operator import attrgetter
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from agentsan.analysis.aftermath.record import is_users
from agentsan.analysis.database_waits import Wait, waits_by_strand
from agentsan.analysis.events import Acquire, Delay, End, Join, Sited, Start
from agentsan.analysis.scopes import Scope
from agentsan.analysis.timeline import Timeline
from agentsan.model import attributes
from agentsan.model.events import Cause, Kind

#: Microseconds. A strand that takes a message this soon after it was sent had been waiting for it.
_PROMPT = 50_000
#: Each suspected straggler is compared with all the siblings that ran beside it, and those may be thousands.
_MOST_SUSPECTS = 20
_MAKING_A_POOL = (".Pool", "Pool.__init__")
#: Calls whose purpose is to run something beside the caller. `to_thread` or `wait_for` in a loop is plain serial code.
_STARTING = (".submit", ".apply_async", ".create_task", ".ensure_future", ".gather", ".start_soon")

LOCK_WAIT, FULL_POOL, BLOCKED_LOOP = "lock wait", "full pool", "blocked loop"
HIDDEN_DEPENDENCY, STRAGGLER, SLOWER_WORK = "hidden dependency", "straggler", "slower work"
SERIAL_BRANCHES = "serial branches"


@dataclass(frozen=True, slots=True)
class Leg:
    strand: int
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Holdup:
    cause: str
    length: int
    strand: int
    event: Sited | None = None
    count: int = 1  # How many branches it stands for.


class _Life(Struct, gc=False):
    strand: int
    start: int
    end: int
    last_end: int  # Of this strand and the siblings that started before it.


class Paths:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._starts = timeline, timeline.process.starts
        self._joins: dict[int, list[Join]] = defaultdict(list)
        self._ends = {end.strand: end.time for end in timeline.events.of(End)}
        self._strand_of = {event.id: event.strand for event in timeline.events}
        self._workers = _worker_processes(self._starts)
        for join in self._past_workers(_without_repeats(timeline)):
            self._joins[join.strand].append(join)
        untimed = {self._strand_of.get(join.after, 0) for join in timeline.events.of(Join) if not join.sent}
        #: A pool joins its own threads with no time. Their jobs are strands apart, so they are never what took long.
        self._idle = {one for one in untimed & self._starts.keys() if self._starts[one].kind is Kind.THREAD}
        self._idle.add(0)  # The reply of a server that is not recorded leads to nobody.
        self._siblings: dict[object, list[_Life]] = defaultdict(list)
        for start in self._starts.values():
            if start.kind is Kind.RELAY and start.id in self._joins:
                self._joins[start.id].sort(key=lambda join: join.sent)
        ended = [start for start in self._starts.values() if start.id in self._ends and not self._only_serves(start)]
        for start in sorted(ended, key=attrgetter("time")):
            lives, end = self._siblings[start.parent, start.site], self._ends[start.id]
            lives.append(_Life(start.id, start.time, end, max(end, lives[-1].last_end) if lives else end))

    def _past_workers(self, joins: Iterable[Join]) -> Iterator[Join]:
        """To wait for a pool's process is to wait for the job that ended last."""
        spaces = self._timeline.process.spaces
        ends = [end for end in self._timeline.events.of(End) if spaces.get(end.strand) == -end.strand]
        for join in joins:
            if self._strand_of.get(join.after) not in self._workers:
                yield join
            elif ended := bisect_right(ends, join.time, key=attrgetter("time")):
                yield replace(join, after=ends[ended - 1].id, sent=ends[ended - 1].time)

    def of(self, scope: Scope) -> list[Leg]:
        """Walks back from the end, each time to whoever the strand had last been waiting for."""
        legs: list[Leg] = []
        strand, time, before = (scope.exit or scope.enter).strand, scope.end, len(self._strand_of)
        while strand and time > scope.start and before:
            previous, since = self._awaited(strand, time)
            if self._is_real(strand):
                legs.append(Leg(strand, max(since, scope.start), time))
            strand, time, before = previous, min(since, time), before - 1
        return legs[::-1]

    def _awaited(self, strand: int, time: int) -> tuple[int, int]:
        joins, start = self._joins.get(strand, []), self._starts.get(strand)
        if start is not None and start.kind is Kind.RELAY:  # It hears of an end a moment after the time it passes on.
            if heard := bisect_right(joins, time, key=lambda join: join.sent):
                return self._strand_of.get(joins[heard - 1].after, 0), joins[heard - 1].sent
            return start.parent, time
        best: Join | None = None
        for index in range(bisect_right(joins, time, key=lambda join: join.time) - 1, -1, -1):
            join = joins[index]
            if best is not None and join.time < best.sent:
                break
            prompt = join.time - join.sent <= _PROMPT and join.sent < time and join.after in self._strand_of
            if prompt and (best is None or join.sent > best.sent) and self._sender(join) not in self._idle:
                best = join
        if start is not None and (best is None or not self._is_real(strand)) and self._parent_was_last(start, best):
            return start.parent, self._asked_at(start)
        return (self._strand_of[best.after], best.sent) if best else (0, 0)

    def _asked_at(self, start: Start) -> int:
        """A job in another process starts only when a worker takes it."""
        return min([start.time, *(wait.time - wait.length for wait in self._queueing(start)[:1])])

    def _sender(self, join: Join) -> int:
        """At exit, the ends of all threads come by way of one relay."""
        strand = self._strand_of[join.after]
        is_relay = strand in self._starts and self._starts[strand].kind is Kind.RELAY
        return self._awaited(strand, join.sent)[0] if is_relay else strand

    def _parent_was_last(self, start: Start, best: Join | None) -> bool:
        ended = self._ends.get(start.parent, -1)
        return best is None or (start.kind is Kind.CALLBACK and best.sent <= ended <= start.time)

    def _is_real(self, strand: int) -> bool:
        start = self._starts.get(strand)
        return start is None or start.kind not in (Kind.CALLBACK, Kind.RELAY)

    def holdups(self, legs: list[Leg], *, deduced: bool = True) -> list[Holdup]:
        """Waits for a database and serial branches have no events of their own, and are `deduced` from others."""
        found = [holdup for leg in legs for holdup in (*self._waits(leg), *self._blocks(leg))]
        found += self._dependencies(legs)
        if deduced:
            found += [holdup for leg in legs for holdup in self._locked_out(leg)]
            found += self._one_by_one(legs, found)
        explained = sum(holdup.length for holdup in found)
        starts = self._starts
        # A pool may kill its worker after a job's result, and before the job's end is logged.
        ends = {
            leg.strand: self._ends.get(leg.strand, leg.end)
            for leg in legs
            if leg.strand in starts and (leg.strand in self._ends or starts[leg.strand].kind is Kind.JOB)
        }
        longest = nlargest(_MOST_SUSPECTS, ends, key=lambda strand: ends[strand] - starts[strand].time)
        stragglers = (self._straggling(starts[strand], ends[strand], explained) for strand in longest)
        return found + sorted(filter(None, stragglers), key=lambda holdup: holdup.length)[-1:]

    def _waits(self, leg: Leg) -> Iterator[Holdup]:
        waits = self._timeline.waits.get(leg.strand, [])
        for index in range(bisect_right(waits, leg.start, key=attrgetter("time")), len(waits)):
            if (wait := waits[index]).time - wait.length >= leg.end:
                break
            if (shared := _shared(leg, wait.time, wait.length)) > 0:
                yield Holdup(cause_of(wait), shared, leg.strand, wait)

    @cached_property
    def database_waits(self) -> dict[int, list[Wait]]:
        return waits_by_strand(self._timeline)

    def _locked_out(self, leg: Leg) -> Iterator[Holdup]:
        waits = self.database_waits.get(leg.strand, [])
        for index in range(bisect_right(waits, leg.start, key=attrgetter("end")), len(waits)):
            if (wait := waits[index]).start >= leg.end:
                break
            yield Holdup(LOCK_WAIT, _shared(leg, wait.end, wait.end - wait.start), leg.strand, wait.statement)

    def _one_by_one(self, legs: list[Leg], others: list[Holdup]) -> list[Holdup]:
        """A line started branches, and the path leads back to it from each before the next. All but one are excess."""
        ends = {leg.strand: leg.end for leg in legs}
        held: dict[int, int] = defaultdict(int)
        for holdup in others:
            held[holdup.strand] += holdup.length
        groups: dict[object, dict[int, int]] = defaultdict(dict)
        for earlier, later in pairwise(legs):
            if (start := self._starts.get(later.strand)) and start.parent == earlier.strand and self._is_branch(start):
                length = max(ends[start.id] - later.start - held[start.id], 0)
                groups[start.parent, start.site].setdefault(start.id, length)
        found = []
        for key, lengths in groups.items():
            beside = (one for one in self._siblings[key] if legs[0].start <= one.start < legs[-1].end)
            first = self._starts[next(iter(lengths))]
            alike = (one.strand for one in beside if self._starts[one.strand].kind is first.kind)  # No pool's worker.
            if len(lengths) > 1 and all(strand in lengths for strand in alike):
                excess = sum(lengths.values()) - max(lengths.values())
                found.append(Holdup(SERIAL_BRANCHES, excess, first.id, count=len(lengths)))
        return found

    def _is_branch(self, start: Start) -> bool:
        site = start.site
        if attributes.PLAN_ID in self._timeline.scopes[start.scope].values:
            return False  # A plan's prediction allows for the subtasks that it runs in turn.
        by_hand = site.via.endswith(_STARTING) or (not site.via and (start.kind is not Kind.PROCESS or start.name))
        return bool(by_hand and site.file and not site.library_file) and not self._only_serves(start)

    def _blocks(self, leg: Leg) -> Iterator[Holdup]:
        start = self._starts.get(leg.strand)
        delays: list[Delay] = self._timeline.delays if start is not None and start.kind is Kind.TASK else []
        for index in range(bisect_right(delays, leg.start, key=lambda delay: delay.time), len(delays)):
            delay = delays[index]
            if delay.time > leg.end:
                break
            if delay.cause is Cause.BLOCKING and delay.strand != leg.strand:
                yield Holdup(BLOCKED_LOOP, _shared(leg, delay.time, delay.length), delay.strand, delay)

    def _dependencies(self, legs: list[Leg]) -> Iterator[Holdup]:
        """A branch waited for one that was started beside it."""
        descends, counted_until = self._timeline.lineage.descends, 0
        for earlier, later in pairwise(legs):
            mine, theirs = self._starts.get(later.strand), self._starts.get(earlier.strand)
            if not mine or not theirs or self._only_serves(mine):
                continue
            if not descends(max(mine.id, theirs.id), min(mine.id, theirs.id)):
                waited = later.start - max(mine.time, theirs.time, counted_until)
                counted_until = later.start
                if waited > 0:
                    queued = mine.kind is Kind.JOB and any(
                        one.time >= later.start - _PROMPT for one in self._queueing(mine)
                    )
                    yield Holdup(FULL_POOL if queued else HIDDEN_DEPENDENCY, waited, later.strand)

    def _queueing(self, job: Start) -> list[Delay]:
        return [wait for wait in self._timeline.waits.get(job.id, ()) if isinstance(wait, Delay)]

    def _straggling(self, start: Start, end: int, explained: int) -> Holdup | None:
        lives = self._siblings[start.parent, start.site]
        first = bisect_left(lives, start.time, key=attrgetter("last_end"))
        # Those that begin only as it ends, such as a pool's orders to stop, are no measure of it.
        near = lives[first : bisect_right(lives, (start.time + end) // 2, key=attrgetter("start"))]
        others = [one.end - one.start for one in near if one.strand != start.id and start.time <= one.end]
        late = int(end - start.time - median(others)) - explained if others else 0
        return Holdup(STRAGGLER, late, start.id) if late > 0 and not self._only_serves(start) else None

    def _only_serves(self, start: Start) -> bool:
        """Such as a pool's worker, or the thread that collects its results. It is no branch, and waiting is its job."""
        return start.id in self._workers or (start.kind is Kind.THREAD and not is_users(start))


def _without_repeats(timeline: Timeline) -> Iterator[Join]:
    """At exit a program reaps its children again, and waits for none that it has seen end."""
    ends, seen = {end.id for end in timeline.events.of(End)}, set[tuple[int, int]]()
    for join in timeline.events.of(Join):
        if (join.strand, join.after) not in seen:
            yield join
        if join.sent and join.after in ends:
            seen.add((join.strand, join.after))


def _worker_processes(starts: dict[int, Start]) -> set[int]:
    """An executor starts its workers as it takes jobs, and a `Pool` as it is made."""
    submitting = {start.site for start in starts.values() if start.kind is Kind.JOB and start.site.file}
    nameless = (start for start in starts.values() if start.kind is Kind.PROCESS and not start.name)
    return {one.id for one in nameless if one.site in submitting or one.site.via.endswith(_MAKING_A_POOL)}


def cause_of(wait: Acquire | Delay) -> str:
    return LOCK_WAIT if isinstance(wait, Acquire) else FULL_POOL


def _shared(leg: Leg, end: int, length: int) -> int:
    return min(leg.end, end) - max(leg.start, end - length)
