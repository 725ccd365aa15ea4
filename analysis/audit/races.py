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


def lanes_and_races(part: Part, findings: Sequence[Finding], *, nested: bool = False) -> tuple[Lanes, list[Race]]:
    found = list(witnesses.sides(part.timeline, part.run.id, findings))
    lanes = Lanes(*part, nested=nested, pairs=[(first, second) for _, first, second in found])

    def side(access: Access) -> Side:
        return Side(lanes.at(access.strand, access.scope), lanes.seconds(access.time), access.mode)

    return lanes, [Race(finding, (side(first), side(second))) for finding, first, second in found]
