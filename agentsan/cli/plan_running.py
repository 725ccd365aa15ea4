"""`agentsan plan run` and `agentsan plan integrate`."""

import argparse
import asyncio
import os
import signal
from dataclasses import replace

from agentsan import plan
from agentsan.cli import labels, output, plan_deciding, plan_output
from agentsan.harness.plans import as_text, executor
from agentsan.model.findings import Verdict
from agentsan.runner import children

_STDERR = 2


def run(options: argparse.Namespace) -> int:
    json_on_stdout = options.format == "json" and options.output in (None, "-")
    chosen = executor.Options(
        eager=options.eager,
        max_parallel=executor.MAX_PARALLEL if options.max_parallel is None else options.max_parallel,
        store=options.store,
        stdout=_STDERR if json_on_stdout else None,
        labels=labels.as_attributes(options),
    )
    if not (check := plan_deciding.checked(options)).may_run:
        return plan_deciding.report(check, options)
    try:
        with children.provided(trace=not options.no_trace) as tracing:
            children.try_tracer_now(tracing)
            done = asyncio.run(_interruptible(check, replace(chosen, tracing=tracing), options.file))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    plan_output.deliver(done, as_text.execution, options)
    return _status(done)


async def _interruptible(check: plan.Check, options: executor.Options, file: str) -> plan.Execution:
    """Commands have sessions of their own, so a signal reaches them only by cancelling the run, as Ctrl-C does."""
    site = (os.path.abspath(file), 0, "", "", "", 0, "")  # The declarations are there, not in any code.
    task = asyncio.create_task(executor.execute(check, None, options, site))
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    return await task


def _status(done: plan.Execution) -> int:
    verdict = done.report.verdict if done.report else Verdict.INCOMPLETE
    if done.remainder is not None:
        return output.UNDECIDED
    if verdict is Verdict.FINDINGS:
        return output.FINDINGS
    return done.exit_status or (output.UNDECIDED if verdict is Verdict.INCOMPLETE else 0)


def integrate(options: argparse.Namespace) -> int:
    output.check_destination(options)
    result = plan.integrate(options.file, repository=options.repo, verify=options.verify, onto=options.onto)
    plan_output.deliver(result, as_text.integration, options)
    return plan_output.STATUS[result.decision]
