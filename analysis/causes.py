"""One cause is one finding: gathers the conflicts that one correction would cure, and words them."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain

from agentsan.analysis import callers, phrases, subtask_races
from agentsan.analysis.conflicts import Conflict
from agentsan.analysis.events import Access
from agentsan.analysis.fingerprints import fingerprint
from agentsan.analysis.lineage import Lineage
from agentsan.analysis.rules.catalogue import STATE_RULES
from agentsan.analysis.rules.rule import Party
from agentsan.model import resources
from agentsan.model.events import Trait
from agentsan.model.findings import Confidence, Evidence, Finding, Severity

_LISTED_RESOURCES = 20
#: A lock in memory is named after the line that made it, and a number.
_MADE_AT = re.compile(r"(.+\.py:\d+)#")


def findings_from(conflicts: Iterable[Conflict]) -> list[Finding]:
    by_lines: dict[Hashable, list[Conflict]] = defaultdict(list)
    for conflict in conflicts:
        by_lines[conflict.lines, conflict.rule.name, _scheme(conflict)].append(conflict)
    return [_finding(cause) for cause in _connected(list(by_lines.values()))]


def _scheme(conflict: Conflict) -> str:
    return conflict.witness[-1].resource.partition(":")[0]


def _connected(groups: list[list[Conflict]]) -> Iterator[list[Conflict]]:
    """Pairs of lines are one cause when they share a line and a resource, or a folder and what is in it."""
    leader = list(range(len(groups)))

    def root(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    owners: dict[Hashable, int] = {}
    for index, group in enumerate(groups):
        for resource in _stakes(group):
            for line in group[0].lines:
                leader[root(owners.setdefault((line, resource), index))] = root(index)
    for index, group in enumerate(groups):
        for folder in {ancestor for resource in _stakes(group) for ancestor in resources.ancestors(resource)}:
            for line in group[0].lines:
                leader[root(owners.get((line, folder), index))] = root(index)
    causes: dict[int, list[Conflict]] = defaultdict(list)
    for index, group in enumerate(groups):
        causes[root(index)] += group
    yield from causes.values()


def _stakes(group: list[Conflict]) -> set[str]:
    named = {access.resource for conflict in group for access in conflict.witness}
    return named.union(*(conflict.resources for conflict in group))


def _rank(conflict: Conflict) -> tuple[object, ...]:
    sites = [(conflict.lineage.line(access), access.mode) for access in conflict.witness]
    worst_first = conflict.severity is not Severity.ERROR, STATE_RULES.index(conflict.rule)
    return *worst_first, conflict.by_listing, sites, conflict.witness[0].resource


def _finding(cause: list[Conflict]) -> Finding:
    chief = min(cause, key=_rank)
    lineage, witness = chief.lineage, chief.witness
    hit = _leaves(set().union(*(conflict.resources for conflict in cause)))
    resource, what = _subject(hit, chief, lineage.workspace)
    calls = dict(zip(witness, callers.behind(witness, lineage), strict=True))
    prose = chief.rule.describe(what, [_party(one, calls[one] if len(witness) > 2 else [], lineage) for one in witness])
    in_turn = (*sorted(witness[:-1], key=lambda access: access.id), witness[-1])
    own = {access: lineage.evidence(access, access.mode.value) for access in witness}
    evidence = tuple(line for access in in_turn for line in (*own[access], *calls[access]))
    in_plan = subtask_races.words(lineage, witness[-2], witness[-1], what)
    explanation = in_plan.explanation or lineage.why_unordered(*witness[-2:])
    if chief.is_unsure:
        explanation += " If the program gives each row one owner in Python, which is not seen, this is no fault."
    elif chief.severity is Severity.NOTE:
        explanation += " They did not overlap this time. If a client or a check keeps them apart, this is no fault."
    elif chief.severity is Severity.WARNING:
        explanation += " A common lock keeps them apart, but does not say which goes first."
    else:
        explanation += _twin_locks(witness[-2], witness[-1], lineage.spaces)
    updaters = sorted(frozenset[str]().union(*(conflict.updaters for conflict in cause)))
    if len(updaters) > 1:
        names = phrases.listed(one.rpartition(":")[2] for one in updaters)
        explanation += f" The updates are made by {names}."
    details = {"between": _only_pair(chief, cause), "updaters": updaters}
    branches = sorted({one.lineage.branch(access) for one in cause[:1000] for access in one.witness})
    return Finding(
        rule=chief.rule.name,
        severity=chief.severity,
        confidence=Confidence.INFERRED if chief.is_unsure else lineage.confidence,
        resource=resource,
        message=prose.message,
        fingerprint=fingerprint(chief.rule.name, chain(*own.values()), _stable_name(resource)),
        evidence=evidence,
        explanation=explanation,
        failure_mode=prose.failure_mode,
        blast_radius=f"{what}, as used by {phrases.listed(branches)}.",
        fix=in_plan.fix or prose.fix,
        proof=prose.proof,
        resources=tuple(resources.shown(one, lineage.workspace) for one in hit[:_LISTED_RESOURCES]),
        resource_count=len(hit),
        details={key: value for key, value in details.items() if value},
    )


def _party(access: Access, calls: Sequence[Evidence], lineage: Lineage) -> Party:
    """A lock that is to span two accesses cannot be taken inside the helper that makes each."""
    return Party(lineage.branch(access), phrases.place(calls[-1]) if calls else lineage.place(access), access)


def _twin_locks(one: Access, other: Access, spaces: dict[int, int]) -> str:
    """Two locks from one line read as one in the source, and the advice to hold a lock as if it had been followed."""
    mine, theirs = ({lock for lock, _, _ in access.grips} for access in (one, other))
    if not mine.isdisjoint(theirs) or not (lines := _made_at(mine) & _made_at(theirs)):
        return ""
    apart = spaces.get(one.strand, 0) != spaces.get(other.strand, 0)
    why = ": each process has its own, so use a file lock" if apart else ""
    return f" Each holds a lock made at {min(lines)}, but not the same one{why}."


def _made_at(locks: set[str]) -> set[str]:
    return {made[1] for made in map(_MADE_AT.match, map(str, locks)) if made}  # A loop's step has a number.


def _only_pair(chief: Conflict, cause: list[Conflict]) -> list[str]:
    """The two branches, if the whole cause lies between the same two: putting those in order would cure it."""
    pair = [chief.lineage.branch(access) for access in chief.witness[-2:]]
    alike = (set(map(one.lineage.branch, one.witness[-2:])) == set(pair) for one in cause)
    return pair if pair[0] != pair[1] and all(alike) else []


def _leaves(hit: set[str]) -> list[str]:
    return sorted(hit - {ancestor for resource in hit for ancestor in resources.ancestors(resource)})


def _subject(hit: Sequence[str], chief: Conflict, workspace: str) -> tuple[str, str]:
    """The finding's resource, and how its message names it."""
    first = resources.shown(hit[0], workspace)
    if not resources.is_file(first):
        name = "the working directory" if first == resources.CWD else first
        return first, name if len(hit) == 1 else f"{name} (and {len(hit) - 1} more)"
    path = first.removeprefix(resources.FILE)
    if len(hit) == 1:
        folder = any(one.resource == hit[0] and one.traits & Trait.LISTING for one in chief.witness)
        return first, f"{path}/" if folder else path
    common = next((one for one in resources.ancestors(hit[0]) if hit[-1].startswith(one + "/")), "")
    if (resources.FILE + workspace + "/").startswith(common + "/"):
        return first, f"{path} (and {len(hit) - 1} more)"
    shown = resources.shown(common, workspace)
    return shown, f"{shown.removeprefix(resources.FILE)}/ ({len(hit):,} files)"


def _stable_name(resource: str) -> str:
    return resource if resource.startswith((resources.ENV, resources.CWD)) else resource.partition(":")[0]
