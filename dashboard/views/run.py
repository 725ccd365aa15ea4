"""The page of one run: its timeline, its findings, and what each branch spent."""

from pathlib import Path

import pandas as pd
import streamlit as st

from agentsan.dashboard import replay
from agentsan.dashboard.replay import Replay
from agentsan.dashboard.selection import Selection
from agentsan.dashboard.views import markup, table, timeline, witness
from agentsan.model.findings import RunReport
from agentsan.store import database, groups, location, runs, sources

_LISTED = ["id", "time", "workflow", "prompt_version", "model", "verdict", "wall_seconds", "predicted_seconds"]


def show(selection: Selection) -> None:
    if (asked := st.query_params.get("run")) is None and selection.runs.empty:
        markup.note("No run passes the filters.")
        return
    place = location.locate(selection.whole.store)
    with database.connect(place) as opened:
        report = runs.find(opened, asked or _newest(selection))
        folder = place.traces / runs.source_of(opened, report.id)
        received = groups.signature_of(opened, folder.name)
    st.query_params["run"] = report.id
    _facts(report)
    if received is None:
        played = _replayed(report.id, sources.signature(sources.trace_files(folder)), folder, report)
    else:
        played = _replayed_from_tables(report.id, received, place, folder.name, report)
    chosen = st.query_params.get("finding")
    if played.lanes:
        timeline.show(played, report, chosen)
    else:
        markup.note("There is no timeline: this run's traces are not on this machine, or hold no events.")
    _findings(report, chosen)
    _spend(played)
    _others(selection, report.id)


@st.cache_resource(max_entries=4, show_spinner="Reading the trace")
def _replayed(run_id: str, signature: str, _folder: Path, _report: RunReport) -> Replay:
    """Streamlit keys the cache by the arguments that have no underscore."""
    return replay.of_run(_folder, _report)


@st.cache_resource(max_entries=4, show_spinner="Reading the trace")
def _replayed_from_tables(
    run_id: str, signature: float, _place: location.Location, source: str, _report: RunReport
) -> Replay:
    with database.connect(_place) as opened:
        return replay.of_traces(groups.traces_of(opened, source), _report)


def _newest(selection: Selection) -> str:
    flagged = selection.runs[selection.runs["flagged"] == 1]
    return str((selection.runs if flagged.empty else flagged)["id"].iloc[-1])


def _facts(report: RunReport) -> None:
    budget = {
        f"Budget of {name}": f"{report.spend.get(name, 0):,.10g} of {limit:,.10g}"
        for name, limit in report.budget.items()
    }
    values: dict[str, object] = {
        "Workflow": report.name,
        "Verdict": markup.badge(report.verdict),
        "Exit status": report.exit_status,
        "Raised": report.exception,
        "Prompt": report.prompt_version,
        "Model": report.model,
        "Started": markup.moment(report.started),
        "Wall time": f"{report.wall_seconds:,.2f} s",
        **budget,
        "Plan": report.plan_id and markup.link(report.plan_id[:8], "plans", plan=report.plan_id),
    }
    gaps = [*(f"Lost: {one}" for one in report.losses), *(f"Blind spot: {one}" for one in report.blind_spots)]
    markup.show(
        markup.tag("p", report.id, style="quiet"),
        markup.facts(values),
        *(markup.tag("p", gap, style="quiet") for gap in gaps),
    )


def _findings(report: RunReport, chosen: str | None) -> None:
    st.subheader("Findings", anchor=False)
    if not report.findings:
        markup.note("This run has no findings.")
        return
    names = ("severity", "rule", "resource", "message", "fingerprint")
    frame = pd.DataFrame([{name: getattr(one, name) for name in names} for one in report.findings])
    columns: table.Columns = {
        "Severity": lambda row: markup.badge(row["severity"]),
        "Rule": lambda row: markup.link(row["rule"], "run", run=report.id, finding=row["fingerprint"]),
        "Message": "message",
    }
    table.show(frame, "run-findings", columns, chosen=("fingerprint", chosen))
    if finding := next((one for one in report.findings if one.fingerprint == chosen), None):
        with st.container(border=True):
            witness.show(finding, report.workspace)
    else:
        markup.note("Choose a rule here, or a race on the timeline, to see its source lines and its fix.")


def _spend(played: Replay) -> None:
    st.subheader("Spend by branch", anchor=False)
    if not (lanes := [lane for lane in played.lanes if lane.spend]):
        markup.note("No branch spent anything that was recorded.")
        return
    spend = pd.DataFrame([dict(lane.spend) for lane in lanes]).fillna(0)
    spend = spend[sorted(spend.columns, key=_tokens_first)]
    spend = spend.sort_values(spend.columns[0], ascending=False, kind="stable").add_prefix("spent_")
    columns = {name.removeprefix("spent_").replace("_", " ").capitalize(): name for name in spend.columns}
    spend.insert(0, "branch", [lanes[place].name for place in spend.index])
    table.show(spend, "spend", {"Branch": "branch", **columns})


def _tokens_first(dimension: str) -> tuple[bool, bool, bool, str]:
    return dimension != "tokens", "tokens" not in dimension, dimension == "branches", dimension


def _others(selection: Selection, shown: str) -> None:
    st.subheader("All runs", anchor=False)
    columns: table.Columns = {
        "Run": lambda row: markup.link(row["id"], "run", run=row["id"]),
        "Started": "time",
        "Workflow": "workflow",
        "Prompt": "prompt_version",
        "Model": "model",
        "Verdict": lambda row: markup.badge(row["verdict"]),
        "Seconds": "wall_seconds",
    }
    table.show(selection.runs[_LISTED].iloc[::-1], "runs", columns, chosen=("id", shown))
