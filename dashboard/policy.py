"""What visitors may do. It is settled when the server starts, and pages read it."""

import os
from collections.abc import Mapping
from enum import StrEnum
from importlib.util import find_spec
from typing import Any

import streamlit as st

from agentsan.model.errors import UsageError

_VARIABLE = "AGENTSAN_DASHBOARD_POLICY"
_SHARED_KEYS, _PROVIDER_KEYS = ("redirect_uri", "cookie_secret"), ("client_id", "client_secret", "server_metadata_url")


class Policy(StrEnum):
    OPEN = "open"
    READ_ONLY = "read-only"
    LOGIN = "login"


def current() -> Policy:
    return Policy(os.environ.get(_VARIABLE, Policy.OPEN))


def settle(*, loopback: bool) -> Policy:
    chosen = Policy.OPEN if loopback else Policy.LOGIN if _has_login() else Policy.READ_ONLY
    os.environ[_VARIABLE] = chosen
    return chosen


def _has_login() -> bool:
    """A login that is half set up is an error: whoever began it does not want the pages open to all."""
    if not (auth := _auth()):
        return False
    if not providers() or not all(auth.get(key) for key in _SHARED_KEYS):
        raise UsageError(f"[auth] in Streamlit's secrets.toml needs {', '.join(_SHARED_KEYS + _PROVIDER_KEYS)}")
    if find_spec("authlib") is None:
        raise UsageError("Streamlit's login needs Authlib: pip install 'streamlit[auth]'")
    return True


def providers() -> list[str | None]:
    """None is the provider that has no name."""
    auth = _auth()
    sections = [(None, auth), *((name, one) for name, one in auth.items() if isinstance(one, Mapping))]
    return [name for name, section in sections if all(section.get(key) for key in _PROVIDER_KEYS)]


def _auth() -> Mapping[str, Any]:
    if not any(map(os.path.exists, st.get_option("secrets.files"))):
        return {}
    try:
        auth = st.secrets.get("auth", {})
    except FileNotFoundError as error:  # Streamlit's error for a file that is not TOML.
        raise UsageError(f"Streamlit's secrets cannot be read: {error}") from None
    return auth if isinstance(auth, Mapping) else {"auth": auth}
