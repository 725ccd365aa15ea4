"""Reads a stored run's traces back into lanes, and the lines that join the two sides of each race."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agentsan.analysis.events import Access
from agentsan.analysis.scopes import Scope
from agentsan.analysis.timeline import Timeline
from agentsan.analysis.traces.files import TraceFile
from agentsan.analysis.traces.recordings import recordings_in
from agentsan.config import settings
from agentsan.dashboard import witnesses
from agentsan.dashboard.lanes import Lane, Lanes
from agentsan.model import attributes
from agentsan.model.errors import UsageError
from agentsan.model.findings import Finding, RunReport
from agentsan.store import sources


@dataclass(frozen=True, slots=True)
class Side:
    lane: Lane
    time: float
    mode: str


@dataclass(frozen=True, slots=True)
class Race:
    finding: Finding
    sides: tuple[Side, Side]


@dataclass(frozen=True, slots=True)
class Replay:
    lanes: list[Lane]  # Empty if the traces are not on this machine.
    races: list[Race]


def of_run(folder: Path, report: RunReport) -> Replay:
    return of_traces(sources.read(sources.trace_files(folder)), report)


def of_traces(traces: list[TraceFile], report: RunReport) -> Replay:
    replay, parts = Replay([], []), list(_parts(traces, report))
    began = min((timeline.process.epoch // 1000 + run.start for timeline, run in parts), default=0)
    for timeline, run in parts:
        lanes = Lanes(timeline, run, began - timeline.process.epoch // 1000)
        replay.lanes.extend(lanes.all())
        for finding, first, second in witnesses.sides(timeline, run.id, report.findings):
            replay.races.append(Race(finding, (_side(lanes, first), _side(lanes, second))))
    return replay


def _side(lanes: Lanes, access: Access) -> Side:
    return Side(lanes.at(access.strand, access.scope), lanes.seconds(access.time), access.mode)


def _parts(traces: list[TraceFile], report: RunReport) -> Iterator[tuple[Timeline, Scope]]:
    """A run of the whole command has a part in each of its processes."""
    for recording in recordings_in(traces, _settings(report.workspace)):
        command = recording.command.values if recording.command else {}
        timelines = [Timeline(process, command | process.labels) for process in recording.processes()]
        inner = [
            (one, run) for one in timelines for run in one.scopes.runs if run.values.get(attributes.RUN_ID) == report.id
        ]
        yield from inner or [(one, one.scopes.whole) for one in timelines if recording.id == report.id]


def _settings(workspace: str) -> settings.Settings:
    try:
        return settings.load(workspace) if workspace else settings.Settings()
    except UsageError:  # They only say what another producer's tools touch.
        return settings.Settings()


def leading(replay: Replay) -> list[Lane]:
    """The lanes in the order in which to page through them: races, then the critical path, then the longest."""
    racing = {side.lane for race in replay.races for side in race.sides}
    return sorted(
        replay.lanes,
        key=lambda lane: (lane not in racing, -lane.critical_seconds, lane.bars[0].start - lane.bars[0].end),
    )
