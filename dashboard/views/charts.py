"""The parts that every chart is made of. A name from a trace is only ever a value in a chart's data."""

from collections.abc import Iterable, Mapping
from typing import Any

import streamlit as st

Spec = dict[str, Any]

BLUE, TEAL, AMBER, RED, PURPLE, GREY = "#4c82e6", "#1fa896", "#e8a317", "#e5484d", "#a463d8", "#8b909a"


def ink() -> str:
    return "#e6e8ec" if st.context.theme.type == "dark" else "#31333f"


def layer(rows: Iterable[Mapping[Any, object]], mark: Spec, **encoding: object) -> Spec:
    return {"data": {"values": list(rows)}, "mark": mark, "encoding": encoding}


def number(field: str, **options: object) -> Spec:
    return {"field": field, "type": "quantitative", **options}


def tooltip(*fields: str) -> list[Spec]:
    return [{"field": field, "type": "nominal"} for field in fields]


def draw(layers: list[Spec], height: int, **options: object) -> None:
    drawn = [one for one in layers if one["data"]["values"]]
    st.vega_lite_chart(spec={"layer": drawn, **options}, width="stretch", height=height)
