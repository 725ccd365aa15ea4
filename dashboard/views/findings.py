"""The page of findings, one row for each cause."""

from typing import Any

import streamlit as st

from agentsan.dashboard import recurrence
from agentsan.dashboard.selection import Selection
from agentsan.dashboard.views import access, markup, table, witness
from agentsan.model.errors import UsageError
from agentsan.store import database, location, runs, triage
from agentsan.store.triage import Mark, State

_ACTIONS = {"Mark as accepted": State.ACCEPTED, "Mark as fixed": State.FIXED, "Reopen": State.OPEN}
_COLUMNS: table.Columns = {
    "State": lambda row: markup.badge(row["state"]),
    "Finding": lambda row: markup.tag(
        "div",
        markup.link(row["rule"], "findings", finding=row["fingerprint"]),
        markup.tag("p", f"{row['severity']}: {row['message']}", style="quiet"),
    ),
    "Runs": "runs",
    "Introduced by": lambda row: markup.tag(
        "div", row["introduced_by"], markup.tag("p", row["first_model"], style="quiet word")
    ),
    "First seen": "first_seen",
    "Last seen": "last_seen",
    "Latest run": lambda row: markup.link("Timeline", "run", run=row["run_id"], finding=row["fingerprint"]),
}


def show(selection: Selection) -> None:
    if trouble := st.session_state.pop("unmarked", None):
        markup.banner(trouble, "is-error", "alert")
    if selection.findings.empty:
        markup.note("No run that passes the filters has a finding.")
        return
    with database.connect(location.locate(selection.whole.store)) as opened:
        marks = triage.marks(opened)
        groups = recurrence.groups(selection, marks)
        asked = groups[groups["fingerprint"] == st.query_params.get("finding")]
        chosen: Any = (groups if asked.empty else asked).iloc[0]
        report = runs.find(opened, chosen["run_id"])
    st.query_params["finding"] = chosen["fingerprint"]  # A mark changes the order, and must not change the choice.
    if returned := int((groups["state"] == recurrence.CAME_BACK).sum()):
        alarm = f"{returned} marked as fixed came back."
        markup.show(markup.tag("div", markup.tag("p", alarm), style="headline is-worse"))
    table.show(groups, "findings", _COLUMNS, rows=8, chosen=("fingerprint", chosen["fingerprint"]))
    with st.container(border=True):
        for finding in report.findings:
            if finding.fingerprint == chosen["fingerprint"]:
                witness.show(finding, report.workspace)
        _triage(selection.whole.store, chosen["fingerprint"], marks.get(chosen["fingerprint"]))


def _triage(store: str | None, fingerprint: str, mark: Mark | None) -> None:
    if access.offers_changes():
        _ask(store, fingerprint, mark)
    if mark is not None:
        markup.note(f"Marked as {mark.state} by {mark.who} at {markup.moment(mark.time)}. {mark.why}")


def _ask(store: str | None, fingerprint: str, mark: Mark | None) -> None:
    key = f"why-{fingerprint}"
    with st.form(f"triage-{fingerprint}", clear_on_submit=True, border=False, enter_to_submit=False):
        with st.container(horizontal=True):
            st.text_input("Reason", key=key, placeholder="Reason (optional)", label_visibility="collapsed")
            for label, state in _ACTIONS.items():
                idle = state is State.OPEN and (mark is None or mark.state is State.OPEN)
                st.form_submit_button(label, on_click=_mark, args=(store, fingerprint, state, key), disabled=idle)


def _mark(store: str | None, fingerprint: str, state: State, reason_key: str) -> None:
    try:
        with database.connect(location.locate(store)) as opened:
            triage.mark(opened, fingerprint, state, why=st.session_state[reason_key], who=access.author())
    except UsageError as error:
        st.session_state["unmarked"] = f"The mark was not recorded: {error}"
