"""The audit report: a summary, then sections A to G."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from agentsan.analysis.audit import sections
from agentsan.analysis.audit.changes import Change, changes_for, is_irreversible
from agentsan.analysis.audit.runs import Audit
from agentsan.analysis.phrases import by_severity, listed
from agentsan.analysis.reports import audit_findings, audit_map, audit_paths
from agentsan.analysis.reports.audit_findings import Register
from agentsan.analysis.reports.document import (
    Badge,
    Block,
    Bullets,
    Card,
    Code,
    Facts,
    Heading,
    Link,
    Paragraph,
    Strong,
    Table,
    Text,
    joined,
    lines,
    sentence,
)
from agentsan.model.findings import Finding, Report, RunReport, Severity

_MAP, _PATHS, _CHANGES = "A. Concurrency map", "B. Safe parallel and speculative paths", "G. Minimum changes"


def title(report: Report) -> str:
    return f"Concurrency audit of {listed((run.name for run in report.runs), 2) or 'no run'}"


def blocks(report: Report, audits: Sequence[Audit]) -> Iterator[Block]:
    register = Register(report)
    changes = changes_for([case.finding for case in register.open])
    yield Heading(1, title(report))
    yield from _summary(report, register, changes)
    yield Heading(2, _MAP, "a")
    if len(audits) < len(report.runs):
        yield Paragraph((f"A and B show {len(audits)} of the runs. For any other, use ", Code("agentsan report RUN")))
    for audit in audits:
        yield from _run_heading(audit, report)
        yield from audit_map.blocks(audit, register, level=3 + (len(report.runs) > 1))
    yield Heading(2, _PATHS, "b")
    for audit in audits:
        yield from _run_heading(audit, report)
        yield from audit_paths.blocks(audit, register)
    for section in sections.SECTIONS:
        yield Heading(2, f"{section.letter}. {section.title}", section.letter.lower())
        yield from audit_findings.blocks(section, report, register)
    yield Heading(2, _CHANGES, "g")
    yield from _changes(changes, register)


def _run_heading(audit: Audit, report: Report) -> Iterator[Block]:
    if len(report.runs) > 1:
        yield Heading(3, (f"Run {audit.report.name} ", Code(audit.report.id)))


def _summary(report: Report, register: Register, changes: list[Change]) -> Iterator[Block]:
    words = by_severity(case.finding for case in register.open) or ["no findings"]
    words += [f"{len(register.cases) - len(register.open):,} suppressed"] * (len(register.open) < len(register.cases))
    top: list[Block] = [Paragraph((Badge(report.verdict, report.verdict), " ", Strong(sentence(", ".join(words)))))]
    if changes:
        first = Strong("Start here: "), changes[0].text, " That cures ", register.links(changes[0].cures), ". "
        top.append(Paragraph((*first, Link("All changes, by value", "g"))))
    yield Card(report.verdict, top)
    yield Paragraph(joined(list(_contents(register)), " · "))
    index = [_index_row(case.finding, register) for case in register.open]
    yield Table(("Finding", "Severity", "Rule", "What can happen"), index)
    yield table_of_runs(report.runs)
    losses = dict.fromkeys(loss for run in report.runs for loss in run.losses)
    spots = dict.fromkeys(spot for run in report.runs for spot in run.blind_spots)
    gaps = [*((Strong("Incomplete: "), one) for one in losses), *((Strong("Blind spot: "), one) for one in spots)]
    if gaps:
        yield Card("incomplete", [Paragraph("This report does not cover the following."), Bullets(gaps)])


def _contents(register: Register) -> Iterator[Text]:
    yield from (Link("A. Map", "a"), Link("B. Safe paths", "b"))
    counts = Counter(sections.section_of(case.finding.rule) for case in register.open)
    yield from (Link(f"{one.letter}. {one.title} ({counts[one]})", one.letter.lower()) for one in sections.SECTIONS)
    yield Link("G. Changes", "g")


_RUN_HEADS = ("Run", "Id", "Verdict", "Started (UTC)", "Wall time", "Prompt", "Model", "Exit status")


def table_of_runs(runs: Sequence[RunReport]) -> Table:
    return Table(_RUN_HEADS, [_run_row(run) for run in runs])


def _run_row(run: RunReport) -> list[Text]:
    facts = run.prompt_version or "", run.model or "", str(run.exit_status or run.exception or "")
    verdict = Badge(run.verdict, run.verdict)
    return [run.name, Code(run.id), verdict, _moment(run.started), f"{run.wall_seconds:,.2f} s", *facts]


def _moment(seconds: float) -> str:
    try:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S") if seconds else ""
    except (OverflowError, OSError, ValueError):
        return ""


def _index_row(finding: Finding, register: Register) -> list[Text]:
    return [register.link(finding), Badge(finding.severity, finding.severity), Code(finding.rule), finding.message]


def _changes(changes: list[Change], register: Register) -> Iterator[Block]:
    if not changes:
        yield Paragraph("Nothing that was found needs a change.", quiet=True)
        return
    yield Paragraph("Ranked by the severity of what each cures. Harm that cannot be undone counts double.", quiet=True)
    for rank, change in enumerate(changes, 1):
        cures = [(register.link(one), f" {one.message}") for one in change.cures]
        proofs = list(dict.fromkeys(one.proof for one in change.cures))
        facts = {"Cures": lines(cures), "Why now": _worth(change), "Prove it": lines(proofs)}
        gravest = min((one.severity for one in change.cures), key=list(Severity).index)
        yield Card(gravest, [Heading(3, f"{rank}. {sentence(change.text)}"), Facts(facts)])


def _worth(change: Change) -> str:
    cured = listed(by_severity(change.cures))
    return f"{cured}; the harm cannot be undone." if any(map(is_irreversible, change.cures)) else f"{cured}."
