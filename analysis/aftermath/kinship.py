"""Tells by their names the tools that may stand in for each other."""

from functools import lru_cache

from agentsan.shell.tool_names import words_in

_SYNONYMS = (
    *("send email mail notify message sms", "charge pay bill debit", "refund reimburse", "book reserve"),
    *("create submit place", "post publish tweet", "deploy", "transfer wire"),
)
_VERBS = {verb: group for group in _SYNONYMS for verb in group.split()}
_UNDOING = frozenset("cancel refund void undo revert reverse delete remove release rollback recall".split())


@lru_cache(maxsize=1024)
def are_akin(one: str, other: str) -> bool:
    """As `send_primary` and `send_backup` are, or `charge` and `retry_charge`, and not `charge` and `void_charge`."""
    mine, theirs = words_in(one), words_in(other)
    if not _UNDOING.isdisjoint(set(mine) ^ set(theirs)):
        return False
    return mine[:1] == theirs[:1] or _verb_in(mine) == _verb_in(theirs) != ""


def doubt(*tools: str) -> str:
    one, other = sorted(tools)
    return f"whether {one} and {other} do the same thing twice: they declare one effect, with the same arguments"


def _verb_in(words: list[str]) -> str:
    return next((_VERBS[word] for word in words if word in _VERBS), "")
