"""Runs a checked plan under the recorder."""

import inspect
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from agentsan.analysis.reports import as_json
from agentsan.config import fields, settings
from agentsan.harness.plans import checker, gate, remainder, task_files
from agentsan.harness.plans.checker import Check
from agentsan.harness.plans.dispatch_log import DispatchLog, Entry, Outcome, Status
from agentsan.harness.plans.dispatcher import Dispatcher
from agentsan.harness.plans.problems import OnConflict
from agentsan.harness.plans.recording import Recording
from agentsan.harness.plans.schedule import Schedule
from agentsan.harness.plans.tasks import Risk, Subtask
from agentsan.harness.plans.workers import CommandFailed, Handlers, Workers
from agentsan.instrument.sites import Site, here
from agentsan.model.findings import Report, RunReport
from agentsan.store import location, plan_logs

MAX_PARALLEL = 64


class NotRunnable(Exception):
    """The plan was rejected, or waits for a person. Nothing was started."""

    def __init__(self, check: Check) -> None:
        super().__init__(check)
        self.check = check

    def __str__(self) -> str:
        check = self.check
        if check.plan is not None:
            return f"plan {check.id} waits for a person; run `agentsan plan approve {check.id}`"
        refusal = check.answer if check.answer and not check.answer.approved else None
        return f"plan {check.id} is rejected: {f'{refusal.who} refused it' if refusal else check.problems[0].message}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    eager: bool = False
    max_parallel: int = MAX_PARALLEL
    store: str | None = None
    stdout: int | None = None
    tracing: Mapping[str, Any] | None = None
    labels: Mapping[str, Any] = field(default_factory=dict)  # Span attributes of the run.
    on_interrupt: "Callable[[Execution], object] | None" = None  # Hears how far it got, before the interrupt is raised.


@dataclass(frozen=True, slots=True, kw_only=True)
class Execution:
    check: Check
    outcomes: Mapping[str, Outcome]
    log: tuple[Entry, ...]
    report: RunReport | None
    remainder: Check | None = None  # What waits for a person, if the run paused.
    remainder_file: Path | None = None
    log_file: Path | None = None

    @property
    def succeeded(self) -> bool:
        return all(one.status is Status.SUCCEEDED for one in self.outcomes.values())

    @property
    def exit_status(self) -> int:
        """That of the first subtask that failed: its command's own, or else 1."""
        errors = (one.error for one in self.outcomes.values() if one.error is not None)
        return next((error.status if isinstance(error, CommandFailed) else 1 for error in errors), 0)

    @property
    def results(self) -> dict[str, Any]:
        """What each handler that succeeded returned."""
        return {name: one.result for name, one in self.outcomes.items() if one.status is Status.SUCCEEDED}

    def as_dict(self) -> dict[str, Any]:
        """The keys of a check and of a run's report, with what happened."""
        rest = self.remainder and {"id": self.remainder.id, "file": self.remainder_file and str(self.remainder_file)}
        return {
            **self.check.as_dict(),
            **as_json.as_dict(Report((self.report,) if self.report else ())),
            "exit_status": self.exit_status,
            "subtasks": [one.as_dict() for one in self.outcomes.values()],
            "dispatch_log": [asdict(entry) for entry in self.log],
            "remainder": rest,
        }


async def execute(check: Check, handlers: Handlers, options: Options, site: Site | None = None) -> Execution:
    if not check.may_run or check.plan is None or check.graph is None:
        raise NotRunnable(check)
    workers = Workers(handlers, check.id, options.stdout, options.tracing)
    workers.require_work_for(check.tasks)
    width = fields.count(options.max_parallel, "max_parallel")
    schedule = Schedule(check.graph, check.plan, check.tasks.profile, eager=options.eager)
    recording = Recording(check, check.graph, dict(options.labels), site or here(), options.store)

    async def work(subtask: Subtask) -> object:
        with recording.branch(subtask, _site_of(workers.handler_for(subtask))):
            return await workers.do(subtask)

    may_pause = check.tasks.risk is Risk.HIGH
    dispatcher = Dispatcher(schedule, work, recording.undeclared_sharing, width=width, may_pause=may_pause)
    try:
        with recording.run(is_whole_program=options.on_interrupt is not None):
            await dispatcher.run()
    except BaseException:  # An interrupted run is the one whose log is most wanted.
        _, so_far = _logged(check, dispatcher.log, recording.report, options.store)
        if options.on_interrupt is not None:
            options.on_interrupt(so_far)
        raise
    name, done = _logged(check, dispatcher.log, recording.report, options.store)
    why = f"the rest of run {name}, paused because {dispatcher.sharing}"
    return _with_remainder(done, schedule, why, options.store)


def _logged(check: Check, log: DispatchLog, report: RunReport | None, store: str | None) -> tuple[str, Execution]:
    """Saves the log, under the name that it gives."""
    name = report.id if report else location.new_id()
    lines = "".join(json.dumps(asdict(entry)) + "\n" for entry in log.entries)
    file = _save(store, name + plan_logs.DISPATCH_LOG, lines)
    return name, Execution(check=check, outcomes=log.outcomes, log=tuple(log.entries), report=report, log_file=file)


def _site_of(handler: Any) -> Site | None:
    code = getattr(handler and inspect.unwrap(handler), "__code__", None)
    return code and (code.co_filename, code.co_firstlineno, code.co_qualname, "", "", 0, "")


def _with_remainder(done: Execution, schedule: Schedule, why: str, store: str | None) -> Execution:
    if (tasks := remainder.of(done.check.tasks, schedule, dict(done.outcomes), why)) is None:
        return done
    rest = checker.judge(tasks, OnConflict.SERIALIZE, settings.load(), os.getcwd())
    gate.record(rest, store, proposed=False)
    file = _save(store, rest.id + plan_logs.REMAINDER, task_files.as_file(tasks))
    return replace(done, remainder=rest, remainder_file=file)


def _save(store: str | None, name: str, text: str) -> Path | None:
    try:
        return plan_logs.save(location.locate(store), name, text)
    except OSError as error:
        gate.warn(f"{name} cannot be written to the store ({error.strerror})")
        return None
