"""Finds, in a run's events, the two accesses that each of its races is between. A report holds only their lines."""

from collections.abc import Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from agentsan.analysis.conflicts import Conflict, conflicts_in
from agentsan.analysis.events import UNSTAMPED, Access, AnyEvent, End, Stamped
from agentsan.analysis.history import History
from agentsan.analysis.stretches import Stretch
from agentsan.analysis.timeline import Timeline
from agentsan.model import resources
from agentsan.model.findings import Finding
from agentsan.model.rule_names import STATE_RULE_NAMES


def sides(timeline: Timeline, run: int, findings: Sequence[Finding]) -> Iterator[tuple[Finding, Access, Access]]:
    races = [finding for finding in findings if finding.rule in STATE_RULE_NAMES]
    conflicts = [one for one in _conflicts(timeline, races) if one.run == run] if races else []
    for finding in races:
        if matching := [one for one in conflicts if _is_behind(one, finding)]:
            *_, first, second = max(matching, key=lambda one: _is_on(one, finding)).witness
            yield finding, first, second


def _conflicts(timeline: Timeline, races: Sequence[Finding]) -> Iterator[Conflict]:
    """The rules run again, but only on the resources that the findings' own lines touch."""
    lineage, path = timeline.lineage, cache(timeline.lineage.path)
    lines = {(line.file, line.line) for finding in races for line in finding.evidence}
    cited = (one for one in timeline.events.of(Access) if (path(one.site.file), one.site.line) in lines)
    touched = {one.resource for one in cited}

    def kept(event: AnyEvent) -> AnyEvent:
        if type(event) is not Access or not event.site.file or event.resource in touched:
            return replace(event, segment=UNSTAMPED) if isinstance(event, Stamped) else event  # For a new history.
        return End(event.id, event.strand, event.time)  # No rule reads it, and order still passes through its id.

    for stretch in timeline.process.stretches:
        yield from conflicts_in(History(Stretch(map(kept, stretch)), lineage))


def _is_behind(conflict: Conflict, finding: Finding) -> bool:
    cited = {(line.file, line.line) for line in finding.evidence}
    lines = (conflict.lineage.evidence(access, access.mode)[0] for access in conflict.witness[-2:])
    return conflict.rule.name == finding.rule and all((line.file, line.line) in cited for line in lines)


def _is_on(conflict: Conflict, finding: Finding) -> bool:
    return finding.resource in {resources.shown(one, conflict.lineage.workspace) for one in conflict.resources}
