"""The findings of all the runs in a report, with each cause once."""

from dataclasses import dataclass

from agentsan.model.findings import Finding, Report, RunReport, Severity


@dataclass(frozen=True, slots=True, eq=False)
class Case:
    finding: Finding
    reason: str | None  # Why it is suppressed.
    runs: list[RunReport]


def cases_in(report: Report) -> list[Case]:
    """The gravest first, and the suppressed last."""
    found: dict[object, Case] = {}
    for run in report.runs:
        every = [*((one, None) for one in run.findings), *((one.finding, one.reason) for one in run.ignored)]
        for finding, reason in every:
            # Suppressed findings of one run can share a fingerprint.
            key = finding.fingerprint, finding.severity, reason, None if reason is None else finding.evidence
            found.setdefault(key, Case(finding, reason, [])).runs.append(run)
    worst_first = list(Severity)
    return sorted(found.values(), key=lambda case: (case.reason is not None, worst_first.index(case.finding.severity)))
