"""The only way that a name from a trace reaches a page: as escaped HTML. Streamlit's own labels are Markdown."""

import html
from collections.abc import Mapping
from datetime import UTC, datetime
from urllib.parse import urlencode

import streamlit as st

from agentsan.analysis.phrases import printable

FILTER_KEYS = ("time", "from", "to", "workflow", "prompt", "model")


class Html(str):
    """Markup that we made. Any other string is text, in which line breaks and unseen characters are spelt out."""


def tag(name: str, *content: object, style: str = "", **attributes: str) -> Html:
    listed = "".join(
        f' {key}="{html.escape(value)}"' for key, value in (attributes | {"class": style}).items() if value
    )
    inner = "".join(one if isinstance(one, Html) else html.escape(printable(str(one))) for one in content)
    return Html(f"<{name}{listed}>{inner}</{name}>")


def show(*parts: Html) -> None:
    st.html(tag("div", *parts, style="agentsan"))


def note(text: str) -> None:
    show(tag("p", text, style="quiet"))


def banner(text: str, tone: str = "", role: str = "status") -> None:
    show(tag("div", text, style=f"headline {tone}", role=role))


def badge(word: object) -> Html:
    return tag("span", word, style=f"badge is-{'-'.join(str(word).split())}")


def facts(values: Mapping[str, object]) -> Html:
    """Those that are empty are left out."""
    pairs = (tag("div", tag("dt", key), tag("dd", one)) for key, one in values.items() if one)
    return tag("dl", *pairs, style="facts")


def link(text: object, page: str, **where: str) -> Html:
    """It keeps the filters."""
    query = {key: st.query_params.get_all(key) for key in FILTER_KEYS} | where
    return tag("a", text, href=f"/{page}?{urlencode(query, doseq=True)}", target="_self")


def moment(seconds: float) -> str:
    try:
        return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")
    except (OverflowError, OSError, ValueError):
        return ""
