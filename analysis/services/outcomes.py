"""Replaces each access that was logged beforehand with what came of it."""

from collections.abc import Iterable
from itertools import chain

from agentsan.analysis.events import UNSTAMPED, Access, AnyEvent, Enter, Note
from agentsan.analysis.services import closings, openings
from agentsan.analysis.stretches import Stretch
from agentsan.analysis.traces.batches import Process
from agentsan.model import attributes, services
from agentsan.model.moments import Moment

_ABOUT_SQL = (services.STATEMENT, services.RESULT)


def settle(process: Process) -> None:
    """Changes the process's events in place. A second call finds nothing to do."""
    notes = [event for stretch in process.stretches for event in stretch.of(Note)]
    replacements: dict[int, list[Access]] = {note.subject: [] for note in notes if note.what == services.VOID}
    replacements.pop(0, None)
    replacements |= openings.untouched(process, notes)
    if statements := [note for note in notes if note.what in _ABOUT_SQL]:
        from agentsan.analysis.services.replay import Replay  # Most runs have no SQL, and its parser is slow to load.

        runs = (event.values for stretch in process.stretches for event in stretch.of(Enter))
        workspaces = (one[attributes.WORKSPACE] for one in chain([process.labels], runs) if attributes.WORKSPACE in one)
        replacements |= Replay(process, statements, str(next(workspaces, ""))).accesses()
        replacements |= openings.of_databases(process, statements)
    if replacements or statements:
        cancels = any(note.what == Moment.CANCEL for note in notes)
        kept = closings.kept(statements, process.starts) if cancels else {}
        process.stretches[:] = [Stretch(_replaced(stretch, replacements, kept)) for stretch in process.stretches]


def _replaced(
    events: list[AnyEvent], replacements: dict[int, list[Access]], kept: dict[int, Note]
) -> Iterable[AnyEvent]:
    for event in events:
        if type(event) is Access and event.id in replacements:
            yield from replacements[event.id] or (_blank(event),)
        elif type(event) is Note and event.what in (services.VOID, Moment.UNTOUCHED, *_ABOUT_SQL):
            yield kept.get(event.id) or _blank(event)
        else:
            yield event


def _blank(event: Access | Note) -> Note:
    """No rule reads it, and order still passes through its id."""
    return Note(event.id, event.strand, event.time, event.site, services.VOID, 0, event.scope, {}, UNSTAMPED)
