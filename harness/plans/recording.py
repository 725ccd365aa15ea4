"""Opens the run and the branches of a plan, and reads the recording while the run is still going."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from agentsan.analysis import live
from agentsan.config import settings
from agentsan.harness.plans import lanes
from agentsan.harness.plans.checker import Check
from agentsan.harness.plans.graph import Graph
from agentsan.harness.plans.tasks import Subtask
from agentsan.instrument.log import log, own_work
from agentsan.instrument.scopes import Scope, Values
from agentsan.instrument.sites import Site
from agentsan.instrument.wrapping import Visit, safely
from agentsan.model import attributes
from agentsan.model.events import ScopeKind, Tag
from agentsan.model.findings import Finding, RunReport, Severity
from agentsan.model.rule_names import STATE_RULE_NAMES
from agentsan.runner import in_process

_SHARING = {"undeclared-access", *STATE_RULE_NAMES}
_ALWAYS_LOOK_BELOW = 2000  # Events.
_GROWTH = 1.1
_INTERRUPTED = "the rest of the plan, which was interrupted"


class Recording:
    def __init__(self, check: Check, graph: Graph, values: Values, site: Site, store: str | None) -> None:
        self._graph, self._site, self._settings = graph, site, settings.load()
        self._seen = 0
        request = in_process.Request(
            _labels(check, graph) | values, enforce=False, analyze=True, probes=True, store=store
        )
        self._scope = in_process.begin(
            values.get(attributes.RUN_NAME) or check.tasks.objective or "plan", request, site
        )

    @property
    def report(self) -> RunReport | None:
        return None if self._scope is None else self._scope.run.handle.report

    @contextmanager
    def run(self, *, is_whole_program: bool) -> Iterator[None]:
        """A program that cancels a plan has chosen to, and goes on. If the plan is all there is, it was interrupted."""
        with nullcontext() if self._scope is None else Visit(self._scope):
            try:
                yield
            except BaseException:
                if is_whole_program:
                    log.blind_spot(_INTERRUPTED, lossy=True)
                raise

    def branch(self, subtask: Subtask, site: Site | None) -> AbstractContextManager[object]:
        scope = self._scope and safely(self._open_branch, subtask, site or self._site)
        return nullcontext() if scope is None else Visit(scope)

    def _open_branch(self, subtask: Subtask, site: Site) -> Scope:
        values = {
            attributes.PURPOSE: subtask.description,
            attributes.PREDICTED_SECONDS: subtask.estimated_seconds,
            attributes.DECLARES: subtask.resource_access is not None,
        }
        scope = Scope(ScopeKind.BRANCH, subtask.id, self._scope, {key: one for key, one in values.items() if one})
        claims = self._graph.claims[self._graph.number[subtask.id]]
        if subtask.contract and claims:
            with own_work():
                claims = [*claims, *lanes.claims_in(subtask.contract, claims, self._graph.speller.workspace)]
        return scope.open(claims, site=site, nest=True)

    def undeclared_sharing(self, after_parallel_work: bool) -> str | None:
        if self._scope is None or (ledger := self._scope.run.ledger) is None:
            return None
        count = len(ledger.events)
        # Each look analyses the whole run, so a long serial run is looked at as it grows, not after every subtask.
        due = after_parallel_work or count < _ALWAYS_LOOK_BELOW or count > self._seen * _GROWTH
        if not due:
            return None
        fresh, self._seen = ledger.events[self._seen : count], count
        if not any(event[0] == Tag.ACCESS for event in fresh):
            return None
        findings = safely(self._findings_so_far, self._scope) or ()
        return next((one.message for one in findings if one.rule in _SHARING and one.severity is Severity.ERROR), None)

    def _findings_so_far(self, scope: Scope) -> tuple[Finding, ...]:
        with own_work():
            snapshot = scope.run.recorder.window.so_far(scope.run.ledger)
            return live.of_events(scope.run.id, snapshot, log.epoch, self._settings).findings


def _labels(check: Check, graph: Graph) -> Values:
    labels = {
        attributes.PLAN_ID: check.id,
        attributes.PROMPT_VERSION: check.tasks.prompt_version,
        attributes.MODEL: check.tasks.model,
        attributes.PREDICTED_SECONDS: check.predicted_seconds,
        attributes.COMMUTATIVE: list(filter(graph.rulebook.writes_commute, graph.rulebook.entries)),
    }
    return {key: one for key, one in labels.items() if one}
