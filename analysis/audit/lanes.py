"""One run in time: a lane for each branch, with its calls, its waits and its part of the critical path."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import chain, islice

from agentsan.analysis import charges
from agentsan.analysis.aftermath import citing
from agentsan.analysis.critical_path import LOCK_WAIT, Leg, Paths, cause_of
from agentsan.analysis.events import Access, Acquire, AnyEvent, End, Enter, Join, Sited, Spend, Start
from agentsan.analysis.scopes import Scope
from agentsan.analysis.timeline import Timeline
from agentsan.model.events import Kind, Mode, ScopeKind
from agentsan.model.resources import CWD, ENV


class Activity(StrEnum):
    BRANCH = "branch"
    MODEL = "model call"
    TOOL = "tool call"
    WAIT = "wait"
    CRITICAL = "critical path"


Pair = tuple[Access, Access]

_BRANCHES = (ScopeKind.BRANCH, ScopeKind.AGENT, ScopeKind.STEP)
_CALLS = {ScopeKind.MODEL: Activity.MODEL, ScopeKind.TOOL: Activity.TOOL, ScopeKind.REQUEST: Activity.TOOL}
_WORKERS = (Kind.TASK, Kind.THREAD, Kind.JOB, Kind.PROCESS)
_GENERATIONS = 40


@dataclass(frozen=True, slots=True)
class Bar:
    activity: Activity
    name: str
    start: float  # Seconds since the run began.
    end: float


@dataclass(frozen=True, slots=True, eq=False)
class Lane:
    name: str
    bars: list[Bar]  # The first is the branch's whole life.
    strand: int  # The one that it began on.
    scope: Scope | None  # None for a branch that nobody named.
    spend: Counter[str] = field(default_factory=Counter)

    @property
    def critical_seconds(self) -> float:
        return sum(bar.end - bar.start for bar in self.bars if bar.activity is Activity.CRITICAL)


def _is_a_librarys_task(start: Start) -> bool:
    site = start.site
    return start.kind is Kind.TASK and not start.name and bool(site.library_file) and not citing.is_users_line(site)


def _is_work(event: AnyEvent) -> bool:
    if type(event) is Access:  # Every library reads the environment.
        return event.mode is not Mode.READ or not event.resource.startswith((ENV, CWD))
    return type(event) in (Enter, Spend)


class Lanes:
    """A branch that nobody named is a strand. `origin` is when the run began, in the timeline's microseconds.

    With `nested`, a strand inside a named branch has a lane too. Without, it has one only if it would otherwise be
    drawn over another: it makes a tool call beside another's, or an access of one of the `pairs`.
    """

    def __init__(
        self, timeline: Timeline, run: Scope, origin: int, *, nested: bool = False, pairs: Iterable[Pair] = ()
    ) -> None:
        self._timeline, self._run, self._origin = timeline, run, origin
        self._own = self._lane(run.name or "main", run.start, run.end, run.strand, run)
        self._homes: dict[tuple[int, int], Lane] = {}
        self._of_scope: dict[int, Lane | None] = {}
        self._of_strand: dict[int, Lane] = {}
        self._named_on: dict[int, list[tuple[Scope, Lane]]] = {}
        self._add_branches()
        self._ends = {event.strand: event.time for event in timeline.events.of(End)}
        self._add_strands(nested)
        if not nested:
            self._set_apart(pairs)
        self._add_calls()
        paths = Paths(timeline)
        self._add_waits(paths)
        for leg in paths.of(run):
            self._add_leg(leg)
        for charge in charges.charges_in(timeline):
            if charge.scope.run is run:
                named = None if nested else self._of_scope.get(charge.scope.id)
                (named or self.at(charge.event.strand, charge.scope.id)).spend.update(charge.amounts)

    def all(self) -> list[Lane]:
        named = [lane for some in self._named_on.values() for _, lane in some]
        return [self._own, *sorted([*named, *self._of_strand.values()], key=lambda lane: lane.bars[0].start)]

    def at(self, strand: int, scope: int) -> Lane:
        if (lane := self._homes.get((strand, scope))) is None:
            lane = self._homes[strand, scope] = self._nearest(strand, self._of_scope.get(scope))
        return lane

    def _nearest(self, strand: int, named: Lane | None) -> Lane:
        """The nearest strand above that has a lane, if it was started within the named branch."""
        for one in islice(self._timeline.lineage.upwards(strand), _GENERATIONS):
            if (lane := self._of_strand.get(one)) is not None:
                return lane if named is None or named is self._of_scope.get(self._started_in(one)) else named
            if named is not None and one == named.strand:
                break
        return named or self._own

    def of(self, event: Sited) -> Lane:
        if isinstance(event, Acquire):
            return self._during(event.strand, event.time)
        return self.at(event.strand, event.scope)

    def parent(self, lane: Lane) -> Lane:
        if lane.scope is not None:
            return self.at(lane.strand, lane.scope.enter.parent)
        start = self._timeline.process.starts[lane.strand]
        return self.at(start.parent if start.parent < start.id else 0, start.scope)

    def seconds(self, time: int) -> float:
        return (time - self._origin) / 1e6

    def _bar(self, activity: Activity, name: str, start: int, end: int) -> Bar:
        return Bar(activity, name, self.seconds(start), self.seconds(end))

    def _lane(self, name: str, start: int, end: int, strand: int, scope: Scope | None) -> Lane:
        return Lane(name, [self._bar(Activity.BRANCH, name, start, end)], strand, scope)

    def _add_branches(self) -> None:
        for scope in self._timeline.scopes:
            if scope.run is self._run and scope.kind in _BRANCHES:
                self._of_scope[scope.id] = lane = self._lane(scope.name, scope.start, scope.end, scope.strand, scope)
                self._named_on.setdefault(scope.strand, []).append((scope, lane))
            elif scope.run is self._run:
                self._of_scope[scope.id] = self._of_scope.get(scope.parent.id) if scope.parent else None

    def _add_strands(self, nested: bool) -> None:
        """A strand that only carries a named branch has no lane of its own, nor has a library's that does nothing."""
        busy = {event.strand for event in self._timeline.events if type(event) not in (Start, Join, End)}
        working = {event.strand for event in self._timeline.events if _is_work(event)}
        for start in self._timeline.process.starts.values():
            wanted = start.scope in self._of_scope and (nested or self._of_scope[start.scope] is None)
            idle = start.kind is Kind.THREAD and not start.name and start.id not in busy  # A pool's own thread.
            idle = idle or (_is_a_librarys_task(start) and start.id not in working)
            if wanted and not idle:
                self._add_strand(start)

    def _add_strand(self, start: Start | None) -> None:
        if start and start.id not in self._named_on and start.id not in self._of_strand and start.kind in _WORKERS:
            end = self._ends.get(start.id, self._run.end)
            name = self._timeline.lineage.name_at(start.id, start.time, end)
            self._of_strand[start.id] = self._lane(name, start.time, end, start.id, None)

    def _set_apart(self, pairs: Iterable[Pair]) -> None:
        starts, latest = self._timeline.process.starts, dict[Lane, Scope]()
        for call in sorted(self._timeline.scopes.of(ScopeKind.TOOL), key=lambda one: one.start):
            if (named := self._of_scope.get(call.id)) and call.parent and call.parent.kind is not ScopeKind.TOOL:
                if (other := latest.get(named)) and other.end > call.start and other.strand != call.strand:
                    self._add_strand(starts.get(other.strand))
                    self._add_strand(starts.get(call.strand))
                latest[named] = other if other and other.end > call.end else call
        for pair in pairs:
            if len({self._nearest(one.strand, self._of_scope.get(one.scope)) for one in pair}) == 1:
                for one in pair:
                    self._add_strand(starts.get(one.strand))

    def _add_calls(self) -> None:
        for scope in self._timeline.scopes:
            if scope.run is self._run and (activity := _CALLS.get(scope.kind)):
                self.at(scope.strand, scope.id).bars.append(self._bar(activity, scope.name, scope.start, scope.end))

    def _add_waits(self, paths: Paths) -> None:
        for statement, start, end in chain.from_iterable(paths.database_waits.values()):
            if self._timeline.lineage.run_at(statement) == self._run.id:
                self.of(statement).bars.append(self._bar(Activity.WAIT, LOCK_WAIT, start, end))
        for strand, waits in self._timeline.waits.items():
            for wait in waits:
                if self._timeline.lineage.run_at(wait) == self._run.id:
                    bar = self._bar(Activity.WAIT, cause_of(wait), wait.time - wait.length, wait.time)
                    self._during(strand, wait.time).bars.append(bar)

    def _during(self, strand: int, time: int) -> Lane:
        inside = (lane for scope, lane in reversed(self._named_on.get(strand, ())) if scope.spans(time))
        return next(inside, None) or self._home(strand)

    def _add_leg(self, leg: Leg) -> None:
        """A leg goes to the named branches on its strand, and what is left of it to the strand's own lane."""
        done, pieces = leg.start, []
        for scope, lane in self._named_on.get(leg.strand, ()):
            if (start := max(done, scope.start)) < (end := min(leg.end, scope.end)):
                pieces += [(self._home(leg.strand), done, start), (lane, start, end)]
                done = end
        for lane, start, end in [*pieces, (self._home(leg.strand), done, leg.end)]:
            if start < end:
                lane.bars.append(self._bar(Activity.CRITICAL, lane.name, start, end))

    def _home(self, strand: int) -> Lane:
        return self.at(strand, self._started_in(strand))

    def _started_in(self, strand: int) -> int:
        start = self._timeline.process.starts.get(strand)
        return start.scope if start else 0
