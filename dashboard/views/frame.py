"""What is around every page: the navigation, the filters, and what to do about an empty store."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st

from agentsan.dashboard import snapshot
from agentsan.dashboard.selection import Selection, select
from agentsan.dashboard.views import access, findings, markup, overview, plans, resources, run, sidebar
from agentsan.model.errors import UsageError

_PAGES = (
    ("Overview", "monitoring", overview.show),
    ("Run", "view_timeline", run.show),
    ("Findings", "bug_report", findings.show),
    ("Plans", "account_tree", plans.show),
    ("Resources", "database", resources.show),
)
_EMPTY = """\
The store is empty. Fill it with an example that takes half a minute:

```sh
agentsan demo
```

or record a program of your own, and then reload this page:

```sh
agentsan run --prompt-version v1 --model my-model app.py
```

If your runs are in another store, start the dashboard with `--store`.
"""


def show() -> None:
    # With no icon of its own, the tab would take the page's, which Streamlit fetches from another host.
    st.set_page_config(layout="wide", page_icon="\N{VERTICAL TRAFFIC LIGHT}")
    st.html(Path(__file__).with_name("style.css"))
    if not access.admit():
        return
    pages = [
        st.Page(partial(_page, title, draw), title=title, icon=f":material/{icon}:", url_path=title.lower())
        for title, icon, draw in _PAGES
    ]
    page = st.navigation(pages)
    st.set_page_config(page_title=f"{page.title} · agentsan")
    try:
        whole = snapshot.of_store(None).current()
        st.session_state["selection"] = select(whole, sidebar.filters(whole))
        page.run()
    except UsageError as error:
        markup.banner(str(error), "is-error", "alert")
    finally:
        st.session_state.pop("selection", None)  # An idle tab must not keep an old snapshot in memory.


def _page(title: str, draw: Callable[[Selection], None]) -> None:
    selection: Selection = st.session_state["selection"]
    st.title(title, anchor=False)
    if selection.whole.runs.empty and selection.whole.decisions.empty:
        st.markdown(_EMPTY)
    else:
        draw(selection)
