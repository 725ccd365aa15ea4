"""The report for a person at a terminal."""

from collections import Counter
from collections.abc import Iterator

from agentsan.analysis import downstream
from agentsan.analysis.phrases import by_severity, printable
from agentsan.analysis.reports import staging_text
from agentsan.analysis.reports.source_lines import place, source_line
from agentsan.model import spending
from agentsan.model.findings import Finding, Report, RunReport, Severity, Verdict

_BOLD, _DIM, _RED, _GREEN, _YELLOW, _CYAN = "1", "2", "1;31", "1;32", "1;33", "1;36"
_SEVERITY = {Severity.ERROR: _RED, Severity.WARNING: _YELLOW, Severity.NOTE: _CYAN}
_VERDICT = {Verdict.FINDINGS: _RED, Verdict.INCOMPLETE: _YELLOW, Verdict.CLEAN: _GREEN}


def render(report: Report, *, colour: bool = False) -> str:
    writer = _Writer(colour)
    return "".join(f"{line}\n" for line in writer.report(report))


class _Writer:
    def __init__(self, colour: bool) -> None:
        self._colour = colour

    def _paint(self, text: str, style: str = "") -> str:
        text = printable(text)
        return f"\x1b[{style}m{text}\x1b[0m" if self._colour and style else text

    def report(self, report: Report) -> Iterator[str]:
        """The last line is the verdict on the whole, which need not be that on the last run."""
        for dimension in _idle_budgets(report):
            yield self._paint(f"note: nothing spent any `{dimension}`, so that budget checked nothing", _DIM)
        for run in report.runs:
            yield from self._run(run, alone=len(report.runs) == 1)
        if len(report.runs) > 1:
            yield f"agentsan: {self._paint(_tally(report), _VERDICT[report.verdict])}"

    def _run(self, run: RunReport, *, alone: bool) -> Iterator[str]:
        for finding in run.findings:
            yield from self._finding(finding, run.workspace)
            yield ""
        yield from map(self._paint, staging_text.of_sandbox(run.sandbox))
        for one in run.ignored:
            yield self._paint(f"ignored[{one.finding.rule}] {one.finding.message} ({one.reason})", _DIM)
        for spot in run.blind_spots:
            yield f"{self._paint('blind spot:', _CYAN)} {self._paint(spot)}"
        for loss in run.losses:
            yield f"{self._paint('incomplete:', _YELLOW)} {self._paint(loss)}"
        # A program that fails at its first import has no races either. Several runs share their program's status.
        failed = run.verdict is Verdict.CLEAN and (run.failed if alone else bool(run.exception))
        verdict = self._paint(_outcome(run, failed=failed), _YELLOW if failed else _VERDICT[run.verdict])
        yield f"agentsan: {verdict} {self._paint(f'({_facts(run)})', _DIM)}"

    def _finding(self, finding: Finding, workspace: str) -> Iterator[str]:
        head = self._paint(f"{finding.severity}[{finding.rule}]", _SEVERITY[finding.severity])
        yield f"{head} {self._paint(finding.message, _BOLD)}"
        rows = [(one.mode, one.branch, place(one), source_line(one, workspace)) for one in finding.evidence]
        widths = [max((len(row[column]) for row in rows), default=0) for column in range(3)]
        for *cells, source in rows:
            padded = "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
            yield f"  {self._paint(padded)}  {self._paint(source, _DIM)}".rstrip()
        if finding.explanation:
            yield f"  {self._paint(finding.explanation)}"
        if reach := downstream.summary(finding):
            yield f"  Downstream: {self._paint(reach)}."
        yield from (f"  {self._paint(line)}" for line in staging_text.of_finding(finding))
        yield f"  {self._paint('Fix:', _GREEN)} {self._paint(finding.fix)}"


def _idle_budgets(report: Report) -> list[str]:
    """A budget may be in any dimension, so one for `max_tokens` is accepted, and is never exceeded."""
    budgeted = {dimension for run in report.runs for dimension in run.budget}
    spent = {dimension for run in report.runs for dimension in run.spend}
    return sorted(budgeted - spent - {*spending.BUILT_IN})


def _tally(report: Report) -> str:
    counts = Counter(run.verdict for run in report.runs)
    words = {Verdict.FINDINGS: "with findings", Verdict.INCOMPLETE: "incomplete", Verdict.CLEAN: "clean"}
    parts = [f"{counts[one]:,} {word}" for one, word in words.items() if counts[one]]
    return f"{len(report.runs):,} runs: {', '.join(parts)}"


def _outcome(run: RunReport, *, failed: bool) -> str:
    words = by_severity(run.findings) + ([f"{len(run.ignored)} suppressed"] if run.ignored else [])
    verdict = "clean as far as it ran" if failed else run.verdict
    return ", ".join(words if run.verdict is Verdict.FINDINGS else [verdict, *words])


def _facts(run: RunReport) -> str:
    facts = [run.name, f"{run.wall_seconds:.2f} s"]
    counts = {"model call": run.usage.model_calls, "tool call": run.usage.tool_calls, "token": run.spend.get("tokens")}
    facts += [f"{count:,.0f} {what}{'s' * (count != 1)}" for what, count in counts.items() if count]
    if cost := run.spend.get("cost"):
        facts.append(f"${cost:.4f}")
    if run.exception:
        facts.append(f"raised {run.exception}")
    if run.exit_status:
        facts.append(f"exit status {run.exit_status}")
    return ", ".join(facts)
