"""How long the latest runs of each name took. It is in small files, so that `run` can read it without the tables."""

import bisect
import fcntl
import statistics
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentsan.model.findings import RunReport
from agentsan.store import digests, publishing, saved, sources
from agentsan.store.location import HISTORY, Location

FEWEST, MOST = 5, 20


class Sample(NamedTuple):
    started: float
    run_id: str
    seconds: float


class Durations:
    def __init__(self, location: Location) -> None:
        self._location = location
        self._samples: dict[str, list[Sample]] = {}
        self._changed: set[str] = set()

    def predict(self, run: RunReport) -> float | None:
        """The median of the runs of this name that started last before it, if there are enough."""
        samples = self._of(run.name)
        end = bisect.bisect_left(samples, (run.started, ""))
        seconds = [sample.seconds for sample in samples[max(0, end - MOST) : end]]
        if len(seconds) < FEWEST:
            return None
        return round(statistics.median(seconds), 6) or None

    def add(self, run: RunReport) -> None:
        """A run that failed or was cut short says nothing about how long the work takes."""
        if run.losses or run.failed:
            return
        samples, sample = self._of(run.name), Sample(run.started, run.id, run.wall_seconds)
        at = bisect.bisect_left(samples, sample[:2])
        if at == len(samples) or samples[at].run_id != run.id:
            samples.insert(at, sample)
            self._changed.add(run.name)

    def save(self) -> None:
        """History is a convenience: a store that cannot take it does without."""
        if self._changed:
            with suppress(OSError), sources.locked(self._location.make(HISTORY), fcntl.LOCK_EX):
                while self._changed:
                    self._merge(self._changed.pop())

    def _merge(self, name: str) -> None:
        before = self._read(name)
        by_id = {sample.run_id: sample for sample in (*before, *self._samples[name][-MOST:])}
        if (after := sorted(by_id.values())[-MOST:]) != before:
            publishing.replace(self._path(name), saved.encode(after).encode())

    def _of(self, name: str) -> list[Sample]:
        if name not in self._samples:
            self._samples[name] = self._read(name)
        return self._samples[name]

    def _read(self, name: str) -> list[Sample]:
        try:
            return sorted(saved.decode(self._path(name).read_bytes(), list[Sample]))
        except (OSError, ValueError):
            return []

    def _path(self, name: str) -> Path:
        return self._location.folder / HISTORY / digests.of_value(name)
