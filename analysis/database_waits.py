"""Waits for SQLite's write lock. The driver hides them, but only one connection can have that lock at a time."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf
from operator import attrgetter
from typing import NamedTuple

from agentsan.analysis.events import Access, Note
from agentsan.analysis.timeline import Timeline
from agentsan.model.services import LOCKING

#: A table with a schema's name before it may be in another file.
_CHANGES = re.compile(r"((insert|replace)( or \w+)? into|update( or \w+)?+|delete from) (?!\S+ ?\.)", re.IGNORECASE)
_TEMPORARY = re.compile(r"create temp", re.IGNORECASE)
#: Microseconds. SQLite sleeps for up to a tenth of a second between two tries.
_RETRY = 110_000
#: Two threads may log the ends of their statements in the wrong order, by this much.
_SKEW = 20_000


class Wait(NamedTuple):
    statement: Access | Note
    start: int
    end: int


class _Hold(NamedTuple):
    start: int
    end: float
    connection: str


def waits_by_strand(timeline: Timeline) -> dict[int, list[Wait]]:
    databases: dict[str, list[Note]] = defaultdict(list)
    for note in timeline.statements:
        if note.values.get("dialect") == "sqlite" and not timeline.process.inferred:
            databases[str(note.values.get("database"))].append(note)
    starts = {one.id: one for one in timeline.events if isinstance(one, Access | Note)} if databases else {}
    found: dict[int, list[Wait]] = defaultdict(list)
    for notes in databases.values():
        # The temporary tables of a connection are in a file of its own.
        apart = {_connection(note) for note in notes if _TEMPORARY.match(_text(note))}
        shared = sorted((note for note in notes if _connection(note) not in apart), key=attrgetter("time"))
        holds = sorted(_holds(shared))
        for note in shared:
            if (asked := _asking(note, starts)) is not None and (end := _kept_out_until(note, holds)) > asked.start:
                found[note.strand].append(asked if note.time - end <= _RETRY else asked._replace(end=end))
    return {strand: sorted(waits, key=attrgetter("end")) for strand, waits in found.items()}


def _asking(note: Note, starts: dict[int, Access | Note]) -> Wait | None:
    """All the time that a statement took, if it needs the lock."""
    if isinstance(took := note.values.get("took"), int):
        return Wait(note, note.time - took, note.time)
    begun = starts.get(note.subject) if _CHANGES.match(_text(note)) else None
    return None if begun is None else Wait(begun, begun.time, note.time)


def _holds(notes: Iterable[Note]) -> Iterator[_Hold]:
    """From the end of a transaction's first change to its own end, the lock is surely that connection's."""
    since: dict[str, int] = {}
    for note in notes:
        connection, text = _connection(note), _text(note)
        if "open" in note.values and not note.values.get("failed") and (_CHANGES.match(text) or LOCKING.match(text)):
            since.setdefault(connection, note.time)
        if note.values.get("open") is False and connection in since:
            yield _Hold(since.pop(connection), note.time, connection)
    yield from (_Hold(start, inf, connection) for connection, start in since.items())


def _kept_out_until(note: Note, holds: list[_Hold]) -> int:
    """When another connection last had the lock before this statement ended, or 0."""
    earlier = bisect_left(holds, note.time - _SKEW, key=attrgetter("start"))
    if not earlier or (hold := holds[earlier - 1]).connection == _connection(note):
        return 0
    # A statement that succeeds has had the lock, so a hold that outlasts it by much was let go unseen.
    return int(min(hold.end, note.time)) if hold.end <= note.time + _SKEW or note.values.get("failed") else 0


def _connection(note: Note) -> str:
    return str(note.values.get("connection"))


def _text(note: Note) -> str:
    return str(note.values.get("text"))
