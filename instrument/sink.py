"""Moves events and finished scopes to a trace file. Events travel in numbered batches inside ordinary spans."""

import _thread
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from agentsan.instrument import nesting, spans
from agentsan.instrument.batches import MOST_EVENTS, batch_values
from agentsan.instrument.log import Event, log, muted
from agentsan.instrument.scopes import Scope
from agentsan.model import attributes, otlp
from agentsan.model.unpatched import os

#: It keeps a line under a megabyte, well inside the message limits of collectors.
_BATCH_SCOPES = 500


class Sink:
    def __init__(self, folder: str | None, labels: dict[str, Any]) -> None:
        """`labels` go on every batch, so that whichever of them survive say what they belong to."""
        self.on_events: Callable[[list[Event]], None] | None = None
        self.on_spans: Callable[[Sequence[otlp.Span]], None] | None = None
        self.labels, self._folder = labels, folder
        self.restart({})

    def restart(self, labels: dict[str, Any]) -> None:
        """Begin the record of a new process."""
        self.scopes: deque[Scope] = deque()
        self.labels = {**self.labels, **labels}
        self.process = f"{os.getpid()}-{nesting.span_id():016x}"
        self.path = self._folder and os.path.join(self._folder, self.process + attributes.TRACE_SUFFIX)
        self.guard = _thread.RLock()
        self.written = 0
        self._trace_id = nesting.trace_id()
        self._torn = False

    def flush(self, *, last: bool = False) -> None:
        with muted(), self.guard:
            began = log.now()
            self._flush(len(log.events), len(self.scopes), last)
            log.overhead += log.now() - began

    def _flush(self, events: int, scopes: int, last: bool) -> None:
        for done in range(0, scopes, _BATCH_SCOPES):
            count = min(scopes - done, _BATCH_SCOPES)
            self._send([spans.of_scope(self.scopes.popleft(), self.process) for _ in range(count)])
        for done in range(0, events, MOST_EVENTS):
            self._send([self._batch(min(events - done, MOST_EVENTS), last=False)])
        if last and self.written:
            self._send([self._batch(0, last=True)])

    def _batch(self, count: int, *, last: bool) -> otlp.Span:
        number, self.written = self.written, self.written + 1
        taken = [log.events.popleft() for _ in range(count)]
        if self.on_events is not None:
            self.on_events(taken)
        values = {**self.labels, **batch_values(self.process, number, taken, last=last)}
        # Every batch starts at the log's epoch, from which its events count their time.
        return otlp.Span(attributes.BATCH_SPAN, self._trace_id, nesting.span_id(), 0, log.epoch, log.wall(), values)

    def _send(self, finished: Sequence[otlp.Span]) -> None:
        if self.path:
            self._append(self.path, spans.encode(finished))
        if self.on_spans is not None:
            self.on_spans(finished)

    def _append(self, path: str, line: bytes) -> None:
        """A batch that cannot be written is dropped: the gap in the numbers tells the reader."""
        rest = memoryview(b"\n" + line if self._torn else line)
        try:
            # Opened afresh each time, since a program may close or reuse descriptors that it did not open.
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            try:
                self._torn = True
                while rest:
                    rest = rest[os.write(descriptor, rest) :]
                self._torn = False
            finally:
                os.close(descriptor)
        except OSError:
            pass
