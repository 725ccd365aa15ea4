"""What a Redis command touches."""

import re
from itertools import takewhile
from typing import TYPE_CHECKING

from agentsan.analysis.services.guarantees import REDIS
from agentsan.model import patterns, services
from agentsan.model.events import Mode

if TYPE_CHECKING:
    from agentsan.analysis.traces.conventions import Meaning

_FIRST, _ALL, _NONE = slice(1, 2), slice(1, None), slice(0)
#: The mode, and which words are keys and which are fields of a hash.
_COMMANDS = {
    **dict.fromkeys(("get", "hgetall"), (Mode.READ, _FIRST, _NONE)),
    **dict.fromkeys(("set", "setex", "psetex"), (Mode.WRITE, _FIRST, _NONE)),
    **dict.fromkeys(("incr", "incrby", "decr", "decrby", "lpush", "rpush", "sadd"), (Mode.APPEND, _FIRST, _NONE)),
    **dict.fromkeys(("del", "unlink"), (Mode.DELETE, _ALL, _NONE)),
    **dict.fromkeys(("hget", "hmget"), (Mode.READ, _FIRST, slice(2, None))),
    **dict.fromkeys(("hset", "hmset"), (Mode.WRITE, _FIRST, slice(2, None, 2))),
    "hincrby": (Mode.APPEND, _FIRST, slice(2, 3)),
    "mget": (Mode.READ, _ALL, _NONE),
}
_HARMLESS = ("connect", "ping", "select", "setnx", "hsetnx")
#: Producers write `?` or `[2 other arguments]` for what they leave out, and do not quote a value that has spaces.
_NAME = re.compile(r"[^?\[\"']\S*(?<![\],\"])")


def describe(text: str, meaning: "Meaning") -> bool:
    """Whether all of it was understood."""
    words = re.sub(r"\[\d+ other arguments]", "?", text).split() or [""]
    command = words[0].lower()
    if command in _HARMLESS or (command == "set" and "NX" in map(str.upper, words[3:])):
        return True  # It gives way to whatever is there.
    if command not in _COMMANDS:
        return False
    mode, at_keys, at_fields = _COMMANDS[command]
    keys, fields = [key for key in words[at_keys] if key != "?"], list(takewhile(_NAME.fullmatch, words[at_fields]))
    if at_fields is _NONE or fields:
        meaning.accesses = [(mode, patterns.escape(REDIS + key), True) for key in keys]
        meaning.detail = services.detail(services.Role.PLAIN, fields)
    return bool(meaning.accesses) and keys == words[at_keys] and fields == words[at_fields]
