"""The alert rules. Their thresholds are a start: change them here, and run generate.py."""

from queries import VERSION, Window

#: A share of fewer runs or plans than this says little.
FEWEST = 20

_WHO = "prompt {{ $labels.prompt_version }} on {{ $labels.model }}"
_SHARE = "{{ $value | humanizePercentage }}"


def _rule(name, query, wait, severity, summary):
    described = {"labels": {"severity": severity}, "annotations": {"summary": summary}}
    return {"alert": f"Agentsan{name}", "expr": query, "for": wait, **described}


def _of_agents():
    runs, plans = Window("1h", f"workflow, {VERSION}"), Window("1h", VERSION)
    who = "{{ $labels.workflow }} with " + _WHO

    def share(name, query, limit, count, summary):
        return _rule(name, f"({query}) > {limit} and {count} >= {FEWEST}", "10m", "warning", f"{_SHARE} of {summary}")

    proposals, every = plans.count("plan_proposals_total"), runs.count("runs_total")
    timed, budgeted = runs.count("wall_time_ratio_count"), runs.count("budget_amplification_count")
    incomplete = runs.share("runs_incomplete_total", "runs_total")
    yield share("PlansRejected", plans.rejection_rate(), 0.25, proposals, f"plans of {_WHO} could not run as proposed")
    yield share("Findings", runs.finding_rate(), 0.05, every, f"runs of {who} have findings")
    yield share("Blowups", runs.blowup_rate(), 0.1, timed, f"runs of {who} took over twice their prediction")
    yield share("OverBudget", runs.overspending_rate(), 0.1, budgeted, f"runs of {who} went over budget")
    yield share("RunsIncomplete", incomplete, 0.1, every, f"runs of {who} were not recorded whole")


def _of_receivers():
    who = "Receiver {{ $labels.instance }}"
    refusals = 'sum by (instance, status) (rate(agentsan_receiver_requests_total{status!="200"}[5m])) > 0'
    faults = "rate(agentsan_receiver_failures_total[5m]) > 0"
    behind = "max by (job) (agentsan_backlog_seconds) > 300"
    yield _rule("ReceiverDown", 'up{job="agentsan"} == 0', "2m", "critical", f"{who} does not answer")
    yield _rule("StoreDown", "agentsan_store_up == 0", "2m", "critical", f"{who} cannot read the store")
    yield _rule("RequestsRefused", refusals, "10m", "warning", who + " keeps answering {{ $labels.status }}")
    yield _rule("Faults", faults, "10m", "warning", who + " keeps failing at {{ $labels.stage }}")
    yield _rule("AnalysisBehind", behind, "10m", "warning", "Analysis is over five minutes behind; add workers")


def groups():
    return [
        {"name": "agentsan-agents", "rules": list(_of_agents())},
        {"name": "agentsan-receivers", "rules": list(_of_receivers())},
    ]
