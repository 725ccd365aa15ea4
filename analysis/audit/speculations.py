"""The speculations of a run: their candidates, which one was kept, and what was checked before the commit."""

from dataclasses import dataclass, field

from agentsan.analysis.audit.branches import Branch, Map
from agentsan.analysis.audit.lanes import Lanes
from agentsan.analysis.events import Note
from agentsan.model.findings import Evidence
from agentsan.model.moments import Moment


@dataclass(slots=True)
class Speculation:
    name: str
    origin: Evidence
    candidates: list[Branch] = field(default_factory=list)
    winner: str | None = None
    evidence: str = ""  # Why the program chose it.
    checks: list[str] | None = None  # Those of the last revalidation since it was chosen.
    passed: bool = False
    lines: set[tuple[str, int]] = field(default_factory=set)  # Where it begins, selects and revalidates.


def speculations_of(found: Map, lanes: Lanes) -> list[Speculation]:
    timeline, by_id = found.part.timeline, dict[int, Speculation]()
    for note in timeline.events.of(Note):
        if timeline.lineage.run_at(note) != found.part.run.id:
            continue
        if note.what == Moment.SPECULATION:
            by_id[note.id] = Speculation(str(note.values.get("name")), timeline.lineage.evidence(note, "")[0])
        if (speculation := by_id.get(note.id) or by_id.get(note.subject)) is None:
            continue
        if note.what == Moment.CANDIDATE:
            speculation.candidates.append(found.branch_on(lanes.of(note)))
        else:
            _decide(speculation, note)
            speculation.lines.update((line.file, line.line) for line in timeline.lineage.evidence(note, ""))
    return list(by_id.values())


def _decide(speculation: Speculation, note: Note) -> None:
    values = note.values
    if note.what == Moment.SELECT:
        speculation.winner, speculation.evidence = str(values.get("name")), str(values.get("evidence") or "")
        speculation.checks, speculation.passed = None, False
    elif note.what == Moment.REVALIDATED:
        checks = values.get("checks")
        speculation.checks = list(map(str, checks)) if isinstance(checks, list) else []
        speculation.passed = values.get("passed") is True
