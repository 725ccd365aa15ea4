"""What sections A and B of the audit report say about speculation."""

from collections.abc import Iterator

from agentsan.analysis.audit.runs import Audit
from agentsan.analysis.audit.sections import SPECULATION_RULES
from agentsan.analysis.audit.speculations import Speculation
from agentsan.analysis.phrases import listed
from agentsan.analysis.reports.audit_findings import Register
from agentsan.analysis.reports.document import Block, Bullets, Card, Code, Heading, Paragraph, Strong, Table, Text
from agentsan.analysis.reports.source_lines import place
from agentsan.model.findings import Finding

_HEADS = ("Speculation", "Begins at", "Candidates", "Selected", "Because", "Revalidation", "Findings")


def table(audit: Audit, register: Register, level: int) -> Iterator[Block]:
    if audit.speculations:
        yield Heading(level, "Speculations")
        yield Table(_HEADS, [_row(one, audit, register) for one in audit.speculations])


def _row(one: Speculation, audit: Audit, register: Register) -> list[Text]:
    candidates = listed(branch.name for branch in one.candidates)
    cited = register.links(finding for finding in audit.report.findings if _concerns(finding, one))
    winner = "none" if one.winner is None else Strong(one.winner)
    return [one.name, Code(place(one.origin)), candidates, winner, one.evidence, _revalidation(one), cited]


def _revalidation(one: Speculation) -> str:
    if one.checks is None:
        return "none"
    return f"{'passed' if one.passed else 'failed'}, checking {listed(one.checks) or 'nothing'}"


def _concerns(finding: Finding, one: Speculation) -> bool:
    if any(branch.is_cited_by(finding) for candidate in one.candidates for branch in candidate.tree()):
        return True
    return finding.rule in SPECULATION_RULES and any((line.file, line.line) in one.lines for line in finding.evidence)


def safe(audit: Audit) -> Iterator[Block]:
    """Only where no rule of speculation fired in the run at all, or each finding is plainly another's."""
    every = (*audit.report.findings, *(one.finding for one in audit.report.ignored))
    faults = [finding for finding in every if finding.rule in SPECULATION_RULES]
    if not all(any(_concerns(finding, one) for one in audit.speculations) for finding in faults):
        return
    doubtful = {branch for path in audit.paths for branch in set(path.fan_out.members) - set(path.safe)}
    for one in audit.speculations:
        if doubtful.isdisjoint(one.candidates) and not any(_concerns(finding, one) for finding in faults):
            yield Card("clean", [Paragraph(("Speculation ", Strong(one.name))), Bullets(list(_reasons(one)))])


def _reasons(one: Speculation) -> Iterator[str]:
    names = [branch.name for branch in one.candidates]
    yield f"No candidate ({listed(names)}) overwrote another's work, or made an effect before it was selected."
    if one.winner is None:
        yield "None was selected, so nothing was committed."
        return
    losers = listed(name for name in names if name != one.winner)
    yield f"{one.winner} was selected" + (f", and builds on nothing that {losers} wrote." if losers else ".")
    yield f"Revalidation: {_revalidation(one)}. No stale commit followed."
