"""The page that says whether a prompt or a model made parallel work worse."""

from dataclasses import asdict
from typing import Any

import pandas as pd
import streamlit as st

from agentsan.analysis.phrases import counted
from agentsan.dashboard import changes, sentences, trends
from agentsan.dashboard.estimates import Estimate
from agentsan.dashboard.selection import Selection
from agentsan.dashboard.trends import Summary, Trend
from agentsan.dashboard.views import charts, markup, table
from agentsan.dashboard.views.charts import layer, number
from agentsan.dashboard.views.markup import Html, tag

_MOST_SENTENCES, _MOST_PROMPTS, _MOST_MODELS, _MOST_ARRIVALS = 8, 8, 6, 12
#: How the axis shows a time, by the most seconds that it spans.
_CLOCKS = {900: "%H:%M:%S", 86400: "%H:%M", 5 * 86400: "%b %d %H:%M"}


def show(selection: Selection) -> None:
    if selection.runs.empty and selection.decisions.empty:
        markup.note("No run or plan passes the filters.")
        return
    summary = trends.summarise(selection)
    _headline(summary.verdict, selection)
    for pair in (summary.trends[:2], summary.trends[2:]):
        for column, trend in zip(st.columns(2, border=True), pair, strict=True):
            with column:
                _card(trend, summary)


def _headline(verdict: changes.Verdict, selection: Selection) -> None:
    said = sentences.of_verdict(verdict)
    tone = "" if not verdict.changes else "is-worse" if verdict.changes[0].is_worse else "is-better"
    if len(said) > _MOST_SENTENCES:
        said[_MOST_SENTENCES:] = [f"There are {len(said) - _MOST_SENTENCES} more; narrow the filters to see them."]
    basis = (
        f"From {len(selection.runs):,} runs and {len(selection.decisions):,} plan decisions. "
        f"The chance of any false alarm in {counted(verdict.comparisons, 'comparison')} is under {changes.LEVEL:.0%}. "
        "Intervals are 95%."
    )
    markup.show(tag("div", *(tag("p", one) for one in said), tag("p", basis, style="quiet"), style=f"headline {tone}"))


def _card(trend: Trend, summary: Summary) -> None:
    measure = trend.measure
    with st.container(horizontal=True):
        markup.show(tag("p", measure.title, style="title"), tag("p", measure.meaning, style="quiet"))
        if trend.grid:
            rows = [{"prompt_version": key[0], "model": key[1], **asdict(one)} for key, one in trend.grid.items()]
            table.download(pd.DataFrame(rows), "-".join(measure.title.lower().split()))
    if not trend.grid:
        markup.note(f"Nothing to measure: this takes {measure.needs}.")
        return
    _over_time(trend, summary)
    markup.show(_grid(trend))


def _over_time(trend: Trend, summary: Summary) -> None:
    measure, (start, end) = trend.measure, summary.span
    points = [_point(trend, row) for row in trend.points.to_dict("records")]
    arrivals = [{"time": round(moment * 1000), "label": label} for moment, label in summary.arrivals[-_MOST_ARRIVALS:]]
    clock = next((form for longest, form in _CLOCKS.items() if end - start < longest), "%b %d")
    x = {
        "field": "time",
        "type": "temporal",
        "scale": {"type": "utc", "domain": [{"expr": f"{bound * 1000:.0f}"} for bound in (start, end)]},
        "axis": {"title": None, "format": clock, "tickCount": 5},
    }
    axis = {
        "title": None,
        "tickCount": 4,
        **({"format": "%"} if measure.is_rate else {"labelExpr": "datum.label + 'x'"}),
    }
    y, tips = number("value", axis=axis), charts.tooltip("around", "estimate", "interval")
    label = {"type": "text", "align": "left", "baseline": "top", "dx": 5, "y": 0, "limit": 120, "color": charts.ink()}
    layers = [
        layer(
            points,
            {"type": "area", "color": charts.BLUE, "opacity": 0.16},
            x=x,
            y=number("low", axis=axis),
            y2={"field": "high"},
        ),
        layer(points, {"type": "line", "color": charts.BLUE}, x=x, y=y),
        layer(points, {"type": "circle", "color": charts.BLUE, "size": 45, "opacity": 1}, x=x, y=y, tooltip=tips),
        layer(arrivals, {"type": "rule", "color": charts.GREY, "strokeDash": [4, 3]}, x=x),
        layer(arrivals, label, x=x, text={"field": "label"}),
    ]
    charts.draw(layers, 170)


def _point(trend: Trend, row: dict[Any, Any]) -> dict[str, object]:
    estimate = Estimate(*(row[name] for name in Estimate.__slots__))
    words = {"estimate": trend.measure.shown(estimate.value), "interval": trend.measure.spread(estimate)}
    return row | words | {"time": round(row["time"] * 1000), "around": markup.moment(row["time"])}


def _grid(trend: Trend) -> Html:
    every_prompt, every_model = (list(dict.fromkeys(key[side] for key in trend.grid)) for side in (0, 1))
    prompts, models = every_prompt[-_MOST_PROMPTS:], sorted(every_model[-_MOST_MODELS:])
    best = min(trend.grid.values(), key=lambda one: (one.size < changes.FEWEST, one.high))
    head = tag("tr", tag("th"), *(tag("th", model) for model in models))
    rows = (
        tag("tr", tag("th", prompt), *(_cell(trend, trend.grid.get((prompt, model)), best) for model in models))
        for prompt in prompts
    )
    cut = len(prompts) < len(every_prompt) or len(models) < len(every_model)
    rest = [tag("p", "These are the newest. The CSV has them all.", style="quiet")] * cut
    return tag("div", tag("table", head, *rows, style="grid"), *rest, style="scroll")


def _cell(trend: Trend, estimate: Estimate | None, best: Estimate) -> Html:
    """Only a cell whose whole interval is above the best one's is coloured, and both must rest on enough runs."""
    if estimate is None:
        return tag("td", tag("span", "not run", style="quiet"))
    top = max(one.value for one in trend.grid.values())
    apart = estimate.low > best.high and estimate.size >= changes.FEWEST
    heat = 1 + round(2 * (estimate.value - best.value) / (top - best.value)) if apart else 0
    value, spread = trend.measure.shown(estimate.value), trend.measure.spread(estimate)
    return tag("td", tag("b", value), tag("span", spread, style="quiet"), style=f"heat-{heat}")
