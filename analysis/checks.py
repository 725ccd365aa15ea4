"""Runs every rule over a recording, and sorts the findings by run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from agentsan.analysis import near_misses
from agentsan.analysis.aftermath import repeats, workflows
from agentsan.analysis.aftermath.facts import Facts
from agentsan.analysis.aftermath.folding import folded
from agentsan.analysis.aftermath.record import Record
from agentsan.analysis.causes import findings_from
from agentsan.analysis.charges import Charge
from agentsan.analysis.conflicts import Conflict, conflicts_in
from agentsan.analysis.ignoring import Ignoring
from agentsan.analysis.overruns import overruns
from agentsan.analysis.rules import (
    blocked_loop,
    budget_amplification,
    budget_exceeded,
    duplicate_effect,
    duplicate_work,
    effect_after_cancel,
    lock_order_cycle,
    loser_contamination,
    orphan_branch,
    premature_effect,
    rate_limit_exceeded,
    shared_workspace,
    stale_commit,
    undeclared_access,
    unregistered_resource,
    wall_time_blowup,
)
from agentsan.analysis.scopes import Scope, Scopes
from agentsan.analysis.services import early_updates, registered
from agentsan.analysis.timeline import Timeline
from agentsan.config.settings import Settings
from agentsan.model import attributes, patterns, resources, spending
from agentsan.model.events import Mode
from agentsan.model.findings import Cancellation, Deed, Finding, Ignored
from agentsan.model.registry import Registry

_BY_SPECULATION = (loser_contamination, stale_commit)
_AFTERMATH = (premature_effect, effect_after_cancel, orphan_branch, duplicate_effect)
_FREE = frozenset({spending.TOOL_CALLS, spending.BRANCHES})


class Checks:
    def __init__(self, timelines: Sequence[Timeline], charges: Sequence[Charge], settings: Settings) -> None:
        self.findings: dict[Scope, list[Finding]] = defaultdict(list)
        self.ignored: dict[Scope, list[Ignored]] = defaultdict(list)
        self.cancellations: dict[Scope, list[Cancellation]] = defaultdict(list)
        self.deeds: dict[Scope, dict[Deed, None]] = defaultdict(dict)
        self.doubts: dict[Scope, dict[str, None]] = defaultdict(dict)  # What a rule could not decide.
        self.threads: dict[Scope, str | None] = {}  # The id of a run's framework thread, if it has just one.
        self._spenders = [one.scope for one in charges if not _FREE.issuperset(one.amounts)]
        self._whole, workspace = timelines[0].scopes.whole, timelines[0].lineage.workspace
        self._ignoring = Ignoring(settings, workspace)
        self._registry = Registry(settings.resources, (settings.root or workspace) if workspace else "")
        self._conflicts: dict[tuple[Scope, str | None], list[Conflict]] = defaultdict(list)
        self._seen: set[object] = set()
        for timeline in timelines:
            registered.apply(self._registry, timeline)
            for stretch in timeline.process.stretches:
                facts = Facts(Record(stretch, timeline.lineage), timeline.process, self._registry)
                self._check_state(facts, self._check_workspaces(facts))
                self._check_aftermath(facts)
            self._find_threads(timeline.scopes)
            self._check_rates(timeline)
            self._add_all(timeline.scopes, wall_time_blowup.find(timeline))
            self._add_all(timeline.scopes, blocked_loop.find(timeline))
        self._check_budgets(timelines, charges)
        self._check_spelling(timelines, charges, settings)
        for (run, reason), conflicts in self._conflicts.items():
            for finding in findings_from(conflicts):
                self._file(run, finding, reason)

    def _check_workspaces(self, facts: Facts) -> set[str]:
        """Gives the resources that candidates share. That their writes also race is the same fault."""
        found = list(shared_workspace.find(facts))
        self._add_all(facts.record.scopes, folded(found))
        return {resource for _, finding in found for resource in finding.resources}

    def _check_aftermath(self, facts: Facts) -> None:
        scopes = facts.record.scopes
        for rule in _BY_SPECULATION:
            self._add_all(scopes, folded(rule.find(facts)))
        for rule in _AFTERMATH:
            self._add_all(scopes, rule.find(facts))
        self._add_all(scopes, duplicate_work.find(facts, self._spenders))
        self._doubt_all(scopes, repeats.doubts(facts))
        for run, cancellation in facts.cancellations():
            self.cancellations[self._run(scopes[run])].append(cancellation)
        for run, deed in workflows.deeds_in(facts):
            self.deeds[self._run(scopes[run])][deed] = None

    def _check_rates(self, timeline: Timeline) -> None:
        self._add_all(timeline.scopes, rate_limit_exceeded.find(timeline, self._registry))
        self._doubt_all(timeline.scopes, rate_limit_exceeded.doubts(timeline, self._registry))

    def _find_threads(self, scopes: Scopes) -> None:
        for scope in scopes.having(attributes.WORKFLOW_ID):
            if (workflow := workflows.workflow_of(scope)) is not None:
                run = self._run(scope.run)
                self.threads[run] = workflow[0] if self.threads.get(run, workflow[0]) == workflow[0] else None

    def _check_state(self, facts: Facts, workspaces: set[str]) -> None:
        history, scopes = facts.record.history, facts.record.scopes
        for conflict in conflicts_in(history):
            if doubt := early_updates.doubt(conflict.witness):
                self.doubts[self._run(scopes[conflict.run])][doubt] = None
            elif not self._commutes(conflict, scopes[conflict.run]) and not _is_among_rivals(
                conflict, facts, workspaces
            ):
                lines = (history.lineage.line(access) for access in conflict.witness)
                files = (*(line[0] for line in lines), *(access.site.library_file for access in conflict.witness))
                reason = self._ignoring.reason(conflict.rule.name, conflict.resources, files)
                cited = (line for access in conflict.witness for line in history.lineage.evidence(access, ""))
                reason = reason or self._ignoring.comment(conflict.rule.name, cited)
                self._conflicts[self._run(scopes[conflict.run]), reason].append(conflict)
        self._add_all(scopes, lock_order_cycle.find(history))
        self._add_all(scopes, undeclared_access.find(history))
        self._add_all(scopes, unregistered_resource.find(history, self._registry))

    def _commutes(self, conflict: Conflict, run: Scope) -> bool:
        planned = run.values.get(attributes.COMMUTATIVE) or ()
        if any(access.mode in (Mode.READ, Mode.DELETE) for access in conflict.witness[-2:]):
            return False
        if planned and all(any(patterns.covers(one, resource) for one in planned) for resource in conflict.resources):
            return True
        if not self._registry:
            return False
        entries = [self._registry.covering(resource)[:1] for resource in conflict.resources]
        return all(found and found[0].commutative for found in entries)

    def _check_budgets(self, timelines: Sequence[Timeline], charges: Sequence[Charge]) -> None:
        amplified = set()
        for overrun in overruns(charges, timelines):
            rule = budget_exceeded if overrun.is_serial else budget_amplification
            self._add(overrun.scope.run, rule.finding(overrun))
            if rule is budget_amplification:
                amplified.add((overrun.scope, overrun.dimension))
        for timeline in timelines:
            for scope, dimension, finding in budget_amplification.over_granted(timeline):
                if (scope, dimension) not in amplified:
                    self._add(scope.run, finding)

    def _check_spelling(self, timelines: Sequence[Timeline], charges: Sequence[Charge], settings: Settings) -> None:
        tools = near_misses.of_tools(timelines, settings.tools)
        budgets = near_misses.of_budgets((scope for one in timelines for scope in one.scopes.budgeted), charges)
        for run, doubt in (*tools, *budgets, *near_misses.of_limits(timelines, self._registry)):
            self.doubts[self._run(run)][doubt] = None

    def _doubt_all(self, scopes: Scopes, doubts: Iterable[tuple[int, str]]) -> None:
        for run, doubt in doubts:
            self.doubts[self._run(scopes[run])][doubt] = None

    def _add_all(self, scopes: Scopes, found: Iterable[tuple[int, Finding]]) -> None:
        for run, finding in found:
            self._add(scopes[run], finding)

    def _add(self, run: Scope, finding: Finding) -> None:
        places = frozenset((line.file, line.line, line.symbol) for line in finding.evidence)
        if (key := (self._run(run), finding.fingerprint, finding.resource, places)) not in self._seen:
            self._seen.add(key)
            touched = finding.resources or filter(None, [finding.resource])
            reason = self._ignoring.reason(finding.rule, touched, (line.file for line in finding.evidence))
            self._file(self._run(run), finding, reason or self._ignoring.comment(finding.rule, finding.evidence))

    def _file(self, run: Scope, finding: Finding, reason: str | None) -> None:
        if reason is None:
            self.findings[run].append(finding)
        else:
            self.ignored[run].append(Ignored(reason, finding))

    def _run(self, run: Scope) -> Scope:
        return run if run.id else self._whole


def _is_among_rivals(conflict: Conflict, facts: Facts, workspaces: set[str]) -> bool:
    shown = (resources.shown(resource, facts.lineage.workspace) for resource in conflict.resources)
    one, other = conflict.witness[-2:]
    return not workspaces.isdisjoint(shown) and facts.speculations.are_rivals(one.scope, other.scope)
