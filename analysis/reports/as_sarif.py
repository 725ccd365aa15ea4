"""The report as SARIF 2.1.0, for code scanning. All runs go into one SARIF run, with each fingerprint once."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from agentsan.analysis.phrases import printable
from agentsan.analysis.reports.cases import Case, cases_in
from agentsan.analysis.rules.catalogue import RULES
from agentsan.analysis.rules.rule import Rule
from agentsan.model.findings import IN_BASELINE, IN_SOURCE, Evidence, Report, Severity

Json = dict[str, Any]

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_ROOT = "SRCROOT"
#: In a SARIF message, brackets make a link and braces a placeholder.
_LITERAL = str.maketrans({"[": "\\[", "]": "\\]", "\\": "\\\\", "{": "{{", "}": "}}"})


@dataclass(frozen=True, slots=True)
class Alert:
    """A result that is no finding of a run, such as a plan's problem."""

    rule: Rule
    severity: Severity
    message: str
    fingerprint: str
    evidence: Sequence[Evidence]


@dataclass(frozen=True, slots=True)
class Supplement:
    workspace: str
    alerts: Sequence[Alert]
    properties: Json


def render(report: Report, version: str, *, has_baseline: bool = False, more: Supplement | None = None) -> str:
    cases, alerts = cases_in(report), more.alerts if more else ()
    workspace = next((run.workspace for run in report.runs if run.workspace), more.workspace if more else "")
    root, known = _repository(workspace), RULES | {one.rule.name: one.rule for one in alerts}
    rules = list(dict.fromkeys([*known, *(case.finding.rule for case in cases)]))
    driver = {"name": "agentsan", "version": version, "rules": [_rule(name, known.get(name)) for name in rules]}
    results = [_result(case, rules, root) | (_novelty(case) if has_baseline else {}) for case in cases]
    verdict = {"verdict": report.verdict} if report.runs or not more else {}
    run: Json = {
        "tool": {"driver": driver},
        "invocations": [_invocation(report)],
        "results": [*(_alert(one, rules, workspace, root) for one in alerts), *results],
        "properties": verdict | (more.properties if more else {}),
    }
    if os.path.isabs(root):
        run["originalUriBaseIds"] = {_ROOT: {"uri": f"file://{_quoted(root.rstrip('/'))}/"}}
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _repository(workspace: str) -> str:
    """Code scanning wants paths from the top of the repository, wherever in it the program ran."""
    folders = (Path(workspace), *Path(workspace).parents) if os.path.isabs(workspace) else ()
    return next((str(folder) for folder in folders if os.path.exists(folder / ".git")), workspace)


def _rule(name: str, rule: Rule | None) -> Json:
    if rule is None:  # From a run that another version stored.
        return {"id": name}
    return {
        "id": name,
        "name": name.title().replace("-", "").replace("/", ""),
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": " ".join(rule.explanation.partition("\n\n")[0].split())},
        "help": {"text": rule.explanation, "markdown": rule.explanation},
    }


def _invocation(report: Report) -> Json:
    gaps = {text: "note" for run in report.runs for text in map("Blind spot: {}".format, run.blind_spots)}
    gaps |= {text: "error" for run in report.runs for text in map("Incomplete: {}".format, run.losses)}
    return {
        "executionSuccessful": not any(run.losses for run in report.runs),
        "toolExecutionNotifications": [{"level": level, "message": _message(text)} for text, level in gaps.items()],
    }


def _result(case: Case, rules: list[str], root: str) -> Json:
    finding = case.finding
    text = f"{finding.message}. {finding.explanation} Blast radius: {finding.blast_radius} Fix: {finding.fix}"
    facts = ("resource", "confidence", "failure_mode", "blast_radius", "fix", "proof")
    alert = Alert(Rule(finding.rule, "", ""), finding.severity, text, finding.fingerprint, finding.evidence)
    return {
        **_alert(alert, rules, case.runs[0].workspace, root),
        "suppressions": list(_suppressions(case)),
        "properties": {
            **{name: printable(value) for name in facts if (value := getattr(finding, name))},
            "runs": [printable(run.id) for run in case.runs],
        },
    }


def _alert(alert: Alert, rules: list[str], workspace: str, root: str) -> Json:
    places = [_location(line, workspace, root) for line in alert.evidence]
    chief = min(places, key=_remoteness, default=None)
    others = [place for place in places if place is not chief]
    return {
        "ruleId": alert.rule.name,
        "ruleIndex": rules.index(alert.rule.name),
        "level": alert.severity,
        "message": _message(alert.message),
        "locations": [chief] if chief else [],
        "relatedLocations": [{"id": number, **place} for number, place in enumerate(others, 1)],
        "fingerprints": {"agentsan/v1": alert.fingerprint},
        "partialFingerprints": {"agentsan/v1": alert.fingerprint},
    }


def _suppressions(case: Case) -> Iterator[Json]:
    if case.reason is not None:
        yield {"kind": "inSource" if IN_SOURCE in case.reason else "external", "justification": printable(case.reason)}


def _novelty(case: Case) -> Json:
    return {"baselineState": "unchanged" if (case.reason or "").startswith(IN_BASELINE) else "new"}


def _location(line: Evidence, workspace: str, root: str) -> Json:
    found: Json = {"message": _message(f"{line.branch}: {line.mode}")}
    if line.symbol:
        found["logicalLocations"] = [{"fullyQualifiedName": printable(line.symbol), "kind": "function"}]
    if line.file:
        found["physicalLocation"] = {"artifactLocation": _artifact(os.path.join(workspace, line.file), root)}
        if line.line > 0:
            found["physicalLocation"]["region"] = {"startLine": line.line}
    return found


def _artifact(path: str, root: str) -> Json:
    relative = path.removeprefix(root.rstrip("/") + "/") if root else path
    if os.path.isabs(relative):
        return {"uri": f"file://{_quoted(path)}"}
    return {"uri": _quoted(relative), "uriBaseId": _ROOT}


def _remoteness(place: Json) -> tuple[bool, bool, bool]:
    """An alert shows only on a file of the repository."""
    artifact = place.get("physicalLocation", {}).get("artifactLocation", {})
    return not artifact, "uriBaseId" not in artifact, "-packages/" in artifact.get("uri", "")


def _quoted(path: str) -> str:
    try:
        return quote(path, errors="surrogateescape")
    except UnicodeEncodeError:
        return quote(path, errors="backslashreplace")


def _message(text: str) -> Json:
    return {"text": printable(text).translate(_LITERAL)}
