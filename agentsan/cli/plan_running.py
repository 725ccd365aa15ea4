"""`agentsan plan run` and `agentsan plan integrate`."""

import argparse
import asyncio
import os
import signal
import sys
from dataclasses import replace

from agentsan import plan
from agentsan.cli import labels, output, plan_deciding, plan_output
from agentsan.config import fields
from agentsan.harness.plans import executor
from agentsan.model.findings import Report, Verdict
from agentsan.runner import children, in_process

_STDERR = 2


def run(options: argparse.Namespace) -> int:
    document_on_stdout = options.format != "text" and options.output in (None, "-")
    width = options.max_parallel
    interrupted: list[plan.Execution] = []
    chosen = executor.Options(
        eager=options.eager,
        max_parallel=executor.MAX_PARALLEL if width is None else fields.count(width, "--max-parallel"),
        store=options.store,
        stdout=_STDERR if document_on_stdout else None,
        labels=labels.as_attributes(options),
        on_interrupt=interrupted.append,
    )
    if not (check := plan_deciding.checked(options)).may_run:
        return plan_deciding.report(check, options)
    in_process.listeners.append(lambda report: None)  # Findings are shown once the baseline has been applied.
    try:
        with children.provided(trace=not options.no_trace) as tracing:
            children.try_tracer_now(tracing)
            done = asyncio.run(_interruptible(check, replace(chosen, tracing=tracing), options.file))
    except (asyncio.CancelledError, KeyboardInterrupt):
        for so_far in interrupted:
            _report(so_far, options)
        raise KeyboardInterrupt from None
    finally:
        in_process.listeners.pop()
    return _report(done, options)


def _report(done: plan.Execution, options: argparse.Namespace) -> int:
    # A run that failed or paused has not shown that a known finding is gone.
    ending = 0 if done.succeeded else done.exit_status or output.UNDECIDED
    runs = (replace(done.report, exit_status=ending),) if done.report else ()
    report, failure = output.against_baseline(Report(runs), options)
    if done.report is not None:
        done = replace(done, report=replace(report.runs[0], exit_status=done.report.exit_status))
    if done.report is not None and (done.report.verdict is not Verdict.CLEAN or done.report.ignored):
        output.write(sys.stderr, plan_output.findings_as_text(done.report))
    plan_output.deliver(done, options)
    if failure is not None:
        raise failure
    return output.UNDECIDED if done.remainder is not None else output.status(report, options, done.exit_status)


async def _interruptible(check: plan.Check, options: executor.Options, file: str) -> plan.Execution:
    """Commands have sessions of their own, so a signal reaches them only by cancelling the run, as Ctrl-C does."""
    site = (os.path.abspath(file), 0, "", "", "", 0, "")  # The declarations are there, not in any code.
    task = asyncio.create_task(executor.execute(check, None, options, site))
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    return await task


def integrate(options: argparse.Namespace) -> int:
    output.check_destination(options)
    result = plan.integrate(options.file, repository=options.repo, verify=options.verify, onto=options.onto)
    plan_output.deliver(result, options)
    return plan_output.STATUS[result.decision]
