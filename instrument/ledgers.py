"""Keeps in memory what a run needs in order to be analysed when its block ends, and no longer than that."""

from collections import deque
from itertools import takewhile
from operator import itemgetter
from typing import Any

from agentsan.instrument.log import Event, log, new_guard
from agentsan.instrument.sink import Sink
from agentsan.instrument.strands import scope_here
from agentsan.model.events import Tag


class Ledger:
    """One run's own events, and what it needs of the runs that overlap it."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.scopes: list[Any] = []  # Kept only for a run without probes, which has no events.
        self.began, self.ended = log.now(), 0
        self.needs_from = self.began
        self.summary: Any = None  # The analyser's digest of `events`, kept for the runs that overlap this one.
        self.peers: list[Ledger] = []
        self.everything: list[list[Event]] = []  # All events of the process while it or its peers ran.


class Window:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._guard = new_guard()
        self._open: dict[Ledger, None] = {}  # Oldest first.
        self._stray = Ledger()  # The accesses of strands that are in no run.
        self._closed: deque[Ledger] = deque()
        self._chunks: deque[tuple[int, list[Event]]] = deque()

    def open(self) -> Ledger:
        ledger = Ledger()
        with self._guard:
            ledger.needs_from = next(iter(self._open), ledger).began
            self._open[ledger] = None
            self._sink.on_events, log.copy = self._keep, self._copy
        return ledger

    def _keep(self, events: list[Event]) -> None:
        self._chunks.append((log.now(), events))

    def close(self, ledger: Ledger) -> Ledger:
        """A copy that also has the peers and the window. The original stays small, for its peers to hold."""
        self._sink.flush()
        with self._guard:
            ledger.ended, full = log.now(), Ledger()
            del self._open[ledger]
            if self._stray.events:
                stray, self._stray = self._stray, Ledger()
                stray.ended = ledger.ended
                self._closed.append(stray)
            vars(full).update(vars(ledger))
            full.peers = [*self._open, *takewhile(lambda one: one.ended >= ledger.began, reversed(self._closed))]
            full.everything = list(map(itemgetter(1), list(self._chunks)))
            self._closed.append(ledger)
            self._trim()
        return full

    def so_far(self, ledger: Ledger) -> Ledger:
        """What `close` would give now, of a run that goes on."""
        view = self.close(self.open())  # It reaches back to the start of the oldest open run.
        view.events = ledger.events[:]
        view.peers = [peer for peer in view.peers if peer is not ledger]
        return view

    def _trim(self) -> None:
        oldest = next(iter(self._open), None)
        if oldest is None:
            self._sink.on_events = log.copy = None
        while self._closed and (oldest is None or self._closed[0].ended < oldest.began):
            self._closed.popleft()
        while self._chunks and (oldest is None or self._chunks[0][0] < oldest.needs_from):
            self._chunks.popleft()

    def _copy(self, event: Event) -> None:
        scope, kept = scope_here(), False
        run = scope and scope.run
        while run is not None:
            if (ledger := run.ledger) is not None:
                ledger.events.append(event)
                kept = True
            run = run.around
        if not kept and event[0] in (Tag.ACCESS, Tag.BLIND_SPOT):
            self._stray.events.append(event)
