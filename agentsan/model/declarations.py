"""What a branch or a tool says that it touches."""

import functools
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Final

from agentsan.model import patterns, urls
from agentsan.model.events import Mode

KEYWORDS: Final = {
    "reads": Mode.READ,
    "writes": Mode.WRITE,
    "appends": Mode.APPEND,
    "deletes": Mode.DELETE,
    "effect": Mode.EFFECT,
}

#: A mode and a normalised pattern.
Claim = tuple[Mode, str]

_FIELD = re.compile(r"\{\{|\}\}|\{([A-Za-z_]\w*(?:\.\w+|\[\w+\])*)\}")


@dataclass(frozen=True, slots=True)
class Declarations:
    """Templates, in which `{name}`, `{name.part}` or `{name[part]}` stands for an argument."""

    templates: tuple[tuple[Mode, str], ...] = ()
    idempotency_key: str | None = None

    def arguments(self) -> set[str]:
        texts = [*(template for _, template in self.templates), self.idempotency_key or ""]
        return {name for text in texts for name in _arguments_in(text)}

    def for_call(self, arguments: Mapping[str, object] | None) -> "Declarations":
        """A key that is an argument's name stands for that argument. As a constant it would excuse every retry."""
        key = self.idempotency_key
        return replace(self, idempotency_key=f"{{{key}}}") if key and arguments and key in arguments else self

    def claims(self, arguments: Mapping[str, object] | None, base: str, *, follow_links: bool) -> list[Claim]:
        """An argument that is a list gives a claim for each item; one that is missing or None gives none."""
        return [
            (mode, patterns.normalise(text, base, follow_links=follow_links) + _query_part(mode, text))
            for mode, template in self.templates
            for text in fill(template, arguments)
        ]


def _query_part(mode: Mode, text: str) -> str:
    """As for a request. A query with a wildcard stands for any."""
    if "?" not in text or mode is Mode.EFFECT or not text.lower().startswith(("http://", "https://")):
        return ""
    query = text.replace(patterns.escape("?"), "?", 1).partition("?")[2]
    return "" if patterns.is_glob(query) else urls.query_part("?" + patterns.unescape(query))


@functools.lru_cache(maxsize=1024)
def _arguments_in(template: str) -> tuple[str, ...]:
    """Each call of a declared tool asks."""
    return tuple(re.split(r"[.[]", name)[0] for name in _FIELD.findall(template) if name)


def fill(template: str, arguments: Mapping[str, object] | None) -> list[str]:
    if arguments is None:  # A block has no arguments, so its braces are only braces.
        return [template]
    texts, done = [""], 0
    for found in _FIELD.finditer(template):
        values = _values(found[1], arguments) if found[1] else [found[0][0]]
        texts = [text + template[done : found.start()] + value for text in texts for value in values]
        done = found.end()
    return [text + template[done:] for text in texts]


def _values(name: str, arguments: Mapping[str, object]) -> list[str]:
    value: object = arguments
    for part in name.replace("[", ".").split("."):
        if part.endswith("]"):
            value = _item_of(value, part[:-1])
        else:
            value = value.get(part) if isinstance(value, Mapping) else getattr(value, part, None)
    items = value if isinstance(value, list | tuple | set | frozenset) else [value]
    texts = (os.fsdecode(one) if isinstance(one, os.PathLike | bytes) else str(one) for one in items if one is not None)
    return [patterns.escape(text) for text in texts]


def _item_of(value: object, key: str) -> object:
    for one in (key, int(key)) if key.isdecimal() else (key,):
        with suppress(LookupError, TypeError):
            if (item := value.get(one) if isinstance(value, Mapping) else value[one]) is not None:  # type: ignore[index]
                return item
    return None
