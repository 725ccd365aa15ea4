"""`agentsan plan run` and `agentsan plan integrate`."""

import argparse
import asyncio
import signal

from agentsan import plan
from agentsan.cli import labels, output, plan_deciding, plan_output
from agentsan.harness.plans import as_text, executor
from agentsan.model.findings import Verdict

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
    for number in (signal.SIGTERM, signal.SIGHUP):  # As Ctrl-C does, these must stop the commands too.
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    done = asyncio.run(executor.execute(check, None, chosen))
    plan_output.deliver(done, as_text.execution, options)
    return _status(done)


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
