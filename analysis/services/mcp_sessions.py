"""Makes each MCP call a request of its own.

A session passes all its calls through a few standing tasks, which would order each caller after those before it. So
where the server's handler is known, it follows its caller alone, and the caller follows it alone. Where nothing of the
server is recorded, the caller follows nothing.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from functools import cache, cached_property
from math import inf

from agentsan.analysis.arenas import by_id
from agentsan.analysis.events import Access, AnyEvent, Join, Note, Start
from agentsan.analysis.lineage import upwards
from agentsan.analysis.services.mcp_calls import Call, calls_in
from agentsan.analysis.stretches import Stretch
from agentsan.model import services
from agentsan.model.events import Kind


def untangle(events: Stretch, starts: dict[int, Start]) -> None:
    """Changes the events in place. A second call finds nothing to do."""
    if calls := calls_in(events):
        sessions = _Sessions(events, starts)
        for call in calls:
            if call.served is not None and sessions.tie_request(call, call.served):
                sessions.tie_reply(call, call.served)
            elif call.served is None and not call.failed and sessions.is_unrecorded(call):
                sessions.hear_only(call, 0)


class _Sessions:
    def __init__(self, events: Stretch, starts: dict[int, Start]) -> None:
        self._events, self._starts = events, starts
        self._by_strand: dict[int, list[AnyEvent]] = defaultdict(list)
        for event in events:
            self._by_strand[event.strand].append(event)
        self._last_access = {access.strand: access.id for access in events.of(Access)}
        self._with_jobs = {start.parent for start in events.of(Start) if start.kind in (Kind.JOB, Kind.PROCESS)}
        self._set_up: dict[int, int] = {}  # For each standing strand of a server, its last event before any call.
        self._joins_outside = cache(self._find_joins_outside)

    def tie_request(self, call: Call, served: Note) -> bool:
        """The handler comes after its caller, and after the server's setting up. It logged an empty join for that."""
        blanks = [join for join in self._joins(served.strand, 0, served.id) if not join.after]
        if not blanks or (request := self._request_of(call, served.strand)) is None:
            return False
        if request.parent not in self._set_up:
            self._set_up[request.parent] = self._before_hearing(request, call)
        handler = self._starts[served.strand]
        said = (one.id for one in self._between(call.enter.strand, call.enter.id, handler.id) if type(one) is Access)
        handler.after, blanks[-1].after = max(said, default=call.enter.id), self._set_up[request.parent]
        return True

    def tie_reply(self, call: Call, served: Note) -> None:
        work = [one.id for one in self._between(served.strand, served.id, inf) if self._is_work(one)]
        heard = self._joins(call.enter.strand, call.enter.id, call.end)
        if work and heard and not call.failed and work[-1] < heard[-1].id:
            self.hear_only(call, work[-1])

    def hear_only(self, call: Call, event: int) -> None:
        if not call.enter.values.get(services.CALLED_BACK):
            heard = self._joins(call.enter.strand, call.enter.id, call.end)
            for join in heard:
                join.after = event if join is heard[-1] else 0

    def is_unrecorded(self, call: Call) -> bool:
        """Whether its process has no server, and no other was heard from meanwhile."""
        if call.exit is None or call.exit.values.get(services.HAS_SERVER):
            return False
        others = self._joins_outside(self._homes.get(call.enter.strand, 0))
        return bisect_left(others, call.enter.id) == bisect_left(others, call.exit.id)

    def _is_work(self, event: AnyEvent) -> bool:
        """As opposed to sending the reply. Middleware may do more once the tool has returned."""
        if type(event) is Join:
            sender = self._strand_of.get(event.after, 0)
            return event.strand in upwards(self._starts, sender)
        return type(event) is Access or (type(event) is Note and event.what == services.SERVED)

    def _request_of(self, call: Call, handler: int) -> Start | None:
        """The first of the strands that were started for this call. None if those above the handler do any work."""
        request = None
        for start in map(self._starts.get, upwards(self._starts, handler)):
            if start is None or start.id < call.enter.id:
                break
            if start.kind is Kind.PROCESS or start.parent == call.enter.strand:
                return None
            if self._last_access.get(start.parent, 0) > call.enter.id or (request and start.id in self._with_jobs):
                return None
            request = start
        return request

    def _before_hearing(self, request: Start, call: Call) -> int:
        """Its parent's last event before the joins by which that heard of the call."""
        earlier = reversed(self._between(request.parent, 0, request.after + 1))
        return next((one.id for one in earlier if type(one) is not Join or one.id < call.enter.id), 0)

    def _between(self, strand: int, first: int, last: float) -> list[AnyEvent]:
        own = self._by_strand[strand]
        return own[bisect_right(own, first, key=by_id) : bisect_left(own, last, key=by_id)]

    def _joins(self, strand: int, first: int, last: float) -> list[Join]:
        return [event for event in self._between(strand, first, last) if type(event) is Join]

    def _find_joins_outside(self, home: int) -> list[int]:
        return [join.id for join in self._events.of(Join) if self._homes.get(join.strand, 0) != home]

    @cached_property
    def _strand_of(self) -> dict[int, int]:
        return {event.id: event.strand for event in self._events}

    @cached_property
    def _homes(self) -> dict[int, int]:
        """For each strand of a child process, the strand by which that began."""
        homes: dict[int, int] = {}
        for start in self._events.of(Start):
            if home := start.id if start.kind is Kind.PROCESS else homes.get(start.parent):
                homes[start.id] = home
        return homes
