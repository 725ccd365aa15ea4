"""One process's events in time: its scopes, its spending and its delays."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any

from agentsan.analysis import loop_turns, provisos
from agentsan.analysis.events import Acquire, AnyEvent, Delay, End, Enter, Exit, Join, Note, Spend, Start
from agentsan.analysis.holders import Holders
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.scopes import Scope, Scopes
from agentsan.analysis.services import mcp_sessions, outcomes
from agentsan.analysis.stretches import Stretch
from agentsan.analysis.traces.batches import Process
from agentsan.model import attributes
from agentsan.model.events import Kind, ScopeKind
from agentsan.model.moments import Moment
from agentsan.model.services import STATEMENT

_TIMED = frozenset({Enter, Exit, Spend, Delay, Acquire})


class Timeline:
    def __init__(self, process: Process, labels: dict[str, Any]) -> None:
        self.process = process
        notes = (note for stretch in process.stretches for note in stretch.of(Note))
        self.statements = [note for note in notes if note.what == STATEMENT]  # Settling blanks them.
        outcomes.settle(process)
        loop_turns.merge(process.stretches)
        provisos.judge(process.stretches)
        stretches = process.stretches
        for stretch in stretches:
            mcp_sessions.untangle(stretch, process.starts)
        self.events = events = stretches[0] if len(stretches) == 1 else Stretch(chain.from_iterable(stretches))
        self.spends, self.delays = events.of(Spend), events.of(Delay)
        self.lock_waits = [acquire for acquire in events.of(Acquire) if acquire.waited]
        end = max((process.end - process.epoch) // 1000, events[-1].time if events else 0)
        self.scopes = Scopes(events.of(Enter), events.of(Exit), labels, next(iter(process.starts), 0), end)
        inner = self.scopes.runs[0].values if self.scopes.runs else {}
        workspace = labels.get(attributes.WORKSPACE) or inner.get(attributes.WORKSPACE) or ""
        self.lineage = Lineage(process.starts, self.scopes, str(workspace), inferred=process.inferred)
        self.lineage.spaces, self.lineage.has_gaps = process.spaces, process.has_gaps
        self.lineage.holders = Holders(process.databases, str(workspace))

    def serial_weight(self, weights: Mapping[int, float]) -> float:
        """The heaviest series of these events, by id, in which each comes after the one before."""
        if len({self.events[self._timed[event]].strand for event in weights if event in self._timed}) <= 1:
            return sum(weights.values())
        strands: dict[int, float] = {}
        marks: dict[int, float] = {}
        for event in self.spanning(weights):
            weight = strands.get(event.strand, 0)
            if type(event) is Start or type(event) is Join:
                weight = max(weight, marks.get(event.after, 0))
            if weight := weight + weights.get(event.id, 0):
                strands[event.strand] = marks[event.id] = weight
        return max(strands.values(), default=0)

    def spanning(self, ids: Iterable[int]) -> list[AnyEvent]:
        """All events from the first of these to the last."""
        places = [self._timed[event] for event in ids if event in self._timed]
        return self.events[min(places) : max(places) + 1] if places else []

    @cached_property
    def _timed(self) -> dict[int, int]:
        return {event.id: index for index, event in enumerate(self.events) if type(event) in _TIMED}

    @cached_property
    def waits(self) -> dict[int, list[Acquire | Delay]]:
        """By strand, its waits for a lock, a worker or a semaphore, in turn. An event's time is when its wait ended."""
        found: dict[int, list[Acquire | Delay]] = {}
        queued: list[Acquire | Delay] = [*self.lock_waits, *(delay for delay in self.delays if not delay.loop)]
        for event in sorted(queued, key=attrgetter("time")):
            found.setdefault(event.strand, []).append(event)
        return found

    def strands_of(self, scope: Scope) -> list[int]:
        """Its own, and then each task or job that is the only one that the last starts, as through `wait_for`."""
        strands = [scope.strand]
        while len(started := self._started.get((scope.id, strands[-1]), [])) == 1 and started[0] > strands[-1]:
            strands += started
        return strands

    @cached_property
    def _started(self) -> dict[tuple[int, int], list[int]]:
        """The tasks and jobs, by the scope and the strand that started them."""
        found: dict[tuple[int, int], list[int]] = {}
        for start in self.lineage.starts.values():
            if start.kind in (Kind.TASK, Kind.JOB):
                found.setdefault((start.scope, start.parent), []).append(start.id)
        return found

    @cached_property
    def losers(self) -> set[int]:
        """The tasks that were cancelled, though a rival ran to its end.

        A rival is from the same line, or else is a sibling that spent something. A queue's worker has no such sibling.
        """
        notes, starts = self.events.of(Note), self.lineage.starts
        stopped = {note.strand for note in notes if note.what == Moment.STOPPED and note.values.get("obeyed")}
        if not stopped:
            return set()
        ended = [starts[end.strand] for end in self.events.of(End) if end.strand in starts]
        winners = [one for one in ended if one.kind is Kind.TASK and one.id not in stopped]
        lines, spenders = {(one.parent, one.site) for one in winners}, self._spenders()
        parents = {one.parent for one in winners if one.id in spenders}
        rivals = stopped - {note.strand for note in notes if note.what == Moment.CONSUMER}
        twins = {one.id for one in ended if one.id in stopped and (one.parent, one.site) in lines}
        return twins | {one.id for one in ended if one.id in rivals and one.parent in parents}

    def _spenders(self) -> set[int]:
        """With the strands above them."""
        strands = {spend.strand for spend in self.spends} | {call.strand for call in self.scopes.of(ScopeKind.MODEL)}
        return {above for strand in strands for above in self.lineage.family(strand)}
