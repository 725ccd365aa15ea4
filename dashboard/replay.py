"""Reads a stored run's traces back into lanes, and the lines that join the two sides of each race."""

from dataclasses import dataclass
from pathlib import Path

from agentsan.analysis.audit.lanes import Lane
from agentsan.analysis.audit.parts import parts_of, settings_of
from agentsan.analysis.audit.races import Race, lanes_and_races
from agentsan.analysis.traces.files import TraceFile
from agentsan.model.findings import RunReport
from agentsan.store import sources


@dataclass(frozen=True, slots=True)
class Replay:
    lanes: list[Lane]  # Empty if the traces are not on this machine.
    races: list[Race]


def of_run(folder: Path, report: RunReport) -> Replay:
    return of_traces(sources.read(sources.trace_files(folder)), report)


def of_traces(files: list[TraceFile], report: RunReport) -> Replay:
    replay = Replay([], [])
    for part in parts_of([report.id], files, settings_of(report.workspace)).get(report.id, ()):
        lanes, races = lanes_and_races(part, report.findings)
        replay.lanes.extend(lanes.all())
        replay.races.extend(races)
    return replay


def leading(replay: Replay) -> list[Lane]:
    """The lanes in the order in which to page through them: races, then the critical path, then the longest."""
    racing = {side.lane for race in replay.races for side in race.sides}
    return sorted(
        replay.lanes,
        key=lambda lane: (lane not in racing, -lane.critical_seconds, lane.bars[0].start - lane.bars[0].end),
    )
