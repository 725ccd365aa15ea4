"""Openings of files that were logged as writes, and turn out to have written nothing."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from agentsan.analysis.arenas import by_id
from agentsan.analysis.events import Access, FileLock, Note
from agentsan.analysis.traces.batches import Process
from agentsan.model.events import Mode, Trait
from agentsan.model.moments import Moment
from agentsan.model.resources import FILE, parent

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
    if not (closings := {note.subject: note for note in notes if note.what == Moment.UNTOUCHED}):
        return {}
    uses = _Uses(process)
    openings = (one for one in _accesses(process) if one.id in closings and one.traits & Trait.OPENING)
    found = [one for one in openings if one.mode is not Mode.READ and not uses.need(one, closings[one.id])]
    _excuse_reads(process, [one for one in found if closings[one.id].values.get("creating")])
    return {one.id: [_excused(one, Mode.APPEND)] if one.traits & Trait.CREATES else [] for one in found}


class _Uses:
    """What else the process does with its files."""

    def __init__(self, process: Process) -> None:
        reads = [one for one in _accesses(process) if one.mode is Mode.READ]
        self._last_reads = {(one.strand, one.resource): one.id for one in reads}
        self._listed = {one.resource for one in reads if one.traits & Trait.LISTING}
        self._locks: dict[tuple[int, str], list[FileLock]] = defaultdict(list)  # By a strand that may be the opener.
        for lock in (lock for stretch in process.stretches for lock in stretch.of(FileLock)):
            start = process.starts.get(lock.strand)
            for strand in (lock.strand, start.parent if start else 0):
                self._locks[strand, lock.lock].append(lock)

    def need(self, opening: Access, closing: Note) -> bool:
        """Whether the opening has to stay as it was logged, though it wrote nothing."""
        key = opening.strand, opening.resource
        locks = self._locks.get(key, [])
        taken = locks[bisect_left(locks, opening.id, key=by_id) : bisect_left(locks, closing.id, key=by_id)]
        if opening.mode is Mode.APPEND:
            # It is all that a lock on the file can cover, and all that shows a use of the descriptor that is not seen.
            return bool(taken) or self._last_reads.get(key, 0) < opening.id
        if opening.traits & Trait.CREATES and parent(opening.resource) in self._listed:
            return True  # Only a write changes what a listing shows.
        # Under a lock it is a harmless update. Its read alone, which may never have happened, could look stale.
        return bool(opening.grips) or (bool(taken) and not taken[-1].shared)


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
