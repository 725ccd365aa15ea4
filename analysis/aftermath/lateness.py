"""Tells what a cancelled branch should not have done from its clean-up."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from agentsan.analysis.aftermath.cancels import BRIEF, PROMPT, Cancel, Cancels, later
from agentsan.analysis.aftermath.effects import Effects
from agentsan.analysis.aftermath.record import Record, is_users
from agentsan.analysis.aftermath.waiting import Waiting
from agentsan.analysis.events import Access, Event, Note, Start
from agentsan.analysis.services import mcp_calls
from agentsan.model.events import Kind, Mode, Trait
from agentsan.model.moments import Moment

_LOOKED_AT = 200


@dataclass(frozen=True, slots=True)
class Late:
    access: Access
    cancel: Cancel
    actor: Kind | None  # What went on running; None for a task that was told and carried on.
    served: bool = False  # It is an MCP server's, for a call that was given up.


class Lateness:
    def __init__(self, record: Record, cancels: Cancels, waiting: Waiting, effects: Effects) -> None:
        self._record, self._cancels, self.waiting, self._effects = record, cancels, waiting, effects
        self._listens: dict[tuple[int, int], bool] = {}
        self._heard: dict[tuple[int, Cancel], Event | None] = {}

    def all(self) -> Iterator[Late]:
        if not self._cancels.all:
            return
        first = min(cancel.note.time for cancel in self._cancels.all)
        for accesses in self._record.touches.values():
            for access in accesses:
                if access.mode is not Mode.READ and (access.time >= first or access.mode is Mode.EFFECT):
                    if (late := self._judge(access)) is not None and not self._is_harmless(late):
                        yield late

    def by_servers(self) -> Iterator[Late]:
        """A server hears of a cancellation a moment later, and a handler that it then stops is judged like any task."""
        record = self._record
        for call in mcp_calls.calls_in(record.events) if self._cancels.all else ():
            if call.served is None or call.exit is None or not call.failed:
                continue
            cancel, handler = self._cancels.latest(call.enter.strand, call.exit), call.served.strand
            if cancel is None or cancel.note.id < call.enter.id or handler in self._cancels.of:
                continue
            for access in self._changes_under(handler):
                if access.time - call.exit.time > BRIEF and self._judge(access) is None:
                    if not self._is_harmless(late := Late(access, cancel, Kind.PROCESS, served=True)):
                        yield late

    def _changes_under(self, strand: int) -> Iterator[Access]:
        """Its own, and those of its jobs and child processes."""
        waiting = [strand]
        while waiting:
            yield from self._record.changes.get(one := waiting.pop(), ())
            children = self._record.children.get(one, ())
            waiting += [child.id for child in children if child.kind in (Kind.JOB, Kind.PROCESS) and child.id > one]

    def _judge(self, access: Access) -> Late | None:
        """The nearest cancellation above the access decides."""
        record, path, moment = self._record, list[Start](), self._moment(access)
        cancel = self._cancels.latest(access.strand, moment)
        if cancel is not None and cancel.is_partial and later(access, cancel.stages[Moment.RESUMED]):
            cancel = None
        if cancel is None and next(self._cancels.above(access.strand), None) is None:
            return None
        for strand in record.lineage.upwards(access.strand):
            if cancel is not None and later(moment, cancel.note):
                return self._under(cancel, access, path)
            own = self._cancels.of.get(strand, [])
            if (start := record.starts.get(strand)) is None or start.kind is Kind.CALLBACK or record.serves(start):
                return None
            if own and later(own[0].note, moment) and own[0].note.time - moment.time < BRIEF:
                return None  # The cancellation was on its way to this strand.
            path.append(start)
            cancel = self._cancels.over_child(start)
        return None

    def _moment(self, access: Access) -> Event:
        """Nothing interrupts a thread's request, so it takes effect as late as when its reply comes."""
        effect = self._effects.by_event.get(access.id)
        if effect is None or self._record.kind(access.strand) is Kind.TASK or self._effects.is_repeatable(effect):
            return access
        return effect.call.exit if effect.call.exit is not None and effect.is_request else access

    def _under(self, cancel: Cancel, access: Access, path: list[Start]) -> Late | None:
        waited = self.waiting.by_program(access.strand, access.id)
        actor: Kind | None = cancel.kind
        if cancel.note.what == Moment.KILL:
            late = not self._is_dying(cancel, access, waited)
        elif cancel.kind is Kind.JOB:
            late = not self._is_winding_down(cancel, access, waited)
        elif not cancel.told:
            late = not waited or self._despite_owner(cancel, access)
        elif not path or path[-1].id > cancel.note.id:
            late, actor = self._carries_on(cancel, path[-1] if path else access, access), None
        else:
            late = self._is_left_running(cancel, access, path, waited)
            actor = next((start.kind for start in path if start.kind is not Kind.TASK), Kind.TASK)
        return Late(access, cancel, actor) if late else None

    def _despite_owner(self, cancel: Cancel, access: Access) -> bool:
        """A child whose task was cancelled is not excused by somebody else's collecting it afterwards."""
        if cancel.within is None or cancel.kind is not Kind.PROCESS:
            return False
        child = self._record.starts[cancel.strand]
        return cancel.within.covers(child) and not self._is_drained(cancel.within, child, access)

    def _is_dying(self, cancel: Cancel, access: Access, waited: bool) -> bool:
        """A server that is told to stop, and waited for, may take its time to save its state."""
        gave_up = any(note.subject == cancel.strand for note in self._record.notes[Moment.GAVE_UP])
        saves = cancel.within is None and not gave_up and access.mode in (Mode.WRITE, Mode.APPEND)
        if waited and (saves or self._is_own(cancel, access)):
            return True
        end = self._record.ends.get(access.strand)
        stops = waited or (end is not None and end.time - cancel.note.time <= PROMPT)
        return stops and access.time - cancel.note.time <= BRIEF

    def _carries_on(self, cancel: Cancel, act: Access | Start, access: Access) -> bool:
        """`act` is the task's own access, or its starting of the strand that made the access."""
        if (delivered := cancel.stages.get(Moment.DELIVERED)) is None or act.id < delivered.id:
            return False
        canceller = self._record.starts.get(cancel.note.strand)
        own_timer = canceller is not None and canceller.kind is Kind.CALLBACK and canceller.parent == cancel.strand
        if own_timer and not cancel.is_partial:  # A timeout from before there was `uncancel`.
            return False
        lingers = cancel.stages.get(Moment.LINGERS)
        taken = act.time - delivered.time if lingers is not None and act.id > lingers.id else 0
        if cancel.obeyed:
            return taken > PROMPT
        plain = act is access and access.mode is not Mode.EFFECT
        stage = cancel.stages.get(Moment.CARRIED_ON if plain else Moment.SWALLOWED)
        if stage is not None and act.id > stage.id:
            return True
        return taken > (PROMPT if cancel.is_partial else BRIEF)

    def _is_left_running(self, cancel: Cancel, access: Access, path: list[Start], waited: bool) -> bool:
        top = path[-1]
        if any(start.kind in (Kind.TASK, Kind.THREAD) and self._works_for_others(start, cancel) for start in path):
            return False
        if top.kind in (Kind.TASK, Kind.JOB):
            return not waited and (is_users(top) or bool(access.site.file))
        if top.kind is Kind.THREAD and not is_users(top):
            return False
        return not self._is_drained(cancel, top, access) and not self._is_winding_down(cancel, access, waited)

    def _works_for_others(self, start: Start, cancel: Cancel) -> bool:
        """A standing worker belongs to nobody, though some branch happened to start it."""
        record, key = self._record, (start.id, cancel.strand)
        if key not in self._listens:
            joins = record.joins.get(start.id, [])[-_LOOKED_AT:]
            senders = {strand for join in joins if join.id > cancel.note.id for strand, _ in record.senders(join)}
            self._listens[key] = start.id in self._effects.consumers and any(
                not record.lineage.descends(strand, cancel.strand) for strand in senders
            )
        return self._listens[key]

    def _is_drained(self, cancel: Cancel, child: Start, access: Access) -> bool:
        """Whether the task waited for its child before it stopped."""
        over = cancel.over.id if cancel.over else float("inf")
        joins = (join for join in self._record.joins.get(cancel.strand, []) if cancel.note.id < join.id < over)
        heard = (one for join in islice(joins, _LOOKED_AT) for one in self._record.senders(join))
        return any(strand == child.id and event >= access.id for strand, event in heard)

    def _is_winding_down(self, cancel: Cancel, access: Access, waited: bool) -> bool:
        """A thread cannot be interrupted, but it can be told to stop, as by an event or a flag."""
        if (heard := self.told_to_stop(access.strand, cancel)) is None:
            return False
        if access.id < heard.id:
            return access.time - cancel.note.time <= BRIEF and self._is_own(cancel, access)
        if isinstance(heard, Note):  # A flag may mean anything, so it excuses less than a message does.
            plausible = waited and access.mode is not Mode.EFFECT
        else:
            plausible = waited or bool(access.traits & Trait.DECLARED)
        return (plausible or self._is_own(cancel, access)) and access.time - heard.time <= PROMPT

    def told_to_stop(self, strand: int, cancel: Cancel) -> Event | None:
        if (key := (strand, cancel)) not in self._heard:
            record = self._record
            owners = {*islice(record.lineage.upwards(strand), 1, None), cancel.root.note.strand}
            joins = (join for join in record.joins.get(strand, []) if join.id > cancel.root.note.id)
            told = (join for join in islice(joins, _LOOKED_AT) if any(one in owners for one, _ in record.senders(join)))
            flags = (note for note in record.flags_seen.get(strand, []) if note.id > cancel.root.note.id)
            shown = (note for note in islice(flags, _LOOKED_AT) if note.subject in owners)
            heard: list[Event] = [*islice(told, 1), *islice(shown, 1)]
            self._heard[key] = min(heard, key=lambda one: one.id, default=None)
        return self._heard[key]

    def _is_harmless(self, late: Late) -> bool:
        access = late.access
        if access.mode is Mode.EFFECT:
            return access.id not in self._effects.by_event
        if access.mode is Mode.DELETE and self._is_own(late.cancel, access):
            return True
        return self._record.is_private(access)

    def _is_own(self, cancel: Cancel, access: Access) -> bool:
        """Whether the cancelled work had changed this resource before, or something in it."""
        touches = self._record.touches
        names = [access.resource]
        if access.traits & Trait.WIDE:
            names += [name for name in touches if name.startswith(access.resource + "/")][:_LOOKED_AT]
        earlier = (one for name in names for one in (*touches[name][:_LOOKED_AT], *touches[name][-_LOOKED_AT:]))
        changes = (one for one in earlier if one.mode is not Mode.READ and one.id < access.id)
        # A job may be older than the timeout that cancels it.
        return any(self._is_under(cancel.root, one) or self._is_under(cancel, one) for one in changes)

    def _is_under(self, cancel: Cancel, access: Access) -> bool:
        since = (cancel.since or cancel.note.id) if cancel.is_partial else 0
        return since < access.id and self._record.lineage.descends(access.strand, cancel.strand)
