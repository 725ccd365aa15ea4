"""The baseline: a file of known findings, so that only new ones fail."""

import json
import os
from dataclasses import replace
from math import inf
from pathlib import Path

import msgspec

from agentsan.analysis import fingerprints
from agentsan.model.errors import UsageError
from agentsan.model.findings import IN_BASELINE, Finding, Ignored, Report, RunReport, Severity
from agentsan.store import publishing

_SCHEMA = 1
_WORST_FIRST = list(Severity)
#: Spending varies from run to run, so a known overrun is new only once it has grown by more than this.
_GROWTH = 2


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """It holds no line number, and its figure is kept, so that the file changes only when the findings do."""

    fingerprint: str
    rule: str = ""
    severity: Severity | None = None
    run: str = ""
    functions: tuple[str, ...] = ()
    reason: str = ""  # A person's own, which updates keep.
    factor: float | None = None  # How many times its budget was spent.


class _File(msgspec.Struct):
    findings: list[Entry]
    schema: int = _SCHEMA


def load(path: str, *, updating: bool, dashes: str = "--") -> list[Entry]:
    """`dashes` is how the caller's options begin, for the errors that name them."""
    where = f"{dashes}baseline {path}"
    try:
        data = Path(path).read_bytes()
        found = msgspec.convert(json.loads(data), _File) if data.strip() else _File([])
    except FileNotFoundError:
        if updating:
            return []
        raise UsageError(f"{where}: there is no such file; add {dashes}update-baseline to make it") from None
    except OSError as error:
        raise UsageError(f"{where}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{where}: this is not a baseline ({error}); mend it or delete it") from None
    if found.schema > _SCHEMA:
        raise UsageError(f"{where}: it has schema {found.schema}, which needs a newer agentsan")
    return found.findings


def apply(report: Report, entries: list[Entry]) -> Report:
    known = {entry.fingerprint: entry for entry in sorted(entries, key=_worst_last)}
    return replace(report, runs=tuple(_without(run, known) for run in report.runs))


def _gravity(one: Entry | Finding) -> int:
    return _WORST_FIRST.index(one.severity or Severity.ERROR)


def _worst_last(entry: Entry) -> tuple[int, float]:
    return -_gravity(entry), entry.factor or inf


def _without(run: RunReport, known: dict[str, Entry]) -> RunReport:
    """A known warning that has become an error is new."""
    new, old = [], []
    for finding in run.findings:
        if not (entry := known.get(finding.fingerprint)) or _gravity(finding) < _gravity(entry):
            new.append(finding)
        elif _has_grown(_factor(finding), entry.factor):
            why = f"The baseline knows it at {entry.factor:g}x, and it has more than doubled."
            new.append(replace(finding, explanation=f"{finding.explanation} {why}"))
        else:
            old.append(Ignored(f"{IN_BASELINE}: {entry.reason}" if entry.reason else IN_BASELINE, finding))
    return replace(run, findings=tuple(new), ignored=(*run.ignored, *old))


def _factor(finding: Finding) -> float | None:
    """Of a budget only. Times depend on the machine."""
    return finding.details.get("factor") if "dimension" in finding.details else None


def _has_grown(factor: float | None, known: float | None) -> bool:
    return bool(factor and known and factor > known * _GROWTH)


def updated(report: Report, entries: list[Entry]) -> list[Entry]:
    """Only a run that went to its end shows that a finding has gone, and only for runs of its name."""
    cut_short = {run.name for run in report.runs if run.losses or run.failed}
    whole = {run.name for run in report.runs} - cut_short
    reasons = {entry.fingerprint: entry.reason for entry in entries if entry.reason}
    found = [_entry(one, run, reasons.get(one.fingerprint, "")) for run in report.runs for one in run.findings]
    before = {_key(one): one for one in entries}
    merged = {key: one for key, one in before.items() if one.run not in whole}
    merged |= {_key(one): _steadied(one, before.get(_key(one))) for one in sorted(found, key=_worst_last)}
    return [merged[key] for key in sorted(merged)]


def _key(entry: Entry) -> tuple[str, str, str]:
    return entry.run, entry.rule, entry.fingerprint


def _steadied(entry: Entry, before: Entry | None) -> Entry:
    if before is None or not before.factor or _has_grown(entry.factor, before.factor):
        return entry
    return msgspec.structs.replace(entry, factor=before.factor)


def _entry(finding: Finding, run: RunReport, reason: str) -> Entry:
    lines = (line for line in fingerprints.steady(finding) if not os.path.isabs(line.file))
    functions = sorted({f"{line.file}:{line.symbol}" for line in lines})
    return Entry(
        finding.fingerprint, finding.rule, finding.severity, run.name, tuple(functions), reason, _factor(finding)
    )


def save(path: str, entries: list[Entry], *, dashes: str = "--") -> None:
    text = json.dumps({"schema": _SCHEMA, "findings": msgspec.to_builtins(entries)}, indent=2) + "\n"
    try:
        publishing.replace(Path(os.path.realpath(path)), text.encode())
    except OSError as error:
        raise UsageError(f"{dashes}baseline {path} cannot be written ({error.strerror})") from None
