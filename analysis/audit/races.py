"""Puts the two sides of each race on a run's lanes."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentsan.analysis.audit import witnesses
from agentsan.analysis.audit.lanes import Lane, Lanes
from agentsan.analysis.audit.parts import Part
from agentsan.analysis.events import Access
from agentsan.model.findings import Finding


@dataclass(frozen=True, slots=True)
class Side:
    lane: Lane
    time: float
    mode: str


@dataclass(frozen=True, slots=True)
class Race:
    finding: Finding
    sides: tuple[Side, Side]


def races_on(lanes: Lanes, part: Part, findings: Sequence[Finding]) -> list[Race]:
    def side(access: Access) -> Side:
        return Side(lanes.at(access.strand, access.scope), lanes.seconds(access.time), access.mode)

    found = witnesses.sides(part.timeline, part.run.id, findings)
    return [Race(finding, (side(first), side(second))) for finding, first, second in found]
