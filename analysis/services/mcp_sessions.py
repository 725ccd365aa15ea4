"""Makes each MCP call a request of its own.

A session passes all its calls through a few standing tasks, which would order each caller after those before it. So
where the server's handler is known, it follows its caller alone, and the caller follows it alone. Where nothing of the
server is recorded, the caller follows nothing.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from functools import cache, cached_property
from math import inf
from typing import NamedTuple

from agentsan.analysis.events import Access, AnyEvent, Enter, Exit, Join, Note, Start
from agentsan.analysis.stretches import Stretch
from agentsan.model import attributes, services
from agentsan.model.events import Kind, Trait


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
    """Calls with the same name and arguments are taken to be served in turn."""
    enters = {enter.id: enter for enter in events.of(Enter) if services.MCP_CALL in enter.values}
    exits = {mark.scope: mark for mark in events.of(Exit) if mark.scope in enters} if enters else {}
    calls = {key: Call(enter, exits.get(key)) for key, enter in enters.items()}
    waiting: dict[str, deque[Call]] = defaultdict(deque)
    for call in calls.values():
        waiting[f"{call.enter.name} {call.enter.values.get(attributes.ARGUMENTS)}"].append(call)
    for note in (note for note in events.of(Note) if note.what == services.SERVING) if calls else ():
        alike, given_up = waiting[f"{note.values.get('name')} {note.values.get('arguments')}"], None
        while alike and alike[0].end < note.id:
            given_up = alike.popleft()
        if alike and alike[0].enter.id < note.id:
            calls[alike[0].enter.id] = alike[0]._replace(served=note)
            alike.popleft()
        elif given_up is not None and given_up.failed:
            calls[given_up.enter.id] = given_up._replace(served=note)
    return list(calls.values())


def untangle(events: Stretch, starts: dict[int, Start]) -> None:
    """Changes the events in place. A second call finds nothing to do."""
    if calls := calls_in(events):
        session = _Sessions(events, starts)
        for call in calls:
            if call.served is not None:
                session.tie(call, call.served)
            elif not call.failed and session.is_unrecorded(call):
                session.reply(call, 0)


class _Sessions:
    def __init__(self, events: Stretch, starts: dict[int, Start]) -> None:
        self._events, self._starts = events, starts
        self._joins: dict[int, list[Join]] = defaultdict(list)
        for join in events.of(Join):
            self._joins[join.strand].append(join)
        self._ready: dict[int, int] = {}  # For each standing strand of a server, its last event before any call.
        self._last_access = {access.strand: access.id for access in events.of(Access)}
        self._announced: dict[int, list[Access]] = defaultdict(list)  # By call, what it is said to touch.
        for access in (one for one in events.of(Access) if one.traits & Trait.DECLARED):
            self._announced[access.scope].append(access)
        self._returned = {note.strand: note.id for note in events.of(Note) if note.what == services.SERVED}
        self._elsewhere = cache(self._joins_outside)

    def tie(self, call: Call, served: Note) -> None:
        """The handler has logged an empty join just before its note, for the server's own setting up."""
        handler = served.strand
        empty = [join for join in self._between(handler, 0, served.id) if not join.after]
        if not empty or (top := self._request_of(call, handler)) is None:
            return
        if top.parent not in self._ready:
            self._ready[top.parent] = self._before_news(top, call)
        start = self._starts[handler]
        announced = (one.id for one in self._announced[call.enter.id] if one.strand == call.enter.strand)
        start.after = max((one for one in announced if one < start.id), default=call.enter.id)
        empty[-1].after = self._ready[top.parent]
        heard = self._between(call.enter.strand, call.enter.id, call.end)
        if heard and not call.failed and handler in self._returned:
            if (last := max(self._returned[handler], self._last_access.get(handler, 0))) < heard[-1].id:
                self.reply(call, last)

    def _request_of(self, call: Call, handler: int) -> Start | None:
        """The first of the strands that were started for this call. None if those above the handler do any work."""
        top = None
        while (start := self._starts.get(top.parent if top else handler)) is not None and start.id > call.enter.id:
            above = start.parent
            if start.kind is Kind.PROCESS or above == call.enter.strand or not above < start.id:
                return None
            if self._last_access.get(above, 0) > call.enter.id:
                return None
            top = start
        return top

    def _before_news(self, request: Start, call: Call) -> int:
        """Its parent's last event before the joins by which that heard of the call."""
        own = [event for event in self._by_strand[request.parent] if event.id <= request.after]
        return next((one.id for one in reversed(own) if type(one) is not Join or one.id < call.enter.id), 0)

    @cached_property
    def _by_strand(self) -> dict[int, list[AnyEvent]]:
        found = defaultdict(list)
        for event in self._events:
            found[event.strand].append(event)
        return found

    def reply(self, call: Call, event: int) -> None:
        """Of all that the caller heard during the call, only this event is left."""
        if call.enter.values[services.MCP_CALL] != services.CALLED_BACK:
            heard = self._between(call.enter.strand, call.enter.id, call.end)
            for join in heard:
                join.after = event if join is heard[-1] else 0

    def is_unrecorded(self, call: Call) -> bool:
        """Whether its process has no server, and no other was heard from meanwhile."""
        if call.exit is None or call.exit.values.get(services.HAS_SERVER):
            return False
        others = self._elsewhere(self._homes.get(call.enter.strand, 0))
        return bisect_left(others, call.enter.id) == bisect_left(others, call.exit.id)

    def _between(self, strand: int, first: int, last: float) -> list[Join]:
        joins = self._joins.get(strand, [])
        return joins[bisect_right(joins, first, key=_id) : bisect_left(joins, last, key=_id)]

    def _joins_outside(self, home: int) -> list[int]:
        return [join.id for join in self._events.of(Join) if self._homes.get(join.strand, 0) != home]

    @cached_property
    def _homes(self) -> dict[int, int]:
        """For each strand of a child process, the strand by which that began."""
        homes: dict[int, int] = {}
        for start in self._events.of(Start):
            if home := start.id if start.kind is Kind.PROCESS else homes.get(start.parent):
                homes[start.id] = home
        return homes


def _id(join: Join) -> int:
    return join.id
