"""The resources that branches fight over, in runs and in plans, and who touches them."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache

import pandas as pd

from agentsan.dashboard.selection import Selection
from agentsan.model.events import Mode
from agentsan.model.findings import RunReport

_MODES = set(Mode)


@lru_cache(maxsize=4)
def ranking(selection: Selection) -> pd.DataFrame:
    found = selection.findings.dropna(subset="resource")
    rules = found.drop_duplicates(["resource", "rule"]).groupby("resource")["rule"].agg(", ".join)
    runs = found.drop_duplicates(["resource", "run_id"]).groupby("resource").size()
    plans: Counter[str] = Counter()
    for (resources, _), count in _plan_conflicts(selection):
        plans.update(dict.fromkeys(resources, count))
    table = pd.DataFrame({"runs": runs, "plans": pd.Series(plans, dtype=int), "rules": rules})
    table = table.fillna({"runs": 0, "plans": 0}).astype({"runs": int, "plans": int})
    order = (table["runs"] + table["plans"]).sort_values(ascending=False, kind="stable").index
    return table.loc[order].rename_axis("resource").reset_index()


def _plan_conflicts(selection: Selection) -> Iterator[tuple[tuple[set[str], set[tuple[str, str]]], int]]:
    """For each distinct list of problems: its resources, who claims each, and how many plans had it."""
    for text, count in selection.decisions.drop_duplicates("plan_id")["problems"].value_counts().items():
        problems = [one for one in json.loads(str(text)) if one["resource"]]
        claims = {(one["resource"], subtask) for one in problems for subtask in one["subtasks"]}
        yield ({one["resource"] for one in problems}, claims), count


def touches(resource: str, reports: Iterable[RunReport], selection: Selection) -> pd.DataFrame:
    """From the witnesses in these reports, and from the problems of plans."""
    seen: Counter[tuple[str, str, str]] = Counter()
    for report in reports:
        lines = (line for finding in report.findings if finding.resource == resource for line in finding.evidence)
        seen.update({(one.branch, one.mode, f"{one.file}:{one.line}") for one in lines if one.mode in _MODES})
    for (_, claims), count in _plan_conflicts(selection):
        seen.update({(subtask, "declared", "in a plan"): count for claimed, subtask in claims if claimed == resource})
    return pd.DataFrame(
        [(*key, count) for key, count in seen.most_common()], columns=["branch", "access", "where", "times"]
    )
