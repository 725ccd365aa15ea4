"""Draws a run's lanes."""

from collections.abc import Iterator, Mapping, Sequence

import streamlit as st

from agentsan.analysis.audit import lead_in
from agentsan.analysis.audit.lanes import Activity, Bar, Lane
from agentsan.analysis.audit.races import Race
from agentsan.dashboard import replay
from agentsan.dashboard.replay import Replay
from agentsan.dashboard.views import charts, table
from agentsan.dashboard.views.charts import Spec, layer, number
from agentsan.model.findings import RunReport

_LANES_A_PAGE, _BARS_A_LANE, _LANE_HEIGHT = 30, 150, 34
_RACE = "race"
_COLOURS = {
    Activity.MODEL.value: charts.BLUE,
    Activity.TOOL.value: charts.TEAL,
    Activity.WAIT.value: charts.AMBER,
    Activity.CRITICAL.value: charts.PURPLE,
    _RACE: charts.RED,
}
_COLOUR = {
    "field": "kind",
    "type": "nominal",
    "scale": {"domain": list(_COLOURS), "range": list(_COLOURS.values())},
    "legend": {"title": None, "orient": "top", "symbolType": "square", "symbolOpacity": 1},
}
_Y = {"field": "row", "type": "ordinal", "axis": None}
_X = number("start", axis={"title": "seconds", "tickCount": 8, "grid": True}, scale={"zero": False, "nice": False})


def show(played: Replay, report: RunReport, chosen: str | None) -> None:
    body, lanes = st.container(), played.lanes
    if len(lanes) > _LANES_A_PAGE:
        with st.container(horizontal=True, vertical_alignment="center"):
            page = set(replay.leading(played)[table.pager(len(lanes), _LANES_A_PAGE, "lanes")])
            st.caption("Races come first, then the critical path, then the longest branches.")
        lanes = [lane for lane in lanes if lane in page]
    rows = {lane: row for row, lane in enumerate(lanes)}
    races = [race for race in played.races if all(side.lane in rows for side in race.sides)]
    skipped = lead_in.seconds(played.lanes, played.races, [report.predicted_seconds])
    layers = [*_bars(rows, skipped), *_names(rows), *_prediction(report), *_races(races, rows, chosen)]
    with body:
        charts.draw(layers, 140 + _LANE_HEIGHT * len(lanes), on_pick=_choose if races else None)
        if skipped:
            st.caption(lead_in.caption(skipped))


def _choose(picked: Mapping[str, str]) -> None:
    st.query_params["finding"] = picked["fingerprint"]


def _names(rows: dict[Lane, int]) -> Iterator[Spec]:
    mark = {"type": "text", "align": "right", "x": -10, "limit": 170, "fontSize": 13, "color": charts.ink()}
    yield layer(({"row": row, "name": lane.name} for lane, row in rows.items()), mark, y=_Y, text={"field": "name"})


def _bars(rows: dict[Lane, int], skipped: float) -> Iterator[Spec]:
    bars = [_row(bar, row, skipped) for lane, row in rows.items() for bar in _longest(lane) if bar.end >= skipped]
    place = {"x": _X, "x2": {"field": "end"}, "y": _Y, "tooltip": charts.tooltip("kind", "name", "seconds")}
    lives = [bar for bar in bars if bar["kind"] == Activity.BRANCH]
    yield layer(lives, {"type": "bar", "height": 22, "color": charts.GREY, "opacity": 0.2, "cornerRadius": 3}, **place)
    calls = [bar for bar in bars if bar["kind"] not in (Activity.BRANCH, Activity.CRITICAL)]
    yield layer(calls, {"type": "bar", "height": 14, "cornerRadius": 2}, color=_COLOUR, **place)
    critical = [bar for bar in bars if bar["kind"] == Activity.CRITICAL]
    yield layer(critical, {"type": "rule", "strokeWidth": 3, "yOffset": 12}, color=_COLOUR, **place)


def _longest(lane: Lane) -> list[Bar]:
    """Longest first, so that a call inside another is drawn over it."""
    return sorted(lane.bars, key=lambda bar: bar.start - bar.end)[:_BARS_A_LANE]


def _row(bar: Bar, row: int, skipped: float) -> dict[str, object]:
    times = {"start": max(bar.start, skipped), "end": bar.end, "seconds": f"{bar.end - bar.start:.4f}"}
    return {"row": row, "kind": bar.activity.value, "name": bar.name, **times}


def _prediction(report: RunReport) -> Iterator[Spec]:
    if seconds := report.predicted_seconds:
        rows = [{"start": seconds, "label": f"predicted {seconds:.3g} s"}]
        yield layer(rows, {"type": "rule", "strokeDash": [5, 4], "color": charts.ink()}, x=_X)
        mark = {"type": "text", "align": "right", "baseline": "bottom", "y": -3, "color": charts.ink()}
        yield layer(rows, mark, x=_X, text={"field": "label"})


def _races(races: Sequence[Race], rows: dict[Lane, int], chosen: str | None) -> Iterator[Spec]:
    ends = [
        {
            "pair": pair,
            "kind": _RACE,
            "row": rows[side.lane],
            "start": side.time,
            "access": side.mode,
            "fingerprint": race.finding.fingerprint,
            "finding": f"{race.finding.rule}: {race.finding.message}",
            "strength": 1 if chosen in (None, race.finding.fingerprint) else 0.45,
        }
        for pair, race in enumerate(races)
        for side in race.sides
    ]
    place = {"x": _X, "y": _Y, "color": _COLOUR, "opacity": number("strength", scale=None)}
    yield layer(ends, {"type": "line", "strokeWidth": 2}, detail={"field": "pair"}, **place)
    dot = {"type": "circle", "size": 130, "cursor": "pointer", "stroke": charts.ink(), "strokeWidth": 1}
    yield charts.pickable(layer(ends, dot, tooltip=charts.tooltip("finding", "access"), **place), "fingerprint")
