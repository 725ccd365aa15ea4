"""One finding in full: what can happen, the lines that show it, and the fix."""

from agentsan.dashboard import excerpts
from agentsan.dashboard.views import markup
from agentsan.dashboard.views.markup import Html, tag
from agentsan.model.findings import Evidence, Finding


def show(finding: Finding, workspace: str) -> None:
    prose = {
        "Why nothing prevents it": finding.explanation,
        "How it fails": finding.failure_mode,
        "What it can reach": finding.blast_radius,
        "Fix": finding.fix,
        "Proof": finding.proof,
        "Confidence": finding.confidence,
    }
    markup.show(
        tag("p", markup.badge(finding.severity), f" {finding.rule}: {finding.message}", style="title"),
        *(_evidence(line, workspace) for line in finding.evidence),
        tag("div", markup.facts(prose), style="prose"),
    )


def _evidence(line: Evidence, workspace: str) -> Html:
    place = f"{line.file}:{line.line} in {line.symbol}" if line.file else line.symbol
    said = tag("p", tag("b", line.branch), f" {line.mode} ", tag("span", place, style="quiet"))
    source = [
        tag("div", f"{number:>4}  {text.expandtabs(4)}", style="cited" * (number == line.line))
        for number, text in excerpts.around(line, workspace).items()
    ]
    return tag("div", said, tag("div", *source, style="source")) if source else said
