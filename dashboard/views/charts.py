"""The parts that every chart is made of. A name from a trace is only ever a value in a chart's data."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import streamlit as st

Spec = dict[str, Any]

_PICK = "picked"

BLUE, TEAL, AMBER, RED, PURPLE, GREY = "#4c82e6", "#1fa896", "#e8a317", "#e5484d", "#a463d8", "#8b909a"


def ink() -> str:
    return "#e6e8ec" if st.context.theme.type == "dark" else "#31333f"


def layer(rows: Iterable[Mapping[Any, object]], mark: Spec, **encoding: object) -> Spec:
    return {"data": {"values": list(rows)}, "mark": mark, "encoding": encoding}


def number(field: str, **options: object) -> Spec:
    return {"field": field, "type": "quantitative", **options}


def tooltip(*fields: str) -> list[Spec]:
    return [{"field": field, "type": "nominal"} for field in fields]


def pickable(one: Spec, field: str) -> Spec:
    """A click on one of the layer's marks gives this field to `on_pick`. A page can have one such layer."""
    return one | {"params": [{"name": _PICK, "select": {"type": "point", "fields": [field], "toggle": False}}]}


def draw(layers: list[Spec], height: int, on_pick: Callable[[Mapping[str, str]], None] | None = None) -> None:
    spec = {"layer": [one for one in layers if one["data"]["values"]]}
    if on_pick is None:
        st.vega_lite_chart(spec=spec, width="stretch", height=height)
        return

    def tell() -> None:
        for picked in filter(None, st.session_state[_PICK]["selection"].get(_PICK) or ()):
            on_pick(picked)

    st.vega_lite_chart(spec=spec, width="stretch", height=height, key=_PICK, on_select=tell)
