"""What the record proves of each cancelled branch: that it stopped, that its call did, that nothing came of it."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agentsan.analysis.aftermath import citing
from agentsan.analysis.aftermath.cancels import PROMPT, Cancel, Cancels, later
from agentsan.analysis.aftermath.lateness import Late, Lateness
from agentsan.analysis.aftermath.record import Record, is_users
from agentsan.analysis.events import Access, Start
from agentsan.analysis.scopes import Scope
from agentsan.model import attributes, resources, services
from agentsan.model.events import Kind, Mode, ScopeKind
from agentsan.model.findings import Cancellation
from agentsan.model.moments import Moment

_CALLS = {ScopeKind.MODEL: "a model call", ScopeKind.REQUEST: "a request"}


class Levels:
    def __init__(self, record: Record, cancels: Cancels, lateness: Lateness, late: Sequence[Late], whole: bool) -> None:
        self._record, self._cancels, self._lateness, self._whole = record, cancels, lateness, whole
        self._late: dict[Cancel, Late] = {}
        self._overran = {one.access.strand for one in late}
        self._led_to: dict[Cancel, list[Cancel]] = defaultdict(list)
        for one in late:
            self._late.setdefault(one.cancel.root, one)
            self._late.setdefault(one.cancel, one)
        for cancel in cancels.all:
            self._led_to[cancel.root].append(cancel)
        self._scopes: dict[int, list[Scope]] = defaultdict(list)
        for scope in record.scopes:
            self._scopes[scope.strand].append(scope)

    def by_run(self) -> Iterator[tuple[int, Cancellation]]:
        listed = (cancel for cancel in self._cancels.all if self._is_a_branch(cancel))
        counted = Counter((citing.run_of(self._record, cancel), self._levels(cancel)) for cancel in listed)
        return ((run, replace(levels, count=count)) for (run, levels), count in counted.items())

    def _is_a_branch(self, cancel: Cancel) -> bool:
        """Libraries cancel their own helpers all the time."""
        start = self._record.starts.get(cancel.strand)
        if cancel.within is not None:
            named = start is not None and bool(start.name)
            return cancel.kind is Kind.TASK and cancel.told and not cancel.is_partial and named
        if not cancel.told and cancel not in self._late and self._was_awaited(cancel.strand):
            return False  # A poll.
        if cancel in self._late or cancel.kind is Kind.PROCESS:
            return True
        if cancel.is_partial:
            return cancel.since is not None and citing.is_users_line(cancel.note.site)
        return (start is not None and is_users(start)) or any(one.unit() is one for one in self._open(cancel))

    def _was_awaited(self, strand: int) -> bool:
        return (end := self._record.ends.get(strand)) is not None and self._lateness.waiting.by_program(strand, end.id)

    def _levels(self, cancel: Cancel) -> Cancellation:
        family = self._family(cancel)
        running = self._why_running(cancel)
        calling = running or self._why_calling(cancel, family)
        reason = calling or self._why_effective(cancel, family)
        line = citing.cancelling(self._record, cancel)
        return Cancellation(
            branch=citing.name_of(self._record, cancel),
            file=line.file,
            line=line.line,
            requested=cancel.told,
            task_stopped=not running,
            call_stopped=not calling,
            no_effect=not reason,
            reason=reason,
        )

    def _family(self, cancel: Cancel) -> list[Start]:
        started = {start.id: start for start in self._cancels.family(cancel)}
        for other in self._led_to[cancel]:
            if other is not cancel and (start := self._record.starts.get(other.strand)) is not None:
                started[start.id] = start
        return list(started.values())

    def _why_running(self, cancel: Cancel) -> str:
        if not cancel.told:
            return "only the wait for it ended; it was never told to stop"
        if cancel.kind is not Kind.TASK:
            return "" if self._stopped(cancel.strand, cancel) else f"its {citing.NOUNS[cancel.kind]} went on running"
        if cancel.over is None:
            return "it had not ended when the record did"
        swallowed = Moment.CARRIED_ON in cancel.stages and not cancel.obeyed and not cancel.is_partial
        late = self._late.get(cancel)
        return "it caught the cancellation and carried on" if swallowed or (late and late.actor is None) else ""

    def _stopped(self, strand: int, cancel: Cancel) -> bool:
        """To run to its end, as if nothing had happened, is not to stop."""
        own, end = self._cancels.of.get(strand, []), self._record.ends.get(strand)
        if any(one.note.values.get("began") is False for one in own):
            return True
        if (end is not None and not later(end, cancel.note)) or self._had_answered(strand, cancel):
            return True
        if end is None or strand in self._overran:
            return False
        signals = (one for one in self._cancels.above(strand) if one.note.what == Moment.KILL)
        told = next((one.note for one in (*own, *signals) if one.told and one.kind is not Kind.JOB), None)
        heard = told or self._lateness.told_to_stop(strand, cancel)
        return heard is not None and end.time - heard.time <= PROMPT

    def _had_answered(self, strand: int, cancel: Cancel) -> bool:
        """A job's end is logged after its result is handed over, and sometimes long after."""
        record = self._record
        if record.kind(strand) is not Kind.JOB or strand in self._cancels.of:
            return False
        joins = record.joins.get(record.starts[strand].parent, [])
        first, last = (bisect_left(joins, bound, key=lambda one: one.id) for bound in (strand, cancel.note.id))
        return any(sender == strand for join in joins[first:last] for sender, _ in record.senders(join))

    def _why_calling(self, cancel: Cancel, family: list[Start]) -> str:
        for start in family:
            if start.id < cancel.note.id and not self._stopped(start.id, cancel):
                if start.kind is not Kind.THREAD or is_users(start):  # A pool's idle worker is nobody's call.
                    return f"its {citing.NOUNS[start.kind]} {start.name}".rstrip() + " went on running"
        for scope in self._open(cancel, family):
            if call := "an MCP call" if services.MCP_SESSION in scope.values else _CALLS.get(scope.kind):
                return f"{call} was under way, and its server may have finished it"
        return ""

    def _open(self, cancel: Cancel, family: Sequence[Start] = ()) -> Iterator[Scope]:
        """The calls of the cancelled work that were in progress."""
        for strand in (cancel.strand, *(start.id for start in family)):
            scopes = self._scopes.get(strand, [])
            first = bisect_left(scopes, cancel.since or 0, key=lambda one: one.id)
            for scope in scopes[first : bisect_left(scopes, cancel.note.id, key=lambda one: one.id)]:
                if scope.id and (scope.exit is None or later(scope.exit, cancel.note)):
                    yield scope

    def _why_effective(self, cancel: Cancel, family: list[Start]) -> str:
        workspace, late = self._record.lineage.workspace, self._late.get(cancel)
        if late is not None:
            return f"it changed {resources.shown(late.access.resource, workspace)} afterwards"
        own = self._record.changes.get(cancel.strand, [])
        if cancel.is_partial:
            bounds = cancel.since or cancel.note.id, cancel.stages[Moment.RESUMED].id
            own = own[slice(*(bisect_left(own, bound + 1, key=lambda one: one.id) for bound in bounds))]
        theirs = (one for start in family for one in self._record.changes.get(start.id, ()))
        changes = sorted([*own, *theirs], key=lambda one: one.id)
        if (left := _left_behind(changes)) is not None:
            name = resources.shown(left.resource, workspace)
            return f"it may have had its effect on {name}" if left.mode is Mode.EFFECT else f"it left {name} changed"
        if any(attributes.CLAIMS[Mode.EFFECT] in scope.values for scope in self._open(cancel, family)):
            return "a call with an effect was under way"
        return "" if self._whole else "the record is not whole"


def _left_behind(changes: Sequence[Access]) -> Access | None:
    """A change that the branch did not take back by deleting what it had written."""
    left: dict[str, Access] = {}
    for access in changes:
        made = (
            [name for name in left if f"{name}/".startswith(access.resource + "/")]
            if access.mode is Mode.DELETE
            else []
        )
        for name in made:
            del left[name]
        if not made:
            left.setdefault(access.resource, access)
    return min(left.values(), key=lambda one: one.mode is not Mode.EFFECT, default=None)
