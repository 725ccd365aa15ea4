"""Runs the shared-state rules over a history, and gives one conflict for each cause on each resource."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from agentsan.analysis import one_lock, watched
from agentsan.analysis.arenas import Arena, Reach
from agentsan.analysis.events import Access, Site
from agentsan.analysis.history import History
from agentsan.analysis.lineage import Line, Lineage
from agentsan.analysis.overlapping_runs import by_run
from agentsan.analysis.rules import lost_update
from agentsan.analysis.rules.catalogue import STATE_RULES
from agentsan.analysis.rules.rule import Contest, Search, StateRule
from agentsan.analysis.shields import unshielded_pair
from agentsan.model.events import Trait
from agentsan.model.findings import Severity
from agentsan.model.memory import without_instance
from agentsan.model.resources import is_file
from agentsan.model.services import is_unsure


@dataclass(slots=True)
class Conflict:
    rule: StateRule
    severity: Severity
    witness: tuple[Access, ...]
    lines: frozenset[Line]  # The witness's two lines at fault.
    resources: set[str]
    lineage: Lineage
    run: int
    updaters: frozenset[str] = frozenset()  # For a lost update: all that update this resource through helpers.

    @property
    def by_listing(self) -> bool:
        return any(access.traits & Trait.LISTING for access in self.witness)

    @property
    def is_unsure(self) -> bool:
        return _is_unsure(self.witness)


def conflicts_in(history: History) -> Iterator[Conflict]:
    by_resource, is_calm = defaultdict(list), history.order.changes_are_ordered
    for whole in history.arenas:
        if not is_calm(whole.accesses):  # The usual case, and quick to see.
            objects = (whole,) if is_file(whole.resource) else watched.by_object(whole)
            for arena in chain.from_iterable(map(history.set_ups.apart, objects)):
                if (arena is whole or not is_calm(arena.accesses)) and not one_lock.keeps_safe(arena, history.order):
                    by_resource[arena.resource].append(arena)
    for arenas in by_resource.values():
        yield from _most_specific([Contest(arena, history) for arena in arenas], history)


def _most_specific(contests: list[Contest], history: History) -> list[Conflict]:
    """The first rule that finds an error wins. A warning before it does not hide that error."""
    warnings: list[Conflict] = []
    for rule in STATE_RULES:
        found = [
            conflict
            for contest in contests
            if rule.judges_watched or not contest.watched
            for search in rule.searches(contest)
            for conflict in _conflicts(rule, search, contest, history)
        ]
        if errors := [conflict for conflict in found if conflict.severity is Severity.ERROR]:
            return errors + warnings
        warnings += found
    return warnings


def _conflicts(rule: StateRule, search: Search, contest: Contest, history: History) -> Iterator[Conflict]:
    """Every two lines that conflict, so that the one reported does not depend on how this run was scheduled."""
    order, lineage, shields = history.order, history.lineage, (search.left_shield, search.right_shield)
    if (first := unshielded_pair(order, search.left, search.right, *shields)) is None:
        return
    arena, updaters = contest.arena, contest.updaters if rule is lost_update.RULE else frozenset()
    usual = Severity.NOTE if watched.is_thread_used_in_turn(arena) else search.severity
    lefts, rights = _by_line(search.left, lineage), _by_line(search.right, lineage)
    for left in lefts:
        for right in rights:
            pair = first if len(lefts) == len(rights) == 1 else unshielded_pair(order, left, right, *shields)
            for run, found in by_run(pair, left, right, search, history) if pair else ():
                witness = search.witness(*found)
                lines, hit = frozenset(map(lineage.line, witness[-2:])), _hit(arena, found, left, right, history)
                severity = Severity.WARNING if _is_unsure(witness) else usual
                yield Conflict(rule, severity, witness, lines, hit, lineage, run, updaters)


def _is_unsure(witness: Sequence[Access]) -> bool:
    return any(is_unsure(access.resource, access.pattern) for access in witness)


def _by_line(accesses: Sequence[Access], lineage: Lineage) -> list[list[Access]]:
    groups: dict[Line, list[Access]] = defaultdict(list)
    by_site: dict[Site, list[Access]] = {}  # The same lists, where the site alone says which.
    for access in accesses:
        if (group := by_site.get(access.site)) is None:
            group = groups[lineage.line(access)]
            if access.site.file:
                by_site[access.site] = group
        group.append(access)
    return list(groups.values())


def _hit(
    arena: Arena, pair: tuple[Access, Access], left: list[Access], right: list[Access], history: History
) -> set[str]:
    """The resources that this conflict touches: for a whole tree, the files in it that are at stake."""
    if arena.reach is not Reach.BELOW:
        return {without_instance(arena.resource) if watched.is_watched(pair[0]) else arena.resource}
    tree, inside = (pair[0], right) if pair[0].resource == arena.resource else (pair[1], left)
    return {access.resource for access in inside if not history.order.ordered(tree, access)}
