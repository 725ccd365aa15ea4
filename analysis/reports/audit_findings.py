"""Sections C to F of the audit report."""

from collections import Counter
from collections.abc import Iterable, Iterator

from agentsan.analysis.audit import sections
from agentsan.analysis.audit.sections import Section
from agentsan.analysis.overruns import amount
from agentsan.analysis.phrases import listed
from agentsan.analysis.reports.cases import Case, cases_in
from agentsan.analysis.reports.document import (
    Badge,
    Block,
    Card,
    Code,
    Facts,
    Folded,
    Heading,
    Link,
    Paragraph,
    Strong,
    Table,
    Text,
    joined,
    sentence,
)
from agentsan.analysis.reports.source_lines import is_python, place, source_line
from agentsan.model.findings import Cancellation, Confidence, Evidence, Finding, Report, RunReport

LEVELS = ("Cancel requested", "Task stopped", "Underlying call stopped", "No effect occurred")
_CONFIDENCE = {
    Confidence.CONFIRMED: "confirmed: the harm was seen to happen",
    Confidence.HIGH: "high: from what was recorded, whether or not this run came to harm",
    Confidence.INFERRED: "inferred: the trace lacks what would settle it, such as the order of its spans",
}


class Register:
    """Gives each finding its label, such as C1."""

    def __init__(self, report: Report) -> None:
        self.cases = sorted(cases_in(report), key=lambda case: sections.section_of(case.finding.rule).letter)
        self.open = [case for case in self.cases if case.reason is None]
        self._links: dict[tuple[str, str], Link] = {}
        counts: Counter[str] = Counter()
        for finding in (case.finding for case in self.open):
            counts[letter := sections.section_of(finding.rule).letter] += 1
            label = f"{letter}{counts[letter]}"
            self._links[finding.fingerprint, finding.severity] = Link(label, label.lower())

    def link(self, finding: Finding) -> Link:
        return self._links[finding.fingerprint, finding.severity]

    def links(self, findings: Iterable[Finding]) -> Text:
        links = sorted(map(self.link, findings), key=lambda link: (link.text[0], int(link.text[1:])))
        return joined(links)


def blocks(section: Section, report: Report, register: Register) -> Iterator[Block]:
    cases = [case for case in register.cases if sections.section_of(case.finding.rule) is section]
    found, suppressed = [one for one in cases if one.reason is None], [one for one in cases if one.reason is not None]
    if not found:
        whole = not any(run.losses for run in report.runs)
        yield Paragraph("No findings." if whole else "No findings in the part that was recorded.", quiet=True)
    yield from (_card(case, register, several=len(report.runs) > 1) for case in found)
    if section is sections.CANCELLATION:
        yield from _cancellations(report)
    elif section is sections.COST:
        yield from _spending(report)
    if suppressed:
        heads = "Rule", "Finding", "Where", "Why it is suppressed"
        yield Folded(f"{len(suppressed):,} suppressed", [Table(heads, [_suppressed(case) for case in suppressed])])


def _card(case: Case, register: Register, *, several: bool) -> Card:
    finding, link = case.finding, register.link(case.finding)
    facts: dict[str, Text] = {
        "Why": finding.explanation,
        "Failure mode": finding.failure_mode,
        "Blast radius": finding.blast_radius,
        "Confidence": _CONFIDENCE[finding.confidence],
        "Seen in": listed((f"{run.name} ({run.id})" for run in case.runs), 3) if several else "",
        "Smallest fix": Strong(sentence(finding.fix)),
        "Test to prove it": finding.proof,
    }
    tags = Badge(finding.severity, finding.severity), Code(finding.rule), f"fingerprint {finding.fingerprint}"
    rows = [_evidence(line, case.runs[0].workspace) for line in finding.evidence]
    content: list[Block] = [
        Heading(3, f"{link.text}. {finding.message}", link.anchor),
        Paragraph(joined(tags, " "), quiet=True),
        Table(("Branch", "Does", "File", "Symbol", "Source"), rows),
        Facts(facts),
    ]
    return Card(finding.severity, content)


def _evidence(line: Evidence, workspace: str) -> list[Text]:
    # The report is passed around, and a trace can name any file.
    source = source_line(line, workspace) if is_python(line, workspace) else ""
    return [line.branch, line.mode, line.file and Code(place(line)), line.symbol, source and Code(source)]


def _suppressed(case: Case) -> list[Text]:
    places = [Code(one) for one in dict.fromkeys(map(place, case.finding.evidence)) if one]
    return [Code(case.finding.rule), case.finding.message, joined(places), case.reason or ""]


def levels(cancellation: Cancellation) -> tuple[bool, ...]:
    return cancellation.requested, cancellation.task_stopped, cancellation.call_stopped, cancellation.no_effect


def _cancellations(report: Report) -> Iterator[Block]:
    several = len(report.runs) > 1
    rows = [[run.id if several else "", *_cancellation(one)] for run in report.runs for one in run.cancellations]
    if rows:
        yield Heading(3, "What is proved about each cancelled branch")
        yield Table(("Run", "Branch", "Cancelled at", *LEVELS, "Why no more is proved"), rows)
    else:
        yield Paragraph("No cancellation was recorded.", quiet=True)


def _cancellation(one: Cancellation) -> list[Text]:
    marks = [Badge("proved", "clean") if level else Badge("not proved", "warning") for level in levels(one)]
    name = one.branch if one.count == 1 else f"{one.branch} ({one.count:,} alike)"
    return [name, one.file and Code(f"{one.file}:{one.line}"), *marks, one.reason]


def _spending(report: Report) -> Iterator[Block]:
    several = len(report.runs) > 1
    yield Heading(3, "What was spent")
    rows = [[run.id if several else "", *row] for run in report.runs for row in _figures(run)]
    yield Table(("Run", "Dimension", "Spent", "Budget or prediction", "Share"), rows)


def _figures(run: RunReport) -> Iterator[list[Text]]:
    every = [(name, run.spend.get(name, 0), run.budget.get(name)) for name in sorted({*run.spend, *run.budget})]
    for name, spent, limit in [*every, ("seconds", round(run.wall_seconds, 2), run.predicted_seconds)]:
        yield [name, amount(spent), "" if limit is None else amount(limit), f"{spent / limit:.0%}" if limit else ""]
