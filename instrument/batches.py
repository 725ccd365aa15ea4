"""Lays out a batch of events as the attributes of a span."""

from collections.abc import Sequence
from typing import Any

from agentsan.model import attributes, otlp
from agentsan.model.events import FORMAT_VERSION, SITE_FIELD, TAGS_WITH_SITE

#: It keeps a line under a megabyte, well inside the message limits of collectors.
MOST_EVENTS = 4000
#: Copies of more events at once would set off the program's garbage collector.
_AT_ONCE = 100


def batch_values(process: str, number: int, events: Sequence[tuple[Any, ...]], *, last: bool) -> dict[str, object]:
    sites: dict[object, int] = {}  # Each batch lists its own, so that it can be read when others are lost.
    parts = (_numbered(events[start : start + _AT_ONCE], sites) for start in range(0, len(events), _AT_ONCE))
    text = ",".join(otlp.compact(part)[1:-1] for part in parts)
    return {
        attributes.FORMAT: FORMAT_VERSION,
        attributes.PROCESS_ID: process,
        attributes.BATCH_NUMBER: number,
        attributes.BATCH_LAST: last,
        attributes.BATCH_EVENTS: otlp.Json(f"[{text}]"),
        attributes.BATCH_SITES: otlp.Json(otlp.compact(list(sites))),
    }


def _numbered(events: Sequence[tuple[Any, ...]], sites: dict[object, int]) -> list[Sequence[Any]]:
    """The events, each with its site's number in place of the site."""
    numbered: list[Sequence[Any]] = list(events)
    for index, event in enumerate(events):
        if event[0] in TAGS_WITH_SITE:
            numbered[index] = fields = list(event)
            fields[SITE_FIELD] = sites.setdefault(event[SITE_FIELD], len(sites))
    return numbered
