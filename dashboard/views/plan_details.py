"""One plan: why it was decided as it was, its waves, and what its subtasks touch."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import streamlit as st

from agentsan.analysis.phrases import printable
from agentsan.dashboard import waves
from agentsan.dashboard.views import markup, plan_picture, table
from agentsan.dashboard.views.markup import tag
from agentsan.harness.plans import as_text
from agentsan.store.approvals import Answer
from agentsan.store.decisions import Decision

_MOST_PROBLEMS = 20


def show(decision: Decision, answer: Answer | None, place: str) -> None:
    """`place` tells apart two showings of one plan on a page."""
    _summary(decision, answer)
    layouts = {"As proposed": waves.proposed(decision), "As it will run": waves.safe(decision)}
    if drawn := {title: layout for title, layout in layouts.items() if layout.boxes}:
        for column, (title, layout) in zip(st.columns(2), drawn.items(), strict=False):
            with column:
                markup.show(
                    tag("b", title), tag("span", " Red lines are conflicts." * bool(layout.clashes), style="quiet")
                )
                plan_picture.show(layout)
    _declarations(decision, place)


def _declarations(decision: Decision, place: str) -> None:
    """The same as `agentsan plan approve` shows: all that an approval covers."""
    try:
        tasks = decision.tasks or {}
        shared = [as_text.resource(one) for one in tasks.get("shared_resources", ())]
        subtasks = [_cells(one) for one in tasks.get("subtasks", ())]
    except (AttributeError, LookupError, TypeError):  # Anyone may have sent the decision to a receiver.
        markup.banner("This decision's tasks are not as agentsan records them, and cannot be shown.", "is-error")
        return
    if subtasks:
        frame = pd.DataFrame(subtasks)
        table.show(frame, f"subtasks-{place}", {name.replace("_", " ").capitalize(): name for name in frame.columns})
    if shared:
        markup.show(markup.facts({"Shared resources": "; ".join(shared)}))


def _cells(subtask: Mapping[str, Any]) -> dict[str, str]:
    terms = {"id": subtask["id"], "description": subtask.get("description"), **as_text.terms_of(subtask)}
    return {printable(name): printable(str(text)) for name, text in terms.items() if text}


def _summary(decision: Decision, answer: Answer | None) -> None:
    values = {
        "Plan": decision.plan_id,
        "Checked": markup.moment(decision.time),
        "Risk": decision.risk,
        "Prompt": decision.prompt_version,
        "Model": decision.model,
    }
    if answer is not None:
        values["Approved by" if answer.approved else "Refused by"] = f"{answer.who}: {answer.why}".removesuffix(": ")
    problems = [tag("p", tag("b", one.code), f" {one.message}") for one in decision.problems[:_MOST_PROBLEMS]]
    if (more := len(decision.problems) - len(problems)) > 0:
        problems.append(tag("p", f"and {more:,} more problems", style="quiet"))
    title = tag("p", markup.badge(decision.decision), f" {decision.objective}", style="title")
    markup.show(title, markup.facts(values), *problems)
