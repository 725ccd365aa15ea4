"""A run inside the program's own process: starts recording if need be, and analyses the run when it ends."""

import _thread
import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from agentsan import own_modules
from agentsan.config import settings
from agentsan.instrument import fake_files, imports, mocks, pythons, scopes, spans
from agentsan.instrument.ledgers import Ledger
from agentsan.instrument.log import log, own_work
from agentsan.instrument.meters import Meter
from agentsan.instrument.recorder import Recorder
from agentsan.instrument.scopes import Scope, Values
from agentsan.instrument.sites import Site
from agentsan.instrument.wrapping import safely
from agentsan.model import attributes
from agentsan.model.events import Mode, ScopeKind, Tag
from agentsan.model.findings import RunReport, Verdict
from agentsan.model.unpatched import os
from agentsan.runner import folders, labels

_guard = _thread.RLock()
#: The last of these hears of each run that is not clean, in place of standard error.
listeners: list[Callable[[RunReport], None]] = []
#: What a host, such as pytest, has every run carry for now.
hosts_values: Values = {}


@dataclass(frozen=True)
class Request:
    values: Values
    enforce: bool
    analyze: bool
    probes: bool
    store: str | None


class Run:
    """What `with agentsan.run() as run` gives."""

    def __init__(self, run_id: str) -> None:
        self.id = run_id
        self._report: RunReport | None = None
        self._analyse: Callable[[], RunReport] | None = None

    @property
    def report(self) -> RunReport | None:
        """None until the block has ended, and always with `analyze=False`."""
        if self._analyse is not None:
            with own_work():
                self._report, self._analyse = self._analyse(), None
        return self._report


def begin(name: str, request: Request, site: Site | None) -> Scope | None:
    """Bad settings raise, since the program asked for this run. Our own faults do not."""
    with own_work():
        workspace = working_folder()
        config = _settings(workspace)
    scope: Scope | None = safely(open_run, name, request, site, workspace, config)
    return scope


def working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return "/"


_settings = functools.lru_cache(maxsize=16)(settings.load)


def open_run(name: str, request: Request, site: Site | None, workspace: str, config: settings.Settings) -> Scope:
    if request.probes or request.analyze:
        own_modules.restore()
    parent = scopes.current_scope()
    with _guard:
        recorder = _recorder(request, workspace, config)
        log.runs += 1
        if request.probes:
            _probe(recorder)
    run = scopes.Run(folders.new_run_id(), recorder, probed=request.probes, around=parent.run if parent else None)
    run.handle, run.ledger = Run(run.id), recorder.window.open() if request.analyze else None
    run.on_end = functools.partial(_end, config=config)
    # Under the command, the settings' budget and prediction are the whole program's.
    defaults = labels.of_settings(config) if parent is None else {}
    values = {attributes.RUN_ID: run.id, attributes.WORKSPACE: workspace, **defaults, **hosts_values, **request.values}
    run.workflow = values.get(attributes.WORKFLOW_ID) or next(_workflows_around(parent), None)
    if run.workflow:
        values[attributes.WORKFLOW_ID] = run.workflow
        if request.analyze and not scopes.outermost:
            _announce(run, run.workflow)
    meter = Meter(name, labels.budget_in(values)) if request.enforce else None
    scope = Scope(ScopeKind.RUN, name, parent, values, run).open(site=site, nest=True, meter=meter)
    if request.probes:
        pythons.note_if_newer()
        fake_files.note_if_active()
        imports.note_second_copies()
    return scope


def _workflows_around(scope: Scope | None) -> Iterator[str]:
    while scope is not None:
        if scope.kind is ScopeKind.RUN and (workflow := scope.values.get(attributes.WORKFLOW_ID)):
            yield workflow
        scope = scope.parent


def _announce(run: scopes.Run, workflow: str) -> None:
    with own_work():
        from agentsan.store import workflows

        if (source := _source(run)) is not None:
            workflows.begin(source, workflow, run.id)


def _source(run: scopes.Run) -> Path | None:
    return Path(run.recorder.sink.path).parent if run.recorder.sink.path else None


def _recorder(request: Request, workspace: str, config: settings.Settings) -> Recorder:
    recorder = Recorder.current
    if recorder is None:
        session = folders.new_run_id()
        with own_work():
            folders.warn_of_bad_url(request.store, _warn)
            folder = folders.trace_folder(folders.store_path(request.store), session, _warn)
        identity = {attributes.RUN_ID: session, attributes.WORKSPACE: workspace}
        recorder = Recorder(str(folder) if folder else None, identity, config.tools)
    elif not scopes.outermost:
        recorder.tools = config.tools
    recorder.export()
    return recorder


def _probe(recorder: Recorder) -> None:
    log.keeping += 1
    log.tell_afresh()
    if not scopes.outermost:
        from agentsan.instrument import latecomers

        with nullcontext() if log.on else mocks.set_aside():
            if recorder.probe():
                latecomers.catch_up()
        latecomers.adopt_current_task()


def _end(scope: Scope, config: settings.Settings) -> None:
    run = scope.run
    run.open = urgent = False
    try:
        if run.ledger is not None:
            ledger, run.ledger = run.recorder.window.close(run.ledger), None
            run.handle._analyse = functools.partial(_analyse, run.id, ledger, config, _source(run))
            # Later runs of its workflow must know what it did, whether or not anyone asks for its report.
            urgent = bool(run.workflow or run.has_threads) and _has_effects(ledger)
    finally:
        with _guard:
            log.runs -= 1
            log.keeping -= run.probed
    report = run.handle.report if urgent or not scopes.outermost else None
    if not scopes.outermost and report is not None and report.verdict is not Verdict.CLEAN:
        (listeners[-1] if listeners else _print)(report)


def _has_effects(ledger: Ledger) -> bool:
    return bool(ledger.scopes) or any(event[0] == Tag.ACCESS and event[5] == Mode.EFFECT for event in ledger.events)


def _analyse(run_id: str, ledger: Ledger, config: settings.Settings, source: Path | None) -> RunReport:
    own_modules.restore()
    report = analyse_alone(run_id, ledger, config)
    if not report.workflow_id and not report.workflow_effects:
        return report
    from agentsan.runner import workflows

    return workflows.with_earlier(report, source, config)


def analyse_alone(run_id: str, ledger: Ledger, config: settings.Settings) -> RunReport:
    from agentsan.analysis import live

    if ledger.scopes:
        return live.of_spans(run_id, spans.encode(spans.of_scope(scope, "") for scope in ledger.scopes), config)
    return live.of_events(run_id, ledger, log.epoch, config)


def _print(report: RunReport) -> None:
    from agentsan.analysis.reports import as_text
    from agentsan.model.findings import Report

    with own_work():
        _write(as_text.render(Report((report,))))


def _warn(text: str) -> None:
    _write(f"agentsan: {text}\n")


def _write(text: str) -> None:
    with suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(text)
