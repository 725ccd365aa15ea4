"""Findings grouped by fingerprint: how often, since when, and what people said of them."""

from collections.abc import Mapping

import pandas as pd

from agentsan.dashboard.selection import Selection
from agentsan.model.findings import Severity
from agentsan.store.triage import Mark, State

CAME_BACK = "came back"
STATES = (CAME_BACK, State.OPEN.value, State.ACCEPTED.value, State.FIXED.value)


def groups(selection: Selection, marks: Mapping[str, Mark]) -> pd.DataFrame:
    """The filters decide what is counted. The whole store says when a finding came, and whether it came back."""
    whole, chosen = selection.whole.findings, selection.findings
    latest = chosen.drop_duplicates("fingerprint", keep="last").set_index("fingerprint")
    first = whole.drop_duplicates("fingerprint").set_index("fingerprint").loc[latest.index]
    last = whole.groupby("fingerprint")["time"].max().loc[latest.index]
    grouped = latest[["rule", "severity", "resource", "message", "run_id"]].assign(
        state=[_state(marks.get(str(fingerprint)), seen) for fingerprint, seen in last.items()],
        runs=chosen.groupby("fingerprint").size(),
        first_seen=first["time"],
        last_seen=last,
        introduced_by=first["prompt_version"],
        first_model=first["model"],
    )
    ranks = {name: rank for names in (STATES, Severity) for rank, name in enumerate(map(str, names))}
    return grouped.reset_index().sort_values(
        ["state", "severity", "runs"], key=lambda column: -column if column.name == "runs" else column.map(ranks)
    )


def _state(mark: Mark | None, last_seen: float) -> str:
    if mark is None:
        return State.OPEN.value
    return CAME_BACK if mark.state is State.FIXED and last_seen > mark.time else mark.state.value
