"""Watches one command for a run that is analysed as it goes. At its end, its accesses become the caller's."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from agentsan.instrument.children import commands, launching
from agentsan.instrument.children.links import family
from agentsan.instrument.log import log, own_work
from agentsan.instrument.resources import unseen
from agentsan.instrument.scopes import current_scope
from agentsan.instrument.strace import guesses, records
from agentsan.instrument.strace.flows import Journal
from agentsan.instrument.strands import current
from agentsan.instrument.wrapping import safely
from agentsan.model.events import TRACED, Tag


@contextmanager
def watched(words: Sequence[str], tracing: Mapping[str, Any] | None) -> Iterator[Sequence[str]]:
    """Gives the words to execute. Under `agentsan run` the recorder sees to every child, and these are unchanged."""
    with own_work():
        folder, token = os.getcwd(), str(log.next_id())
        command = commands.describe(commands.candidates(words[0], os.environ), list(words), folder, os.environ)
        traceable = command and tracing and launching.can_trace(tracing, command)
    if tracing is None or command is None or family.session:
        yield words
        return
    before = unseen.accounted_for.set(True)
    try:
        yield launching.traced(tracing, command, token).words if traceable else words
    finally:
        unseen.accounted_for.reset(before)
        with own_work():
            journal = safely(_journal, command, token, tracing, bool(traceable))
        if journal is not None:
            safely(_adopt, journal)


def _journal(command: commands.Command, token: str, tracing: Mapping[str, Any], traced: bool) -> Journal:
    journal = Journal(log.epoch)
    for path in Path(tracing["private"]).glob(f"{token}.*") if traced else ():
        with suppress(OSError):
            if records.follow(path, journal, command.folder, tracing["clock"]).survivors(but_first=True):
                journal.blind_spot("what a command left running")
    if not journal.events:
        entry = {"words": command.words, "folder": command.folder, "token": token, "pid": 0, "time": 0, "fed": False}
        guesses.guess(entry, journal, command.folder)
    return journal


def _adopt(journal: Journal) -> None:
    strand, scope = current(), current_scope()
    holds: dict[int, int] = {}
    for tag, _, _, _, *fields in journal.events:
        if tag == Tag.BLIND_SPOT:
            log.blind_spot(fields[0], lossy=fields[1])
        elif tag == Tag.FILE_LOCK:
            lock, hold, shared = fields
            strand.record(tag, lock, hold and holds.setdefault(hold, log.next_id()), shared)
        elif tag == Tag.ACCESS and scope is not None:
            site, mode, resource, traits, _, _, grips, pattern, _ = fields
            grips = [(lock, holds.setdefault(hold, log.next_id()), bits) for lock, hold, bits in grips]
            place = (*scope.site[:3], *site[3:6], TRACED)
            strand.record(tag, place, mode, resource, traits, 0, 0, [*strand.grips(), *grips], pattern, scope.id)
