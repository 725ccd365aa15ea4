"""Errors that are the user's to put right. Each says what was wrong, where, and what to do next."""

from collections.abc import Iterable


class UsageError(Exception):
    """Bad usage or unreadable input. The command prints it in one line and exits with status 2."""


def suggestion(word: str, known: Iterable[str]) -> str:
    import difflib

    names = sorted(known)
    close = difflib.get_close_matches(word, names, n=1)
    return f"did you mean `{close[0]}`?" if close else f"the choices are {', '.join(names)}"
