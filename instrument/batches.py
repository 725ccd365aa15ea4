"""Lays out a batch of events as the attributes of a span."""

from collections.abc import Sequence
from typing import Any

from agentsan.model import attributes, otlp
from agentsan.model.events import FORMAT_VERSION, with_site_table

#: It keeps a line under a megabyte, well inside the message limits of collectors.
MOST_EVENTS = 4000


def batch_values(process: str, number: int, events: Sequence[tuple[Any, ...]], *, last: bool) -> dict[str, object]:
    numbered, sites = with_site_table(events)
    return {
        attributes.FORMAT: FORMAT_VERSION,
        attributes.PROCESS_ID: process,
        attributes.BATCH_NUMBER: number,
        attributes.BATCH_LAST: last,
        attributes.BATCH_EVENTS: otlp.compact(numbered),
        attributes.BATCH_SITES: otlp.compact(sites),
    }
