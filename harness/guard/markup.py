"""Turns a prompt in JSON, or with XML tags, into lines of text."""

import json
import re
from collections.abc import Iterator

from agentsan.harness.guard import negation

_TAG = r"<(/?)([A-Za-z][\w-]{0,40})((?: [^<>\n]{0,200})?)>"
#: It is put before each line of a part whose name forbids, such as `do_not_touch`.
_FORBIDDEN = "- Do not touch: "


def plain(prompt: str) -> str:
    try:
        if prompt.lstrip().startswith(("{", "[")):
            return "\n".join(_values(json.loads(prompt), "", False))
    except (ValueError, RecursionError):
        pass
    return "".join(_untagged(prompt))


def _values(value: object, key: str, forbidden: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for name, one in value.items():
            yield from _values(one, name[:40], forbidden or _forbids(name))
    elif isinstance(value, list):
        for one in value:
            yield from _values(one, key, forbidden)
    elif isinstance(value, str):
        text = value.encode(errors="replace").decode()
        yield _forbidden(text) if forbidden else f"- {key}: {text}"


def _untagged(text: str) -> Iterator[str]:
    """A tag that opens a line labels what it holds. One inside a sentence is a word of it."""
    closed, done, forbidding = set(re.findall(r"</([\w-]+)>", text)), 0, ""
    for tag in (tag for tag in re.finditer(_TAG, text) if tag[2] in closed):
        (closes, name, attributes), before = tag.groups(), text[done : tag.start()]
        yield _forbidden(before) if forbidding else before
        ends_line = text[tag.end() : tag.end() + 1] in ("", "\n")
        if closes:  # An empty heading ends what was said inside it.
            yield "\n#\n" if "\n" in before else " "
        elif before.rpartition("\n")[2].strip():
            yield f" {name} "
        else:
            yield f"\n{'' if ends_line else '- '}{name}{attributes}: "
        if name == forbidding or (not forbidding and _forbids(name)):
            forbidding = "" if closes else name
        done = tag.end()
    yield text[done:]


def _forbids(name: str) -> bool:
    return negation.forbids(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name[:40]))


def _forbidden(text: str) -> str:
    return "".join(f"\n{_FORBIDDEN}{line}" for line in text.splitlines() if line.strip())
