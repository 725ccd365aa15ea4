"""The page of plans: the queue that waits for a person, and the decisions by version."""

from functools import lru_cache

import pandas as pd
import streamlit as st

from agentsan import plan
from agentsan.dashboard import snapshot
from agentsan.dashboard.measures import REJECTIONS
from agentsan.dashboard.selection import Selection
from agentsan.dashboard.views import access, markup, plan_details, table
from agentsan.model.errors import UsageError
from agentsan.store import approvals, database, location
from agentsan.store.decisions import Decision
from agentsan.store.rejection_rate import rates_of

_VERSION = ["prompt_version", "model"]
_LABELS: table.Columns = {"Prompt": "prompt_version", "Model": "model"}
_OUTCOME: table.Columns = {
    "Decision": lambda row: markup.badge(row["decision"]),
    "Reasons": lambda row: ", ".join(row["codes"].split()),
}


def show(selection: Selection) -> None:
    if said := st.session_state.pop("answered", None):
        markup.banner(said)
    waiting = _waiting(selection)
    if (asked := st.query_params.get("plan")) in [one.plan_id for one in waiting]:  # It is shown with its buttons.
        waiting.sort(key=lambda one: one.plan_id != asked)
    elif asked:
        _chosen(selection.whole.store, asked)
    _queue(selection, waiting)
    if selection.decisions.empty:
        markup.note("No plan passes the filters. Check one with: agentsan plan check FILE")
        return
    _by_version(selection)
    _decisions(selection)


def _chosen(store: str | None, plan_id: str) -> None:
    with database.connect(location.locate(store)) as opened:
        decision = approvals.decision_in(opened, plan_id)
        answer = approvals.answer_in(opened, decision.plan_id)
    with st.container(border=True):
        plan_details.show(decision, answer, "chosen")


def _waiting(selection: Selection) -> list[Decision]:
    ids, every = selection.decisions["plan_id"], selection.whole.waiting
    passing = set(ids[ids.isin([one.plan_id for one in every])])
    return [one for one in every if one.plan_id in passing]


def _queue(selection: Selection, waiting: list[Decision]) -> None:
    st.subheader(f"Waiting for approval ({len(waiting)})", anchor=False)
    if hidden := len(selection.whole.waiting) - len(waiting):
        markup.note(f"The filters hide {hidden} more.")
    if not waiting:
        markup.note("No plan is waiting.")
        return
    with st.container(border=True):
        body = st.container()
        with st.container(horizontal=True, vertical_alignment="center"):
            (decision,) = waiting[table.pager(len(waiting), 1, "queue")]
        with body:
            plan_details.show(decision, None, "waiting")
            if access.offers_changes():
                _ask(selection.whole.store, decision)


def _ask(store: str | None, decision: Decision) -> None:
    """The buttons are tied to the plan that was drawn, whatever the queue has become by the time of the click."""
    key = f"reason-{decision.plan_id}"
    with st.form(f"answer-{decision.plan_id}", border=False, enter_to_submit=False), st.container(horizontal=True):
        st.text_input("Reason", key=key, placeholder="Reason (optional)", label_visibility="collapsed")
        st.form_submit_button("Approve", type="primary", on_click=_answer, args=(store, decision.plan_id, True, key))
        st.form_submit_button("Reject", on_click=_answer, args=(store, decision.plan_id, False, key))


def _answer(store: str | None, plan_id: str, approved: bool, reason_key: str) -> None:
    try:
        answer = plan.approve if approved else plan.reject
        answer(plan_id, st.session_state[reason_key], who=access.author(), store=store)
        snapshot.of_store(store).note_answer()
        st.session_state["answered"] = f"Plan {plan_id} is {'approved' if approved else 'rejected'}."
    except UsageError as error:
        st.session_state["answered"] = f"The answer was not recorded: {error}"


@lru_cache(maxsize=4)
def _rates(selection: Selection) -> pd.DataFrame:
    samples = selection.samples(REJECTIONS, _VERSION)
    rows = []
    for rate, (labels, sample) in zip(
        rates_of(selection.proposals, ("prompt_version", "model")), samples.items(), strict=True
    ):
        estimate = REJECTIONS.estimate(sample)
        figures = {"proposals": rate.proposals, "rate": rate.rate, "low": estimate.low, "high": estimate.high}
        rows.append({**dict(zip(_VERSION, labels, strict=True)), **figures, **rate.by_decision})
    return pd.DataFrame(rows[::-1])


def _by_version(selection: Selection) -> None:
    shown = REJECTIONS.shown
    if not (rates := _rates(selection)).empty:
        st.subheader("Proposals that could not run as proposed", anchor=False)
        columns: table.Columns = {
            **_LABELS,
            "Rejection rate": lambda row: f"{shown(row['rate'])} ({shown(row['low'])} to {shown(row['high'])})",
            **{name.capitalize(): name for name in ("proposals", "serialized", "escalated", "rejected", "refused")},
        }
        table.show(rates, "rejections", columns)
    st.subheader("Decisions and their reasons", anchor=False)
    counted = selection.decisions.groupby([*_VERSION, "decision", "codes"], observed=True).size()
    reasons = counted.rename("checks").reset_index().sort_values([*_VERSION, "checks"], ascending=[False, True, False])
    table.show(reasons, "reasons", {**_LABELS, **_OUTCOME, "Checks": "checks"})


def _decisions(selection: Selection) -> None:
    st.subheader("All plans", anchor=False)
    columns: table.Columns = {
        "Plan": lambda row: markup.link(row["plan_id"][:8], "plans", plan=row["plan_id"]),
        "Checked": "time",
        "Objective": "workflow",
        **_LABELS,
        **_OUTCOME,
    }
    table.show(selection.decisions.drop(columns=["id", "problems"]).iloc[::-1], "plans", columns)
