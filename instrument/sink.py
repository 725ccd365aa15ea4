"""Moves events from the log to a trace file, in numbered batches inside ordinary spans."""

import _thread
import os
from collections.abc import Sequence

from opentelemetry.context import Context

from agentsan.instrument import spans
from agentsan.instrument.log import Event, log
from agentsan.instrument.strands import running
from agentsan.model import attributes, otlp
from agentsan.model.events import FORMAT_VERSION, SITE_FIELD, TAGS_WITH_SITE

#: Keeps a span near 300 kB, well inside the message limits of collectors.
_BATCH_EVENTS = 4000

_open, _write, _close = os.open, os.write, os.close


class Sink:
    def __init__(self, folder: str, run_id: str) -> None:
        self.spans = spans.Spans()
        self._process = f"{os.getpid()}-{self.spans.ids.generate_span_id():016x}"
        self._path = os.path.join(folder, self._process + attributes.TRACE_SUFFIX)
        self._run_id = run_id
        self._number = 0
        self._torn = False
        self._guard = _thread.RLock()

    def flush(self, *, last: bool = False) -> None:
        muted, running.muted = running.muted, True
        try:
            with self._guard:
                waiting = len(log.events)
                while waiting > _BATCH_EVENTS:
                    self._send(_BATCH_EVENTS, last=False)
                    waiting -= _BATCH_EVENTS
                if waiting or last or self.spans.ended:
                    self._send(waiting, last=last)
        finally:
            running.muted = muted

    def _send(self, count: int, *, last: bool) -> None:
        number, self._number = self._number, self._number + 1
        events, sites = _with_site_table([log.events.popleft() for _ in range(count)])
        values = {
            attributes.FORMAT: FORMAT_VERSION,
            attributes.RUN_ID: self._run_id,
            attributes.PROCESS_ID: self._process,
            attributes.BATCH_NUMBER: number,
            attributes.BATCH_LAST: last,
            attributes.BATCH_EVENTS: otlp.compact(events),
            attributes.BATCH_SITES: otlp.compact(sites),
        }
        # Every batch starts at the log's epoch, from which its events count their time.
        span = self.spans.tracer.start_span(attributes.BATCH_SPAN, Context(), attributes=values, start_time=log.epoch)  # type: ignore[arg-type]
        span.end(log.wall())
        self._append(spans.encode(self.spans.take()))

    def _append(self, line: bytes) -> None:
        """A batch that cannot be written is dropped: the gap in the numbers tells the reader."""
        rest = memoryview(b"\n" + line if self._torn else line)
        try:
            # Opened afresh each time, since a program may close or reuse descriptors that it did not open.
            descriptor = _open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            try:
                self._torn = True
                while rest:
                    rest = rest[_write(descriptor, rest) :]
                self._torn = False
            finally:
                _close(descriptor)
        except OSError:
            pass


def _with_site_table(events: Sequence[Event]) -> tuple[list[Event], list[object]]:
    """Each batch lists its own sites, so that it can be read when others are lost."""
    sites: dict[object, int] = {}
    numbered = [
        (*event[:SITE_FIELD], sites.setdefault(event[SITE_FIELD], len(sites)), *event[SITE_FIELD + 1 :])
        if event[0] in TAGS_WITH_SITE
        else event
        for event in events
    ]
    return numbered, list(sites)
