"""A table of the first rows, with all of them as CSV."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import streamlit as st

from agentsan.dashboard import spreadsheet
from agentsan.dashboard.views import markup
from agentsan.dashboard.views.markup import Html, tag

#: A heading, and either a column of the frame or a function of the row.
Columns = Mapping[str, str | Callable[[Any], object]]
#: A column, and the value that it has in the row which is shown in full.
Chosen = tuple[str, object]

_TIMES = ("time", "first_seen", "last_seen")


def show(frame: pd.DataFrame, name: str, columns: Columns, *, rows: int = 10, chosen: Chosen | None = None) -> None:
    whole = st.container(gap="xsmall")
    body = whole.container()
    with whole.container(horizontal=True, vertical_alignment="center"):
        download(frame, name)
        page = pager(len(frame), rows, name)
    shown = _readable(frame.iloc[page])
    numbers = {*frame.select_dtypes("number")} - {*_TIMES}
    styles = ["number" if one in numbers else "time" if one in _TIMES else "" for one in columns.values()]
    head = tag("tr", *(tag("th", heading, style=style) for heading, style in zip(columns, styles, strict=True)))
    lines = (_line(row, columns, styles, chosen) for row in shown.to_dict("records"))
    with body:
        markup.show(tag("div", tag("table", tag("thead", head), tag("tbody", *lines)), style="scroll"))


def pager(count: int, size: int, name: str) -> slice:
    if count <= size:
        return slice(0, size)
    page = st.number_input(
        f"Page of {name}", 1, -(-count // size), key=f"page-{name}", width=130, label_visibility="collapsed"
    )
    last = f" to {min(page * size, count):,}" * (size > 1)
    st.caption(f"{(page - 1) * size + 1:,}{last} of {count:,}")
    return slice((page - 1) * size, page * size)


def download(frame: pd.DataFrame, name: str) -> None:
    st.download_button(
        "CSV",
        lambda: spreadsheet.as_csv(_readable(frame)),
        f"{name}.csv",
        "text/csv",
        key=f"csv-{name}",
        on_click="ignore",
        type="tertiary",
        icon=":material/download:",
    )


def _readable(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{name: frame[name].map(markup.moment) for name in _TIMES if name in frame})


def _line(row: Mapping[Any, Any], columns: Columns, styles: list[str], chosen: Chosen | None) -> Html:
    cells = (_shown(row[one]) if isinstance(one, str) else one(row) for one in columns.values())
    mark = "chosen" if chosen and row[chosen[0]] == chosen[1] else ""
    return tag("tr", *(tag("td", cell, style=style) for cell, style in zip(cells, styles, strict=True)), style=mark)


def _shown(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() else f"{value:,.2f}" if value >= 0.1 else f"{value:.2g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
