"""Openings of files that were logged as writes, and turn out to have written nothing."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from agentsan.analysis.events import Access, FileLock, Note
from agentsan.analysis.traces.batches import Process
from agentsan.model.events import Mode, Trait
from agentsan.model.moments import Moment
from agentsan.model.resources import FILE

#: A pseudo-lock. It does not matter who creates a file to those who would have created it themselves.
_CREATING = "creating"


def _accesses(process: Process) -> Iterator[Access]:
    return (event for stretch in process.stretches for event in stretch.of(Access))


def of_databases(process: Process, statements: Sequence[Note]) -> dict[int, list[Access]]:
    """A database's file is opened for writing only to create or to check it: SQLite does the writing."""
    files = {f"{FILE}{note.values.get('database')}" for note in statements}
    return {
        event.id: []
        for event in _accesses(process)
        if event.traits & (Trait.OPENING | Trait.TRUNCATES) == Trait.OPENING
        if event.mode is not Mode.READ and event.resource in files
    }


def untouched(process: Process, notes: Sequence[Note]) -> dict[int, list[Access]]:
    """What is left of each opening that the recorder has taken back: its creating of the file, if it did that."""
    if not (subjects := {note.subject for note in notes if note.what == Moment.UNTOUCHED}):
        return {}
    # The lock on a file covers its latest opening, so one that is logged only as an append has to stay.
    locked = {lock.lock for stretch in process.stretches for lock in stretch.of(FileLock)}
    found = [one for one in _accesses(process) if one.id in subjects and one.traits & Trait.OPENING]
    found = [one for one in found if one.mode is Mode.WRITE or (one.mode is Mode.APPEND and one.resource not in locked)]
    _excuse_reads(process, found)
    return {one.id: [_excused(one, Mode.APPEND)] if one.traits & Trait.CREATES else [] for one in found}


def _excuse_reads(process: Process, openings: Sequence[Access]) -> None:
    """Those of a strand that has made sure of the file, by such an opening, and the read that is part of it."""
    created = {one.resource for one in openings if one.traits & Trait.CREATES}
    first = {(one.strand, one.resource): one for one in reversed(openings) if one.resource in created}
    for read in _accesses(process) if first else ():
        if read.mode is Mode.READ and (opening := first.get((read.strand, read.resource))) is not None:
            if read.id > opening.id or read.site == opening.site:
                read.grips = _excused(read, Mode.READ).grips


def _excused(access: Access, mode: Mode) -> Access:
    return replace(access, mode=mode, grips=(*access.grips, (_CREATING, access.id, 0)))
