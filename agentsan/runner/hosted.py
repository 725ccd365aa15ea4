"""A run that a host, such as pytest, opens around other people's code and reports on by itself."""

import os

from agentsan.config.settings import Settings
from agentsan.instrument import probes, scopes, strands
from agentsan.instrument.log import log, own_work
from agentsan.instrument.scopes import Scope, Values
from agentsan.instrument.sites import Site
from agentsan.instrument.wrapping import finish
from agentsan.model.findings import RunReport
from agentsan.runner import in_process


def follow_order() -> None:
    """Called before that code is imported, so that its locks and pools are seen being made. Nothing is kept yet."""
    if not log.on:
        strands.begin()
        probes.install(children=False)  # Spelt as the recorder spells it, or its cache would let both calls through.
        log.on = True


class HostedRun:
    def __init__(self, name: str, site: Site, values: Values, config: Settings, store: str, *, enforce: bool) -> None:
        request = in_process.Request(values, enforce=enforce, analyze=True, probes=True, store=store)
        self._config = config
        self._heard: list[RunReport] = []
        with own_work():
            workspace = os.getcwd()
        self.scope: Scope = in_process._begin(name, request, site, workspace, config)
        self.scope.resume()
        in_process.listeners.append(self._heard.append)

    def end(self, error: BaseException | None) -> None:
        try:
            finish(self.scope, error)
        finally:
            self.scope.suspend()
            in_process.listeners.pop()

    def reports(self) -> list[RunReport]:
        """Its own, as far as it has come, then those of the runs that were opened inside it and were not clean."""
        run = self.scope.run
        own = self._so_far(run) if run.open else run.handle.report
        return [own, *(report for report in self._heard if report.id != run.id)]

    def _so_far(self, run: scopes.Run) -> RunReport:
        with own_work():
            return in_process._analyse_alone(run.id, run.recorder.window.so_far(run.ledger), self._config)
