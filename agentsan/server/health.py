"""How this one receiver is doing. Unlike the totals of runs, these figures start again with its process."""

import logging
import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from sqlalchemy.exc import SQLAlchemyError

from agentsan.store.database import complaint
from agentsan.store.location import Location

#: A rate misses the first step of a series that did not start at zero.
_STATUSES = (200, 400, 401, 408, 413, 415, 429, 503)
_STAGES = ("storing", "analysing", "upkeep")
_REPEAT_SECONDS = 60
_MOST_REMEMBERED = 1000

_log = logging.getLogger("agentsan")


class Health:
    def __init__(self, location: Location) -> None:
        self._location, self.registry = location, CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = self._counter("requests", "Export requests, by the status of the answer", "status")
        self.spans = self._counter("spans", "Spans that were acknowledged, repeats included")
        self.rejected_spans = self._counter("rejected_spans", "Spans that were rejected one by one")
        self.analyses = self._counter("analyses", "Groups of traces that were analysed, repeats included")
        self._failures = self._counter("failures", "Faults of the store or of a worker, by stage", "stage")
        self.in_flight = Gauge("agentsan_receiver_in_flight", "Requests being read or stored", registry=self.registry)
        self.seconds = Histogram("agentsan_receiver_request_seconds", "Time to answer", registry=self.registry)
        for status in _STATUSES:
            self.requests.labels(status)
        for stage in _STAGES:
            self._failures.labels(stage)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"agentsan_receiver_{name}", meaning, labels, registry=self.registry)

    def failed(self, stage: str, error: BaseException) -> None:
        self._failures.labels(stage).inc()
        if isinstance(error, SQLAlchemyError):
            _log.warning("agentsan: %s", complaint(self._location, error))
        else:
            _log.warning("agentsan: %s failed: %s: %.500s", stage, type(error).__name__, error)


class Unrepeated(logging.Filter):
    """What is tried again every second is reported once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._said: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        text, now = record.getMessage(), time.monotonic()
        if now < self._said.get(text, 0):
            return False
        if len(self._said) > _MOST_REMEMBERED:
            self._said.clear()
        self._said[text] = now + _REPEAT_SECONDS
        return True
