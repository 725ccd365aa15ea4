"""Who may look, and who may approve plans and mark findings."""

import streamlit as st

from agentsan.dashboard import policy
from agentsan.dashboard.policy import Policy
from agentsan.dashboard.views import markup
from agentsan.model.errors import UsageError


def admit() -> bool:
    """Draws the way in or out, where there is a login."""
    if policy.current() is not Policy.LOGIN:
        return True
    if not _is_logged_in():
        st.title("agentsan", anchor=False)
        for provider in policy.providers():
            st.button(f"Log in with {provider}" if provider else "Log in", on_click=st.login, args=(provider,))
        return False
    st.sidebar.button("Log out", on_click=st.logout)
    return True


def _is_logged_in() -> bool:
    return st.user.get("is_logged_in") is True


def offers_changes() -> bool:
    """If not, it says so in place of the buttons."""
    if policy.current() is Policy.READ_ONLY:
        markup.note("This dashboard is read-only.")
    return policy.current() is not Policy.READ_ONLY


def author() -> str | None:
    """In whose name a change is made. A click is handled before the page is drawn, so this checks again."""
    if policy.current() is Policy.OPEN:
        return None
    if policy.current() is Policy.READ_ONLY or not _is_logged_in():
        raise UsageError("this dashboard is read-only")
    return str(st.user.get("email") or st.user.get("name") or st.user.get("sub"))
