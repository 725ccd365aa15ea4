"""Checks the runs of one workflow against each other."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from agentsan.analysis import fingerprints
from agentsan.analysis.aftermath import citing, kinship
from agentsan.analysis.aftermath.facts import Facts
from agentsan.analysis.ignoring import Ignoring
from agentsan.analysis.rules import duplicate_effect
from agentsan.analysis.scopes import Scope
from agentsan.config.settings import Settings
from agentsan.model import attributes
from agentsan.model.events import Mode, ScopeKind
from agentsan.model.findings import Deed, Finding, Ignored, RunReport
from agentsan.model.workflows import Done


def workflow_of(scope: Scope) -> tuple[str, str] | None:
    """Its id, and the object that it lives in if it cannot outlast its process. A run's own id beats a thread's."""
    named = [one for one in scope.upwards() if one.values.get(attributes.WORKFLOW_ID)]
    chosen = next((one for one in named if one.kind is ScopeKind.RUN), named[-1] if named else None)
    if chosen is None:
        return None
    memory = chosen.values.get(attributes.WORKFLOW_MEMORY) or chosen.run.values.get(attributes.WORKFLOW_MEMORY)
    return str(chosen.values[attributes.WORKFLOW_ID]), str(memory or "")


def deeds_in(facts: Facts) -> Iterator[tuple[int, Deed]]:
    for effect in facts.effects.all:
        if effect.outer is None and (workflow := workflow_of(effect.call)) and facts.effects.can_be_duplicate(effect):
            if effect not in facts.beats and effect not in facts.effects.toggles:
                evidence = citing.lines(facts.lineage, effect.event, Mode.EFFECT)
                what = effect.resource, effect.arguments, effect.key, evidence, effect.tool, effect.tenant
                yield effect.call.run.id, Deed(workflow[0], workflow[1], *what)


def done_by(run: RunReport) -> Done:
    return Done(run.id, run.started, run.started + run.wall_seconds, run.workflow_effects)


def together(runs: Sequence[RunReport], settings: Settings) -> tuple[RunReport, ...]:
    """Each run is checked against those that ended before it."""
    checked, known = {}, Known()
    for run in sorted((run for run in runs if run.workflow_effects), key=lambda one: one.started + one.wall_seconds):
        checked[id(run)] = known.check(run, settings)
        known.add([done_by(run)])
    return tuple(checked.get(id(run), run) for run in runs)


class Known:
    """What earlier runs have done."""

    def __init__(self, earlier: Iterable[Done] = ()) -> None:
        self._deeds: dict[object, dict[tuple[str, str], dict[str | None, tuple[Done, Deed]]]] = {}
        self.add(earlier)

    def add(self, earlier: Iterable[Done]) -> None:
        for done in earlier:
            for deed in done.deeds:
                by_key = self._deeds.setdefault(deed.identity, {}).setdefault((deed.tenant, deed.tool), {})
                by_key.setdefault(deed.key, (done, deed))

    def check(self, run: RunReport, settings: Settings) -> RunReport:
        causes: dict[object, list[tuple[Done, Deed, Deed]]] = {}
        doubts = dict.fromkeys(run.blind_spots)
        for deed in run.workflow_effects:
            earlier = list(self._like(deed))
            alike = [by_key for tool, by_key in earlier if not tool or kinship.are_akin(tool, deed.tool)]
            doubts |= {kinship.doubt(tool, deed.tool): None for tool, _ in earlier if not alike}
            if alike and (deed.key is None or not any(deed.key in by_key for by_key in alike)):
                done, first = next(iter(alike[0].values()))
                causes.setdefault(frozenset(deed.evidence), []).append((done, first, deed))
        run = replace(run, blind_spots=tuple(doubts))
        for repeats in causes.values():
            run = _with(run, duplicate_effect.across_runs(done_by(run), repeats, run.workspace), settings)
        return run

    def _like(self, deed: Deed) -> Iterator[tuple[str, Mapping[str | None, tuple[Done, Deed]]]]:
        """By tool. A stored deed need name no tenant and no tool, and then stands for any."""
        for (tenant, tool), by_key in self._deeds.get(deed.identity, {}).items():
            if tenant in ("", deed.tenant):
                yield tool, by_key


def _with(run: RunReport, finding: Finding, settings: Settings) -> RunReport:
    told = (*run.findings, *(one.finding for one in run.ignored))
    if any(one.details.get("workflow_id") and one.resources == finding.resources for one in told):
        return run
    files = (line.file for line in finding.evidence)
    ignoring = Ignoring(settings, run.workspace)
    reason = ignoring.reason(finding.rule, finding.resources, files) or ignoring.comment(finding.rule, finding.evidence)
    if reason is not None:
        return replace(run, ignored=(*run.ignored, Ignored(reason, finding)))
    return replace(run, findings=tuple(fingerprints.distinct([*run.findings, finding])))
