"""A statement on aiosqlite's thread outlives the task that asked for it, but not the closing of its connection."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from agentsan.analysis.events import UNSTAMPED, Note, Start
from agentsan.analysis.lineage import asker

#: The analyser's own notes: a connection is closed; and this job is over by that note, which is the subject.
_CLOSED, _OVER_BY = "connection-closed", "over-by"


def kept(statements: Sequence[Note], starts: Mapping[int, Start]) -> dict[int, Note]:
    """By id, the notes that are to take the place of these statements."""
    closes = {_connection(one): one for one in statements if one.values.get("text") == "close"}
    found = {}
    for note in statements:
        if note.subject and asker(starts, note.strand) != note.strand:
            if (close := closes.get(_connection(note))) is not None and not close.values.get("failed"):
                found[close.id] = replace(close, what=_CLOSED, values={})
                found[note.id] = replace(note, what=_OVER_BY, subject=close.id, values={}, segment=UNSTAMPED)
    return found


def by_job(notes: Sequence[Note]) -> dict[int, Note]:
    """The closing of each job's connection, from the notes that were kept."""
    closes = {note.id: note for note in notes if note.what == _CLOSED}
    return {note.strand: closes[note.subject] for note in notes if note.what == _OVER_BY and note.subject in closes}


def _connection(note: Note) -> str:
    return str(note.values.get("connection"))
