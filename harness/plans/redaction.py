"""Masks what looks like a secret in a subtask's command, for the copy that is stored for whoever approves it.

Only plain words are masked, never shell syntax, so a mask cannot hide a further command.
"""

import re
from itertools import pairwise
from typing import Any

from agentsan.model.urls import looks_like_token

_MASK = "***"
_PLAIN = r"[\w.+/~%=-]+"
_NAME = r"[\w-]{0,40}(?:token|secret|passw(?:or)?d|api[-_]?key|credential|signature|authorization|[-_]key)[\w-]{0,40}"
#: What comes before a secret: its name, in an option, a variable, a header or a query; or the user in a URL.
_INTRODUCED = re.compile(
    rf"""((?:(?<![\w-])-{_NAME} +|{_NAME}(?:=|: *))["']?(?:(?:bearer|basic|token) +)?|://[^\s/:@]{{0,100}}:(?={_PLAIN}@))"""
    rf"(?!-){_PLAIN}",
    re.IGNORECASE,
)
_COMMIT = re.compile("[0-9a-f]{40}")


def of_document(document: dict[str, Any]) -> dict[str, Any]:
    subtasks = [
        one | {"command": _command(one["command"])} if one.get("command") else one for one in document["subtasks"]
    ]
    return document | {"subtasks": subtasks}


def _command(command: Any) -> Any:
    if isinstance(command, str):
        return _line(command)
    named = re.compile(f"-{_NAME}", re.IGNORECASE).fullmatch
    return [_MASK if named(before) else _line(word) for before, word in pairwise(["", *command])]


def _line(text: str) -> str:
    def word(found: re.Match[str]) -> str:
        return _MASK if looks_like_token(found[0]) and not _COMMIT.fullmatch(found[0]) else found[0]

    return re.sub(r"[\w-]{16,500}", word, _INTRODUCED.sub(rf"\1{_MASK}", text))
