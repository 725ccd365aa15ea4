"""The page of the most contended resources."""

import streamlit as st

from agentsan.dashboard import contention
from agentsan.dashboard.selection import Selection
from agentsan.dashboard.views import markup, table
from agentsan.dashboard.views.markup import tag
from agentsan.store import database, location, runs

_REPORTS_READ = 200
_COLUMNS: table.Columns = {
    "Resource": lambda row: markup.link(row["resource"], "resources", resource=row["resource"]),
    "Runs with a finding": "runs",
    "Plans with a problem": "plans",
    "Rules": "rules",
}


def show(selection: Selection) -> None:
    if (ranking := contention.ranking(selection)).empty:
        markup.note("No finding or plan that passes the filters is about a resource.")
        return
    markup.note("The most contended come first. Choose one to see who touches it.")
    asked = st.query_params.get("resource")
    chosen = str(asked if asked in set(ranking["resource"]) else ranking["resource"].iloc[0])
    table.show(ranking, "resources", _COLUMNS, chosen=("resource", chosen))
    with st.container(border=True):
        _touches(selection, chosen)


def _touches(selection: Selection, resource: str) -> None:
    ids = selection.findings.loc[selection.findings["resource"] == resource, "run_id"].drop_duplicates()
    with database.connect(location.locate(selection.whole.store)) as opened:
        reports = runs.by_ids(opened, ids.iloc[-_REPORTS_READ:])
    parts = [tag("p", f"Who touches {resource}", style="title")]
    if reports:
        latest = markup.link("Timeline of the latest", "run", run=reports[0].id)
        parts.append(tag("p", f"From the witnesses in the latest {len(reports)} of its runs. ", latest, style="quiet"))
    markup.show(*parts)
    columns = {"Branch": "branch", "Access": "access", "Where": "where", "Runs or plans": "times"}
    table.show(contention.touches(resource, reports, selection), "touches", columns)
