"""Where the result of a `plan` command goes, in which format, and the exit status that goes with a decision."""

import argparse
import json
import sys

from agentsan import __version__
from agentsan.cli import output, rendering
from agentsan.harness.plans import as_text
from agentsan.harness.plans.checker import Check
from agentsan.harness.plans.executor import Execution
from agentsan.harness.plans.integration import Integration
from agentsan.harness.plans.problems import Decision
from agentsan.model.findings import Report, RunReport

STATUS = {
    Decision.ACCEPTED: 0,
    Decision.SERIALIZED: 0,
    Decision.ESCALATED: output.UNDECIDED,
    Decision.REJECTED: output.FINDINGS,
}

Result = Check | Execution | Integration


def deliver(result: Result, options: argparse.Namespace) -> None:
    text = _rendered(result, options)
    if output.send(lambda colour: text, options, sys.stdout) and sys.stderr is not None and sys.stderr.isatty():
        output.warn(f"the report is in {options.output}")


def _rendered(result: Result, options: argparse.Namespace) -> str:
    if options.format == "json":
        return json.dumps(result.as_dict(), indent=2) + "\n"
    if options.format == "sarif":
        from agentsan.harness.plans import as_sarif

        plan, baseline = getattr(options, "plan", None), getattr(options, "baseline", None)
        return as_sarif.render(result, options.file, plan, __version__, has_baseline=baseline is not None)
    if options.format in rendering.AUDITS:
        return _page(result, options)
    if isinstance(result, Execution):
        filed = options.output not in (None, "-")  # Otherwise the findings are beside it, on standard error.
        return as_text.execution(result) + ("\n" + findings_as_text(result.report) if filed and result.report else "")
    return as_text.check(result) if isinstance(result, Check) else as_text.integration(result)


def findings_as_text(run: RunReport) -> str:
    from agentsan.analysis.reports import as_text

    return as_text.render(Report((run,)))


def _page(result: Result, options: argparse.Namespace) -> str:
    from agentsan.harness.plans import as_document

    blocks = list(as_document.blocks(result))
    if isinstance(result, Execution) and result.report is not None:
        blocks += rendering.audit_blocks(Report((result.report,)), options)
    return rendering.page(as_document.title(result), blocks, options)
