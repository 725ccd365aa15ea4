"""The filters. They start from the URL and are written back to it, so that a view can be shared."""

import math
import time
from datetime import UTC, date, datetime

import pandas as pd
import streamlit as st

from agentsan.dashboard.selection import Filters
from agentsan.dashboard.snapshot import Snapshot

_ALL, _DATES = "all", "dates"
_DAY = 86400
_WINDOWS = {"1h": 3600, "24h": _DAY, "7d": 7 * _DAY, "30d": 30 * _DAY}
_TIMES = {
    _ALL: "All time",
    "1h": "Last hour",
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
    _DATES: "Between dates",
}
_MOST_CHOICES = 500


def filters(whole: Snapshot) -> Filters:
    with st.sidebar:
        since, until = _time()
        chosen = Filters(
            since,
            until,
            _labels("Workflow", "workflow", whole, "workflow"),
            _labels("Prompt version", "prompt", whole, "prompt_version"),
            _labels("Model", "model", whole, "model"),
        )
        st.caption(f"Read at {datetime.fromtimestamp(whole.taken, UTC):%H:%M:%S}. Times are UTC.")
    return chosen


def _time() -> tuple[float, float]:
    asked = st.query_params.get("time", _DATES if {"from", "to"} & set(st.query_params) else _ALL)
    st.session_state.setdefault("time", asked if asked in _TIMES else _ALL)
    window = st.selectbox("Time", _TIMES, format_func=_TIMES.__getitem__, key="time")
    _share("time", [window] if window in _WINDOWS else [])
    if window == _DATES:
        first, last = _day("From", "from"), _day("To", "to")
        return _midnight(first) if first else -math.inf, _midnight(last) + _DAY if last else math.inf
    _share("from", [])
    _share("to", [])
    # In whole minutes, so that one click after another selects the same runs and finds them cached.
    return time.time() // 60 * 60 - _WINDOWS[window] if window in _WINDOWS else -math.inf, math.inf


def _day(title: str, key: str) -> date | None:
    try:
        asked = date.fromisoformat(st.query_params.get(key, ""))
    except ValueError:
        asked = None
    st.session_state.setdefault(key, asked)
    day = st.date_input(title, None, date.min, date.max, key=key, format="YYYY-MM-DD")
    _share(key, [day.isoformat()] if day else [])
    return day


def _midnight(day: date) -> float:
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()


def _labels(title: str, key: str, whole: Snapshot, label: str) -> tuple[str, ...]:
    """A label that the store lacks stays chosen: a shared link must not quietly show something else."""
    current = st.session_state.setdefault(key, list(dict.fromkeys(st.query_params.get_all(key))))
    known = [name for frame in (whole.runs, whole.decisions) for name in _commonest(frame[label])]
    chosen = st.multiselect(title, sorted({*known, *current}), key=key, placeholder="All")
    _share(key, chosen)
    return tuple(chosen)


def _commonest(labels: "pd.Series[str]") -> list[str]:
    return list(map(str, labels.value_counts().index[:_MOST_CHOICES]))


def _share(key: str, values: list[str]) -> None:
    if not values:
        st.query_params.pop(key, None)
    elif st.query_params.get_all(key) != values:
        st.query_params[key] = values
