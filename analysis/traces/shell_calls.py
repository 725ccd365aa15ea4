"""What one call of a shell tool means beyond its command line."""

import re
from collections.abc import Mapping
from typing import Any

from agentsan.model.services import digest

UNFINISHED = "when a command that is left running in the background ends"

_OWN_NUMBER = re.compile(r"\$(?:\$|(?:BASHPID|RANDOM)\b|\{(?:\$|BASHPID|RANDOM)\})")
_AMPERSAND = re.compile(r"(?<![&>|<])&(?![&>])")
_KEYS = ("command", "cmd", "commands")
_FLAGS = ("run_in_background", "is_background", "background")


def with_own_numbers(arguments: Mapping[str, Any], call: str) -> dict[str, Any]:
    """`$$` and `$RANDOM` differ from call to call, which is why a name is made of them."""

    def filled(line: object) -> object:
        return _OWN_NUMBER.sub(lambda _: f"pid-{digest(call, 6)}", line) if isinstance(line, str) else line

    lines = {key: arguments[key] for key in _KEYS if key in arguments}
    return {
        **arguments,
        **{key: [*map(filled, one)] if type(one) is list else filled(one) for key, one in lines.items()},
    }


def outlives_its_call(arguments: Mapping[str, Any]) -> bool:
    given = [arguments[key] for key in _KEYS if key in arguments]
    lines = [line for one in given for line in (one if isinstance(one, list) else [one]) if isinstance(line, str)]
    return bool(lines) and (any(arguments.get(flag) is True for flag in _FLAGS) or any(map(_leaves_a_job, lines)))


def _leaves_a_job(line: str) -> bool:
    if not _AMPERSAND.search(line):
        return False
    from agentsan.shell import grammar  # It is slow to load.

    waiting = [grammar.parse(line)]
    while waiting:  # From the end backwards, so that whichever comes last decides.
        node = waiting.pop()
        if node.type == "command" and node.text == b"wait":
            return False
        if node.type == "&" and node.parent is not None and node.parent.type != "binary_expression":
            return True
        waiting += node.children
    return False
