"""A plan's problems, and the findings of its run, as SARIF that points into the task file."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from agentsan.analysis.fingerprints import fingerprint, ranked
from agentsan.analysis.phrases import printable
from agentsan.analysis.reports import as_sarif
from agentsan.analysis.reports.as_sarif import Alert, Supplement
from agentsan.analysis.rules.rule import Rule
from agentsan.harness.plans import as_text
from agentsan.harness.plans.checker import Check
from agentsan.harness.plans.dispatch_log import Status
from agentsan.harness.plans.executor import Execution
from agentsan.harness.plans.integration import Integration
from agentsan.harness.plans.places import Places
from agentsan.harness.plans.problems import Code, Decision, Problem
from agentsan.harness.plans.summaries import FAILED, PAUSED, PREFIX, REFUSED, SUMMARIES, UNVERIFIED
from agentsan.model.findings import Evidence, Finding, Report, RunReport, Severity

_OF_THE_PLAN = (Code.SCHEMA, Code.UNKNOWN_SUBTASK)
_MOST_PLACES = 20


def render(
    result: Check | Execution | Integration,
    file: str,
    plan_file: str | None,
    version: str,
    *,
    has_baseline: bool = False,
) -> str:
    tasks = Places(file)
    check = result.check if isinstance(result, Execution) else result
    alerts = [*_problems(check, tasks, Places(plan_file) if plan_file else tasks), *_outcomes(result, tasks)]
    properties = {"decision": check.decision.value} | ({"plan_id": check.id} if isinstance(check, Check) else {})
    runs = (_with_lines(result.report, tasks),) if isinstance(result, Execution) and result.report else ()
    return as_sarif.render(
        Report(runs), version, has_baseline=has_baseline, more=Supplement(os.getcwd(), _distinct(alerts), properties)
    )


def _problems(check: Check | Integration, tasks: Places, plan: Places) -> Iterator[Alert]:
    for problem in check.problems:
        severity, identity = _severity(problem, check.decision), (*sorted(problem.subtasks), problem.resource or "")
        yield _alert(problem.code, severity, problem.message, _evidence(problem, tasks, plan), identity)


def _severity(problem: Problem, decision: Decision) -> Severity:
    if problem.code is Code.NO_BENEFIT:
        return Severity.NOTE
    return Severity.ERROR if decision is Decision.REJECTED and problem.code is not Code.HIGH_RISK else Severity.WARNING


def _evidence(problem: Problem, tasks: Places, plan: Places) -> list[Evidence]:
    ids = problem.subtasks[:_MOST_PLACES]
    declared = [_at(tasks, name, "declared") for name in ids if name in tasks.subtasks]
    planned = [Evidence(name, "planned", plan.file, plan.in_waves[name], "") for name in ids if name in plan.in_waves]
    if problem.code in _OF_THE_PLAN:
        return planned or [Evidence("plan", problem.code, plan.file, plan.of_key("plan"), "")]
    line = tasks.of_key("risk_level" if problem.code is Code.HIGH_RISK else "subtasks")
    return [*declared, *planned] or [Evidence("tasks", problem.code, tasks.file, line, "")]


def _at(tasks: Places, name: str, mode: str) -> Evidence:
    return Evidence(name, mode, tasks.file, tasks.subtasks.get(name, 1), "")


def _outcomes(result: Check | Execution | Integration, tasks: Places) -> Iterator[Alert]:
    """What fails a command without being a problem of the plan, or a finding."""
    whole = [Evidence("tasks", "declared", tasks.file, 1, "")]
    if isinstance(result, Check) and result.answer and not result.answer.approved:
        yield _alert(REFUSED, Severity.ERROR, as_text.answer(result.answer), whole)
    if isinstance(result, Integration) and (verified := result.verification) and verified.status:
        message = f"`{verified.command}` on the merged result: exit status {verified.status}"
        yield _alert(UNVERIFIED, Severity.ERROR, message, whole)
    if isinstance(result, Execution):
        for one in result.outcomes.values():
            if one.status is Status.FAILED:
                lines = [_at(tasks, one.id, "failed")]
                yield _alert(FAILED, Severity.ERROR, f"{one.id} failed: {one.reason}", lines, [one.id])
        if rest := result.remainder:
            yield _alert(PAUSED, Severity.WARNING, f"the rest waits for `agentsan plan approve {rest.id}`", whole)


def _alert(code: str, severity: Severity, message: str, lines: list[Evidence], identity: Sequence[str] = ()) -> Alert:
    rule = Rule(PREFIX + code, SUMMARIES[code], SUMMARIES[code])
    file = os.path.relpath(lines[0].file) if lines[0].file else ""
    return Alert(rule, severity, message, fingerprint(rule.name, (), file, *map(printable, identity)), lines)


def _distinct(alerts: Sequence[Alert]) -> list[Alert]:
    own = ranked(alert.fingerprint for alert in alerts)
    return [replace(alert, fingerprint=one) for alert, one in zip(alerts, own, strict=True)]


def _with_lines(run: RunReport, tasks: Places) -> RunReport:
    """A run knows of a subtask's file, and not of its line."""

    def placed(line: Evidence) -> Evidence:
        if line.line or os.path.join(run.workspace, line.file) != tasks.file:
            return line
        return replace(line, line=tasks.subtasks.get(line.branch, 1))

    def with_lines(finding: Finding) -> Finding:
        return replace(finding, evidence=tuple(map(placed, finding.evidence)))

    ignored = tuple(replace(one, finding=with_lines(one.finding)) for one in run.ignored)
    return replace(run, findings=tuple(map(with_lines, run.findings)), ignored=ignored)
