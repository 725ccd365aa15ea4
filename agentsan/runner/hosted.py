"""A run that a host, such as pytest, opens around other people's code and reports on by itself."""

import functools
import time
from concurrent.futures import Future
from typing import Any

from agentsan.config.settings import Settings
from agentsan.instrument import probes, scopes, strands
from agentsan.instrument.log import log, own_work
from agentsan.instrument.patching import Args, observe
from agentsan.instrument.scopes import Scope, Values
from agentsan.instrument.sites import Site
from agentsan.instrument.wrapping import finish
from agentsan.model import attributes
from agentsan.model.findings import RunReport
from agentsan.runner import folders, in_process

_GRACE_SECONDS, _POLL_SECONDS = 5, 0.005
_clock, _sleep = time.monotonic, time.sleep  # Tests replace both.
_abandoned: list[Future[Any]] = []


def follow_order() -> None:
    """Called before that code is imported, so that its locks and pools are seen being made. Nothing is kept yet."""
    if not log.on:
        strands.begin()
        probes.install(children=False)  # Spelt as the recorder spells it, or its cache would let both calls through.
        log.on = True


@functools.cache
def _follow_abandoned_jobs() -> None:
    def note(args: Args, outcome: object, _: object) -> None:
        if in_process.hosts_values and args[0]._state == "RUNNING":
            _abandoned.append(args[0])

    observe(Future, "cancel", after=note)
    observe(Future, "result", failed=note)


class HostedRun:
    def __init__(self, name: str, site: Site, values: Values, config: Settings, store: str, *, enforce: bool) -> None:
        request = in_process.Request(values, enforce=enforce, analyze=True, probes=True, store=store)
        self._config = config
        self._heard: list[RunReport] = []
        with own_work():
            workspace = in_process.working_folder()
            _follow_abandoned_jobs()
        # Tests reuse workflow ids, among themselves and from day to day, so a workflow lasts only as long as its test.
        in_process.hosts_values[attributes.WORKFLOW_MEMORY] = folders.new_run_id()
        self.scope: Scope = in_process.open_run(name, request, site, workspace, config)
        self.scope.resume()
        in_process.listeners.append(self._heard.append)

    def outlast_abandoned_jobs(self) -> bool:
        """What a job does after its timeout is the point of the check, and may come after the last line of a test."""
        deadline = _clock() + _GRACE_SECONDS
        with own_work():
            while any(job._state == "RUNNING" for job in _abandoned):
                if _clock() > deadline:
                    return False
                _sleep(_POLL_SECONDS)
        return True

    def end(self, error: BaseException | None) -> None:
        try:
            finish(self.scope, error)
        finally:
            self.scope.suspend()
            in_process.listeners.pop()
            in_process.hosts_values.clear()
            _abandoned.clear()

    def reports(self) -> list[RunReport]:
        """Its own, as far as it has come, then those of the runs that were opened inside it and were not clean."""
        run = self.scope.run
        own = self._so_far(run) if run.open else run.handle.report
        return [own, *(report for report in self._heard if report.id != run.id)]

    def _so_far(self, run: scopes.Run) -> RunReport:
        with own_work():
            return in_process.analyse_alone(run.id, run.recorder.window.so_far(run.ledger), self._config)
