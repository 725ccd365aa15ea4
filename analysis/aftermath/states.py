"""Tells by their names the effects that set a state, which holds one value at a time, from those that add up."""

import re
from functools import lru_cache

_STATE = "(status|state|presence|mode)"
_HOLDS_STATE = re.compile(rf"^{_STATE}:|[:/]{_STATE}$|[/.]set_?{_STATE}$", re.IGNORECASE)
_SETS_STATE = re.compile(rf"(set|update|change) (.* )?{_STATE}")
#: As a tool's verb or a resource's scheme, these say that every call leaves something behind.
_ADDS_UP = re.compile(
    "send|post|publish|notify|notifications?|announce|alert|e?mails?|sms|messages?|chat|tweet|twitter|mastodon"
    "|create|add|append|submit|file|pay|payments?|charge|refund|transfer"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@lru_cache(maxsize=1024)
def is_set_by(resource: str, tool: str) -> bool:
    """As for `agents/7/status` or `set_worker_state`, and not `email:status` or `update_estate`."""
    words = [word.lower() for word in _WORD.findall(tool)]
    if any(map(_ADDS_UP.fullmatch, [resource.partition(":")[0].lower(), *words[:1]])):
        return False
    return bool(_HOLDS_STATE.search(resource) or _SETS_STATE.fullmatch(" ".join(words)))
