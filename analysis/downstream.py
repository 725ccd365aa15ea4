"""Blast radius: the branches, resources and effects that a finding's resource can reach.

A branch that reads the resource passes the damage to what it writes and sends afterwards, and so does whoever reads
that. Values are not recorded, so those that only wait for such a branch, or start after it, are listed apart.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from agentsan.analysis import phrases, watched
from agentsan.analysis.arenas import is_private
from agentsan.analysis.events import Access
from agentsan.analysis.flow import BRANCHES, EFFECTS, LATER_BRANCHES, LATER_EFFECTS, READERS, RESOURCES, Flow
from agentsan.analysis.scopes import Scope
from agentsan.analysis.stakes import recorded
from agentsan.analysis.timeline import Timeline
from agentsan.model import resources
from agentsan.model.events import Mode
from agentsan.model.findings import Finding
from agentsan.model.memory import without_instance

#: The key of `Finding.details`. The parts are the keys under it.
KEY = "downstream"

_PARTS = READERS, BRANCHES, RESOURCES, EFFECTS, LATER_BRANCHES, LATER_EFFECTS
_LISTED = 20
_Reached = dict[str, set[str]]


def widen(timelines: Sequence[Timeline], findings: Mapping[Scope, list[Finding]]) -> None:
    """Adds what lies downstream to each finding that has a resource, in place."""
    places = [(run, index) for run, some in findings.items() for index, one in enumerate(some) if one.resource]
    reached: dict[tuple[Scope, int], _Reached] = defaultdict(lambda: {part: set() for part in _PARTS})
    for timeline in timelines:
        if own := [(run, index) for run, index in places if not run.id or timeline.scopes[run.id] is run]:
            flow = Flow(timeline, [(run.id, findings[run][index]) for run, index in own])
            found = list(flow.follow())
            written = {name for _, part, names in found if part == RESOURCES for name in names}
            at_stake = (recorded(findings[run][index].resource or "", timeline.lineage.workspace) for run, index in own)
            steady = _steady(timeline, written, at_stake)
            for bit, part, names in found:
                reached[own[bit]][part].update(filter(None, map(steady.get, names)) if part == RESOURCES else names)
    for run, index in places:
        findings[run][index] = _widened(findings[run][index], reached[run, index], timelines[0].lineage.workspace)


def _steady(timeline: Timeline, written: set[str], at_stake: Iterable[str]) -> dict[str, str]:
    """For each of these, a name that is the same in every run. What is temporary and gone again has none.

    A temporary folder that holds a finding's own resource is where the program works, so its files stay.
    """
    paths = {name: (name, *resources.ancestors(name)) for name in written}
    wanted, uses = set(chain.from_iterable(paths.values())), defaultdict(list)
    for access in timeline.events.of(Access) if written else ():
        if access.resource in wanted:
            uses[access.resource].append(access)
    gone = {name for name, some in uses.items() if some[-1].mode is Mode.DELETE and is_private(some)}
    gone.difference_update(*map(resources.ancestors, at_stake))
    return {
        name: without_instance(name) if watched.is_watched(uses[name][0]) else name
        for name, path in paths.items()
        if gone.isdisjoint(path)
    }


def summary(finding: Finding) -> str:
    """Empty if nothing is downstream but the branches that the evidence names."""
    found = finding.details.get(KEY) or {}
    cited = {line.branch for line in finding.evidence}
    branches = [name for part in (READERS, BRANCHES) for name in found.get(part, ()) if name not in cited]
    return _onward(branches, found.get(RESOURCES, ()), found.get(EFFECTS, ()))


def _onward(branches: Sequence[str], written: Sequence[str], effects: Sequence[str]) -> str:
    parts = {"branch" if len(branches) == 1 else "branches": branches, "writes to": written, "effects on": effects}
    return "; ".join(f"{label} {phrases.listed(names)}" for label, names in parts.items() if names)


def _widened(finding: Finding, reached: _Reached, workspace: str) -> Finding:
    found = {
        READERS: sorted(reached[READERS]),
        BRANCHES: sorted(reached[BRANCHES] - reached[READERS]),
        RESOURCES: phrases.resource_names(reached[RESOURCES], workspace),
        EFFECTS: sorted(reached[EFFECTS]),
        LATER_BRANCHES: sorted(reached[LATER_BRANCHES] - reached[BRANCHES] - reached[READERS]),
        LATER_EFFECTS: sorted(reached[LATER_EFFECTS] - reached[EFFECTS]),
    }
    details = finding.details | {KEY: {part: names[:_LISTED] for part, names in found.items()}}
    return replace(finding, blast_radius=f"{finding.blast_radius} {_sentence(found)}", details=details)


def _sentence(found: Mapping[str, list[str]]) -> str:
    if not found[READERS]:
        return "No branch was seen to read it afterwards."
    text = f"It feeds {phrases.listed(found[READERS])}"
    if onward := _onward(found[BRANCHES], found[RESOURCES], found[EFFECTS]):
        text += f", and from there: {onward}"
    if later := _onward(found[LATER_BRANCHES], (), found[LATER_EFFECTS]):
        text += f". If results are handed on, it can also reach what comes after: {later}"
    return text + "."
