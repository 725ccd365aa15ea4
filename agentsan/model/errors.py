"""Errors that are the user's to put right. Each says what was wrong, where, and what to do next."""

from collections.abc import Iterable


class UsageError(Exception):
    """Bad usage or unreadable input. The command prints it in one line and exits with status 2."""


class BudgetExceeded(Exception):
    """An enforced budget has no room for the call that was about to be made. The call was not made."""

    def __init__(self, owner: str, dimension: str, limit: float, spent: float) -> None:
        super().__init__(owner, dimension, limit, spent)
        self.owner, self.dimension, self.limit, self.spent = owner, dimension, limit, spent

    def __str__(self) -> str:
        return f"{self.owner} has used {self.spent:g} of its {self.limit:g} {self.dimension}, counting calls in flight"


class Stale(Exception):
    """A speculation's winner failed its revalidation, and must not be committed."""

    def __init__(self, speculation: str, failed: tuple[str, ...]) -> None:
        super().__init__(speculation, failed)
        self.speculation, self.failed = speculation, failed

    def __str__(self) -> str:
        return f"speculation `{self.speculation}` is stale: {', '.join(self.failed)} did not hold"


def installing(extra: str) -> str:
    """How to get an extra. It names the checkout, since on an index `agentsan` could be anybody's package."""
    return f"run `pip install '.[{extra}]'` in agentsan's checkout"


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a word that is not known."""
    import difflib

    names = sorted(known)
    close = difflib.get_close_matches(word, names, n=1)
    return f"did you mean `{close[0]}`?" if close else f"the choices are {', '.join(names)}"
