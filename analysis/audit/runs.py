"""Gathers the audit of each run. It reads the traces a second time, so that other formats pay nothing for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from agentsan.analysis.audit.branches import Branch, FanOut, Map
from agentsan.analysis.audit.guarantees import Guarantee, guarantees_in
from agentsan.analysis.audit.lanes import Lane
from agentsan.analysis.audit.parts import Part, parts_of
from agentsan.analysis.audit.products import Product, products_of
from agentsan.analysis.audit.races import Race, lanes_and_races
from agentsan.analysis.audit.safe_paths import SafePath, SafePaths
from agentsan.analysis.audit.speculations import Speculation, speculations_of
from agentsan.analysis.events import Access
from agentsan.analysis.timeline import Timeline
from agentsan.analysis.traces.files import TraceFile
from agentsan.analysis.watched import is_watched
from agentsan.config.settings import Settings
from agentsan.model.findings import Report, RunReport, Verdict

#: Each map takes a pass over its whole process, and a server's process holds thousands of runs.
MOST_RUNS = 20


@dataclass(slots=True)
class Audit:
    report: RunReport
    roots: list[Branch] = field(default_factory=list)  # One for each process. Empty if the traces are gone.
    fan_outs: list[FanOut] = field(default_factory=list)
    paths: list[SafePath] = field(default_factory=list)
    products: list[Product] = field(default_factory=list)
    races: list[Race] = field(default_factory=list)
    speculations: list[Speculation] = field(default_factory=list)
    branch_on: dict[Lane, Branch] = field(default_factory=dict)
    numbered: set[str] = field(default_factory=set)  # Resources whose names hold a number of the recorder's.
    inferred: bool = False

    @property
    def branches(self) -> list[Branch]:
        return [branch for root in self.roots for branch in root.tree()]


def audits_of(report: Report, files: Iterable[TraceFile], settings: Settings) -> list[Audit]:
    chosen = sorted(report.runs, key=lambda run: run.verdict is Verdict.CLEAN)[:MOST_RUNS]
    parts = parts_of({run.id for run in chosen}, files, settings)
    audits = [Audit(run) for run in chosen]
    maps = [(audit, _mapped(audit, part)) for audit in audits for part in parts.get(audit.report.id, ())]
    guarantees: dict[Timeline, dict[str, Guarantee]] = {}
    for audit, found in maps:  # After the rest, since a history stamps the events themselves.
        if found.fan_outs and not audit.report.losses:
            if (timeline := found.part.timeline) not in guarantees:
                guarantees[timeline] = guarantees_in(timeline)
            audit.paths += map(SafePaths(found, audit.report, guarantees[timeline]).of, found.fan_outs)
    return audits


def _mapped(audit: Audit, part: Part) -> Map:
    lanes, races = lanes_and_races(part, audit.report.findings, nested=True)
    found = Map(part, lanes, races)
    audit.roots.append(found.root)
    audit.fan_outs += found.fan_outs
    audit.products += products_of(found)
    audit.races += races
    audit.speculations += speculations_of(found, lanes)
    audit.branch_on |= {lane: found.branch_on(lane) for lane in lanes.all()}
    audit.numbered.update(one.resource for one in part.timeline.events.of(Access) if is_watched(one))
    audit.inferred |= part.timeline.process.inferred
    return found
