"""Replays a recording's SQL statements in order, and gives the accesses that each really made."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from agentsan.analysis.events import Access, BlindSpot, Note, Start
from agentsan.analysis.lineage import asker
from agentsan.analysis.services import claims, parsing, row_accesses
from agentsan.analysis.services.database_locks import DatabaseLocks
from agentsan.analysis.services.key_ranges import KeyRanges
from agentsan.analysis.services.looks import Looks
from agentsan.analysis.services.row_names import RowNames
from agentsan.analysis.services.statements import Execution, Result, Statement
from agentsan.analysis.services.steps import Step
from agentsan.analysis.services.tables import Tables
from agentsan.analysis.services.transactions import Session
from agentsan.analysis.traces.batches import Process
from agentsan.model.events import Kind, Mode
from agentsan.model.services import RESULT, STATEMENT, Role

_ASYNC_ORM = "/sqlalchemy/ext/asyncio/"
_IN_DOUBT = "whether queries meet in the same rows of {}: their spans lack the parameters, or do not share a key"


class Replay:
    def __init__(self, process: Process, notes: Sequence[Note], workspace: str) -> None:
        self._process, self._names = process, RowNames() if process.inferred else None
        self._actors = _owners(notes) if process.inferred else _actors(notes, process.starts)
        self._executed = dict(self._parsed([note for note in notes if note.what == STATEMENT]))
        self._add_results(notes)
        self._tables = Tables(self._executed.values(), workspace)
        self._locks = DatabaseLocks(self._tables, process.starts)
        self._looks, ranges = Looks(process.starts), KeyRanges(self._executed.values(), self._tables)
        self._rows = row_accesses.RowAccesses(ranges, self._looks, self._names)
        self._sessions: dict[str, Session] = defaultdict(Session)
        self._pending: dict[int, Access] = {}
        self._made: list[Access] = []
        self._users: dict[str, dict[int, Note]] = defaultdict(dict)

    def accesses(self) -> dict[int, list[Access]]:
        """By the id of the access that was logged beforehand."""
        for event in (event for stretch in self._process.stretches for event in stretch):
            if type(event) is Access:
                event.grips += self._locks.grips(event.strand)
                if event.pattern == Role.PENDING:
                    self._pending[event.id] = event
            elif type(event) is Note and event.id in self._executed:
                self._execute(event, *self._executed[event.id])
        found = self._lasting()
        if self._names is None:
            self._doubt(self._rows.unplaced, "which rows of {} a statement changes: it names no key")
        else:
            self._doubt(self._names.in_doubt(), _IN_DOUBT)
            self._names.shorten(self._made)
        return found

    def _doubt(self, tables: Iterable[str], text: str) -> None:
        for table in sorted(tables):
            if len(users := self._users[table]) > 1:
                self._blind_spot(users.popitem()[1], text.format(table))

    def _parsed(self, notes: Sequence[Note]) -> Iterator[tuple[int, tuple[Execution, Statement | None]]]:
        for note in notes:
            try:
                execution = msgspec.convert(note.values, Execution)
            except msgspec.ValidationError:
                self._blind_spot(note, "a SQL statement whose record is damaged", lossy=True)
                continue
            wanted = note.subject or execution.text[:6].lower() == "create"
            yield note.id, (execution, parsing.parse(execution.text, execution.dialect) if wanted else Statement())

    def _add_results(self, notes: Sequence[Note]) -> None:
        executions = {note.subject: self._executed[note.id][0] for note in notes if note.id in self._executed}
        for note in (note for note in notes if note.what == RESULT and note.subject in executions):
            try:
                result, execution = msgspec.convert(note.values, Result), executions[note.subject]
            except msgspec.ValidationError:
                self._blind_spot(note, "a SQL statement whose record is damaged", lossy=True)
                continue
            execution.counted = execution.counted or result.counted
            if execution.fetched is not None:
                execution.fetched += result.fetched
                execution.full |= result.full

    def _execute(self, note: Note, execution: Execution, statement: Statement | None) -> None:
        session, actor = self._sessions[execution.connection], self._actors.get(note.strand, note.strand)
        session.before(execution, note.id, actor)
        transaction, database = session.transaction, self._tables.database(execution)
        if execution.dialect == "sqlite":
            self._process.databases[database] = execution.database if execution.database.startswith("/") else ""
        own = transaction if transaction is not None and transaction.owner == actor else None
        if (statement is None or statement.partial) and note.subject and not execution.failed:
            self._blind_spot(
                note, f"a {execution.text.partition(' ')[0].upper()} on {database} that could not be parsed"
            )
        if execution.refusal != "expected" and asker(self._process.starts, note.strand) != actor:
            execution.refusal = ""  # The error would go to the strand that waits for this one.
        if statement is not None and (logged := self._pending.get(note.subject)) is not None:
            for use in statement.uses:
                table = self._tables.of(execution, use.table)
                self._users[table.resource][actor] = note
                made = self._rows.of(Step(logged, use, table, execution, own, database), actor)
                self._made += made
                if transaction is not None:
                    transaction.accesses += made
        if statement is not None and not execution.failed:
            self._locks.take_or_release(session, execution, statement, note.id, actor)
            if statement.definition is not None:
                self._tables.of(execution, statement.definition.table).is_to_come = False
        session.after(execution)
        self._locks.update(session)

    def _lasting(self) -> dict[int, list[Access]]:
        sessions = self._sessions.values()
        for transaction in (one for session in sessions for one in session.ended):
            row_accesses.expose_skew(transaction)
        undone = {access for session in sessions for access in session.undone if access.mode is not Mode.READ}
        found: dict[int, list[Access]] = {event: [] for event in self._pending}
        excused = set(self._judge_claims())
        lasting = [access for access in self._made if access not in undone and access not in excused]
        self._looks.excuse_ready(lasting)
        self._rows.early.mark(lasting)
        for access in lasting:
            found[access.id].append(access)
        return found

    def _judge_claims(self) -> Iterator[Access]:
        """Marks those that the trace leaves in doubt, and gives the accesses that are to be left out."""
        changed = {access.resource: access.id for access in self._made if access.mode in (Mode.WRITE, Mode.DELETE)}
        for search, picks in self._rows.picks.by_search.items():
            can_meet, claiming = claims.can_meet(picks), [pick for pick in picks if pick.claims]
            if not picks[0].tested and not (can_meet and all(map(self._rows.picks.is_poll, claiming))):
                yield from claims.of_next_row(picks)  # With no WHERE, the read of the table shows the conflict.
            if picks[0].table_read is not None and not can_meet:
                continue  # What conflicts with that read is no rival's claim.
            if (verdict := claims.verdict(picks, changed)) is claims.Verdict.UNSURE:
                claims.mark_unsure(picks)
            elif verdict is claims.Verdict.DIVIDED:
                yield from claims.accesses(picks)
                if can_meet:
                    rows = f"different rows of {search.rpartition('/')[0]}"
                    self._blind_spot(picks[0].read, f"whether branches take {rows} by rule or by luck")

    def _blind_spot(self, note: Note | Access, text: str, *, lossy: bool = False) -> None:
        self._process.blind_spots.append(BlindSpot(note.id, 0, note.time, text, lossy))


def _owners(notes: Sequence[Note]) -> dict[int, int]:
    """In another producer's trace each statement is a strand, and a connection's name begins with its owner."""
    return {note.strand: int(note.values["connection"].partition(" ")[0]) for note in notes}


def _actors(notes: Sequence[Note], starts: Mapping[int, Start]) -> dict[int, int]:
    """A job or a task that makes a single call is only its parent's way of making that call.

    So is the task in which SQLAlchemy ends a block, though it may flush many changes.
    """
    calls = Counter(note.strand for note in notes if "open" in note.values)
    own, actors = set(calls), dict[int, int]()
    for strand in sorted(starts, reverse=True):
        start = starts[strand]
        stands_in = calls[strand] == 1 or (calls[strand] and _ASYNC_ORM in start.site.library_file)
        if stands_in and start.parent and start.kind in (Kind.JOB, Kind.TASK):
            actors[strand] = start.parent
            calls[start.parent] += calls[strand]
    for strand in sorted(actors):
        actors[strand] = actors.get(actors[strand], actors[strand])
    return {strand: actors[strand] for strand in own & actors.keys()}
