"""Merges the reports of repeated runs into one, in which each cause appears once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentsan.harness.sandbox.stage import Take
from agentsan.model.findings import Finding, RunReport

#: These would blame the program for our own delays.
_TIME_RULES = ("wall-time-blowup", "blocked-loop")


@dataclass
class Merged:
    run: RunReport
    findings: list[tuple[Finding, Take]]  # Each with the take in which it was first seen.


def merge(takes: Sequence[Take]) -> list[Merged]:
    merged: dict[tuple[str, int], Merged] = {}
    seen_in: dict[str, set[int]] = {}
    for number, take in enumerate(takes):
        names: Counter[str] = Counter()
        steered = take.script.seed is not None or take.script.pauses
        for run in take.report.runs:
            names[run.name] += 1
            into = merged.setdefault((run.name, names[run.name]), Merged(run, []))
            into.run = _with_troubles(into.run, run)
            for finding in run.findings:
                if not (steered and finding.rule in _TIME_RULES):
                    seen_in.setdefault(finding.fingerprint, set()).add(number)
                    if min(seen_in[finding.fingerprint]) == number:
                        into.findings.append((finding, take))
    for one in merged.values() if len(takes) > 1 else ():
        one.findings = [
            (_counted(found, take, len(seen_in[found.fingerprint]), len(takes)), take) for found, take in one.findings
        ]
    return list(merged.values())


def _with_troubles(run: RunReport, other: RunReport) -> RunReport:
    return replace(
        run,
        exit_status=run.exit_status or other.exit_status,
        exception=run.exception or other.exception,
        blind_spots=tuple(dict.fromkeys(run.blind_spots + other.blind_spots)),
        losses=tuple(dict.fromkeys(run.losses + other.losses)),
    )


def _counted(finding: Finding, take: Take, runs: int, of: int) -> Finding:
    return replace(finding, details=finding.details | {"seen": {"runs": runs, "of": of, "seed": take.script.seed}})
