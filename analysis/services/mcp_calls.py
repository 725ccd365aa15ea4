"""Pairs each MCP call with the handler that a recorded server ran for it."""

from collections import defaultdict
from math import inf
from typing import NamedTuple

from agentsan.analysis.events import Enter, Exit, Note
from agentsan.analysis.stretches import Stretch
from agentsan.model import attributes, services


class Call(NamedTuple):
    enter: Enter
    exit: Exit | None
    served: Note | None = None  # Its strand is the server's handler.

    @property
    def end(self) -> float:
        return self.exit.id if self.exit else inf

    @property
    def failed(self) -> bool:
        return self.exit is None or attributes.ERROR_TYPE in self.exit.values


def calls_in(events: Stretch) -> list[Call]:
    """A session's calls with one name and arguments are served in turn. Those of several cannot be told apart."""
    enters = {enter.id: enter for enter in events.of(Enter) if services.MCP_SESSION in enter.values}
    if not enters:
        return []
    exits = {mark.scope: mark for mark in events.of(Exit) if mark.scope in enters}
    calls = {key: Call(enter, exits.get(key)) for key, enter in enters.items()}
    both: list[Enter | Note] = [*enters.values(), *(one for one in events.of(Note) if one.what == services.SERVING)]
    waiting: dict[str, list[Call]] = defaultdict(list)
    for event in sorted(both, key=lambda one: one.id):
        if isinstance(event, Enter):
            waiting[f"{event.name} {event.values.get(attributes.ARGUMENTS)}"].append(calls[event.id])
        elif call := _take(waiting[f"{event.values.get('name')} {event.values.get('arguments')}"], event):
            calls[call.enter.id] = call._replace(served=event)
    return list(calls.values())


def _take(alike: list[Call], serving: Note) -> Call | None:
    """A call that was given up may still be served, or may never have left."""
    alike[:] = [call for call in alike if call.failed or call.end > serving.id]
    if len({str(call.enter.values[services.MCP_SESSION]) for call in alike}) != 1:
        return None
    return alike.pop(next((index for index, call in enumerate(alike) if call.end > serving.id), -1))
