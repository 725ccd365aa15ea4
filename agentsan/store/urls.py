"""Tells a mistyped store URL from a good one, without SQLAlchemy. No message repeats more of it than its scheme."""

import os
import re

from agentsan.model import attributes
from agentsan.model.errors import UsageError, suggestion

_DRIVERS = {
    "postgresql": ("psycopg", "psycopg2", "psycopg2cffi", "psycopg_async", "pg8000", "asyncpg"),
    "sqlite": ("pysqlite", "pysqlcipher", "aiosqlite"),
}
_FORMS = {"postgresql": "postgresql://USER@HOST:PORT/DATABASE", "sqlite": "sqlite:///FILE"}
#: These two are compiled only when they are needed. The first splits a URL where SQLAlchemy does.
_PARTS = r"([A-Za-z][\w+]*)://(?:([^:/]*(?::[^@]*)?)@)?(\[[^/?]+\]|[^/:?]+)?(?::([^/?]*))?"
_MEANT_AS_URL = r"(?i)\s*(postgres(ql)?|sqlite3?)(\+\w+)?(:|//)|.*://"


def check(store: str | None, option: str = "--store") -> None:
    """Of the option, or else the variable. Nothing is connected to, so a wrong host shows only when tables are read."""
    if fault := fault_in(store or os.environ.get(attributes.ENV_STORE) or ""):
        raise UsageError(f"{option if store else attributes.ENV_STORE}: {fault}")


def fault_in(given: str) -> str | None:
    if ":" not in given and "//" not in given:
        return None
    if (parts := re.match(_PARTS, given)) is None:
        if not re.match(_MEANT_AS_URL, given) or os.path.isdir(os.path.expanduser(given)):
            return None
        return f"that is not quite a URL; write it as {' or '.join(_FORMS.values())}, or start a folder with ./"
    scheme, user, host, port = parts.groups("")
    backend, plus, driver = ("postgresql" if scheme == "postgres" else scheme).partition("+")
    if backend not in _DRIVERS:
        hint = suggestion(backend.lower(), _DRIVERS)
        kinds = f"a store is a folder, or a sqlite:// or postgresql:// URL, not {scheme}://"
        return f"{kinds}; {hint}" if hint.endswith("?") else kinds
    if plus and driver not in _DRIVERS[backend] and not _is_installed(f"{backend}.{driver}"):
        return f"{backend} has no driver `{driver}`; {suggestion(driver, _DRIVERS[backend])}"
    if why := _misplaced(backend, driver, user, host, port):
        return f"the store's URL cannot be read, since {why}; write it as {_FORMS[backend]}"
    return None


def _misplaced(backend: str, driver: str, user: str, host: str, port: str) -> str | None:
    if backend == "sqlite" and driver in ("", "pysqlite") and (host or port or user.strip(":")):
        return "a file's name comes after three slashes"
    if "@" in host[1:]:  # A connection's error would print the rest of the password, as the host.
        return "an @ in a password has to be %40"
    try:
        int(port or 0)
    except ValueError:
        return "its port is not a number"
    return None


def _is_installed(dialect: str) -> bool:
    from importlib.metadata import entry_points

    return bool(entry_points(group="sqlalchemy.dialects", name=dialect))
