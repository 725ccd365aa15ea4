"""Applies what the registry says of effects: that one changes nothing, or that it may be repeated."""

from functools import cache

from agentsan.analysis.events import Access
from agentsan.analysis.timeline import Timeline
from agentsan.model import attributes, services
from agentsan.model.events import Mode
from agentsan.model.registry import Registry


def apply(registry: Registry, timeline: Timeline) -> None:
    if not any(entry.read_only or entry.idempotent for entry in registry.entries.values()):
        return
    covering = cache(registry.covering)
    for event in timeline.events.of(Access):
        if event.mode is Mode.EFFECT:
            entries = covering(event.resource)
            if any(entry.read_only for entry in entries):
                event.mode = Mode.READ
            elif event.scope and any(entry.idempotent for entry in entries):
                timeline.scopes[event.scope].values[attributes.IDEMPOTENCY_KEY] = services.IDEMPOTENT
