"""Reads a take's traces for what its report does not hold: the very accesses behind a finding, and its effects."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from operator import itemgetter

from agentsan.analysis.conflicts import Conflict, conflicts_in
from agentsan.analysis.events import Access, Link, Note
from agentsan.analysis.history import History
from agentsan.analysis.lineage import upwards
from agentsan.analysis.timeline import Timeline
from agentsan.analysis.traces.batches import Process
from agentsan.analysis.traces.recordings import recordings_in
from agentsan.config import settings
from agentsan.harness.sandbox.stage import Take
from agentsan.instrument.steering import survey
from agentsan.instrument.steering.script import STARTS
from agentsan.model import resources
from agentsan.model.events import TRACED, How, Mode, Trait
from agentsan.model.findings import Finding
from agentsan.model.services import STATEMENT
from agentsan.store import sources


class Recorded:
    def __init__(self, take: Take) -> None:
        self.take = take
        #: As they were logged, with their times. A timeline drops requests that never left, and rewrites SQL's.
        self._logged: list[tuple[int, Process, Access | Link]] = []
        self._in_sqlite: list[dict[int, str]] = []  # For each timeline.

    @cached_property
    def _timelines(self) -> list[Timeline]:
        recordings = recordings_in(sources.read(sources.trace_files(self.take.traces)), settings.load())
        timelines = []
        for one in recordings:
            for process in one.processes():
                events = (event for stretch in process.stretches for event in stretch)
                self._logged += [
                    (process.epoch + event.time * 1000, process, event)
                    for event in events
                    if isinstance(event, Access | Link)
                ]
                self._in_sqlite.append(_sqlite_files(process))
                timelines.append(Timeline(process, (one.command.values if one.command else {}) | process.labels))
        self._logged.sort(key=itemgetter(0))
        return timelines

    @cached_property
    def _conflicts(self) -> list[tuple[Conflict, History]]:
        histories = [History(stretch, one.lineage) for one in self._timelines for stretch in one.process.stretches]
        return [(conflict, history) for history in histories for conflict in conflicts_in(history)]

    @cached_property
    def _sightings(self) -> dict[tuple[str, int, str, str], list[survey.Sighting]]:
        return survey.read(self.take.board)

    def _accesses(self) -> Iterator[tuple[Timeline, Access]]:
        return ((one, event) for one in self._timelines for event in one.events if type(event) is Access)

    def behind(self, finding: Finding) -> tuple[Conflict, History] | None:
        cited = {(line.file, line.line, line.mode) for line in finding.evidence}

        def is_cited(conflict: Conflict) -> bool:
            lines = (conflict.lineage.evidence(access, access.mode.value)[0] for access in conflict.witness)
            return conflict.rule.name == finding.rule and all((one.file, one.line, one.mode) in cited for one in lines)

        def distance(found: tuple[Conflict, History]) -> tuple[bool, ...]:
            hit = {resources.shown(one, found[0].lineage.workspace) for one in found[0].resources}
            return hit.isdisjoint(finding.resources), found[0].severity is not finding.severity, found[0].by_listing

        return min((one for one in self._conflicts if is_cited(one[0])), key=distance, default=None)

    def sighting(self, access: Access, history: History) -> survey.Sighting | None:
        """The survey and the trace agree on what was done where, and on how often it had been done before."""
        process = next(one.process for one in self._timelines if one.lineage is history.lineage)
        own = {event.id: event for _, owner, event in self._logged if owner is process}
        logged = self._start_of(access, process, own) if access.site.library_symbol == TRACED else own.get(access.id)
        if logged is None:
            return None
        key = _key(logged)
        alike, sightings = [one for _, _, one in self._logged if _key(one) == key], self._sightings.get(key, [])
        if len(sightings) != len(alike):
            return None
        return next(seen for seen, one in zip(sightings, alike, strict=True) if one is logged)

    def _start_of(self, access: Access, process: Process, own: dict[int, Access | Link]) -> Link | None:
        """Where Python asked for the command that made this access. A pool's job may do so with no user's line."""
        starts = filter(None, map(process.starts.get, upwards(process.starts, access.strand)))
        links = (one for start in starts if isinstance(one := own.get(start.after), Link))
        forks = (link for link in links if link.how is How.FORK and (link.site.line or link.name))
        return min(forks, key=lambda fork: not fork.site.line, default=None)

    def effects(self) -> Counter[tuple[str, str, int]]:
        """By resource, file and line: all that changed something beyond the sandbox's files."""
        found: Counter[tuple[str, str, int]] = Counter()
        for timeline, in_sqlite in zip(self._timelines, self._in_sqlite, strict=True):
            for access in (one for one in timeline.events if type(one) is Access and one.mode is not Mode.READ):
                if access.traits & Trait.WATCHED:  # Memory, or a framework's store, which mostly is memory too.
                    continue
                if access.mode is Mode.EFFECT or not self._is_contained(in_sqlite.get(access.id, access.resource)):
                    found[access.resource, *_place(timeline, access)] += 1
        return found

    def _is_contained(self, resource: str) -> bool:
        """What is not known to be, such as a table on a server or a declared resource, is taken to lie outside."""
        if not resource.startswith((resources.FILE, resources.GIT)):
            return resources.is_per_process(resource)
        script, path = self.take.script, resource.partition(":")[2]
        is_plain_copy, scratch = bool(script.fence), os.path.dirname(script.folder)
        return not (is_plain_copy and os.path.isabs(path)) or path.startswith((scratch + "/", "/dev/"))

    def moved_old_folder(self, workspace: str) -> str | None:
        """A folder of the real workspace that the program renamed by itself. `shutil.move` and `mv` can do without."""
        for _, access in self._accesses():
            path = access.resource.removeprefix(resources.FILE)
            moved = access.traits & Trait.MOVE and access.mode is Mode.DELETE and access.site.via != "shutil.move"
            moved = moved and access.site.library_symbol != TRACED
            if moved and path.startswith(workspace + "/") and os.path.isdir(path) and not os.path.islink(path):
                return resources.relative_path(path, workspace)
        return None


def _sqlite_files(process: Process) -> dict[int, str]:
    """By access, the file of its database: a table's name does not tell a file from a server."""
    notes = (one for stretch in process.stretches for one in stretch if type(one) is Note and one.what == STATEMENT)
    return {
        note.subject: f"{resources.FILE}{note.values.get('database')}"
        for note in notes
        if note.values.get("dialect") == "sqlite"
    }


def _key(event: Access | Link) -> tuple[str, int, str, str]:
    if isinstance(event, Link):
        return event.site.file, event.site.line, STARTS if event.how is How.FORK else "", event.name
    return event.site.file, event.site.line, event.mode.value, event.resource


def _place(timeline: Timeline, access: Access) -> tuple[str, int]:
    line = timeline.lineage.evidence(access, access.mode.value)[0]
    return line.file, line.line
