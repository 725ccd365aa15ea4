"""One of a receiver's threads: it takes bundles that are due, has a worker analyse them, and files the result."""

import threading
from concurrent.futures import Executor, wait
from contextlib import ExitStack, suppress
from functools import partial

from sqlalchemy import exc

from agentsan.config.settings import Settings
from agentsan.server import jobs, workers
from agentsan.server.health import Health
from agentsan.server.jobs import Outcome
from agentsan.server.options import Options
from agentsan.store import filing, groups, inbox, parcels, prediction
from agentsan.store.contents import Contents
from agentsan.store.database import Database
from agentsan.store.groups import Group
from agentsan.store.saved import Analysed
from agentsan.store.shared_durations import SharedDurations

_BUNDLES_A_JOB, _BYTES_A_JOB = 400, 8 * 2**20
_IDLE_SECONDS, _RETRY_SECONDS = 0.2, 1.0
_SHORTEST_CLAIM_SECONDS, _LONGEST_CLAIM_SECONDS = 3.0, 30.0
#: A group rests for this many times what its analysis took.
_REST = 4
#: A run that seems unfinished is counted after this many quiet times, since its name and model may yet change.
_SETTLING = 30
_MOST_DEATHS = 3


class Analyst:
    def __init__(
        self, database: Database, options: Options, settings: Settings, health: Health, stopping: threading.Event
    ) -> None:
        self._stopping = stopping
        self._database, self._options, self._settings, self._health = database, options, settings, health
        self._claim = min(max(_SHORTEST_CLAIM_SECONDS, options.quiet), _LONGEST_CLAIM_SECONDS)
        self._exits, self._held = ExitStack(), set[str]()
        self._executor: Executor | None = None

    def run(self) -> None:
        pause = 0.0
        with self._exits:
            while not self._stopping.wait(pause):
                try:
                    pause = 0.0 if self._round() else _IDLE_SECONDS
                except Exception as error:  # The claims lapse, and the spans are taken again.
                    if not self._stopping.is_set():
                        self._health.failed("analysing", error)
                    pause = _RETRY_SECONDS

    def _round(self) -> bool:
        if not (claimed := inbox.claim(self._database, _BUNDLES_A_JOB, self._claim)):
            return False
        taken = groups.around(self._database, claimed, _BYTES_A_JOB)
        self._held = {bundle for group in taken for bundle in group.versions}
        inbox.hold(self._database, set(claimed) - self._held, 0)
        inbox.hold(self._database, self._held - set(claimed), self._claim)
        outcomes = self._outcomes([(group.contents, group.is_whole) for group in taken])
        file_all(self._database, taken, outcomes, self._settings, self._options.quiet)
        self._health.analyses.inc(len(taken))
        return True

    def _outcomes(self, batch: list[jobs.Job], deaths: int = 0) -> list[Outcome]:
        """If the worker dies, each half is tried alone, until the group that kills it is found and reported."""
        try:
            return self._by_worker(batch)
        except Exception as error:
            self._executor = None
            self._exits.close()
            if self._stopping.is_set() or not workers.is_death(error):
                raise
            self._health.failed("analysing", error)
        if half := len(batch) // 2:
            return self._outcomes(batch[:half]) + self._outcomes(batch[half:])
        if deaths + 1 < _MOST_DEATHS:
            return self._outcomes(batch, deaths + 1)
        self._by_worker([])  # Raises if workers die whatever they are given.
        return [jobs.failure(batch[0], "the worker died each time, perhaps for want of memory")]

    def _by_worker(self, batch: list[jobs.Job]) -> list[Outcome]:
        if self._executor is None:
            self._executor = self._exits.enter_context(workers.opened(self._options.scheduler, 1))
        future = self._executor.submit(jobs.analyse_all, batch, self._settings, self._options.most_analysis_seconds)
        while not wait([future], self._claim / 3).done and not future.cancelled():
            with suppress(exc.SQLAlchemyError):
                inbox.hold(self._database, self._held, self._claim)
        return future.result()


def file_all(database: Database, taken: list[Group], outcomes: list[Outcome], settings: Settings, quiet: float) -> None:
    """A report that the tables refuse must not hold up those that were taken with it."""
    try:
        filing.file(database, results_of(database, taken, outcomes, settings, quiet))
    except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError):  # No fault of any report.
        raise
    except Exception as error:
        if len(taken) > 1:
            for group, outcome in zip(taken, outcomes, strict=True):
                file_all(database, [group], [outcome], settings, quiet)
        else:
            failed = jobs.failure((taken[0].contents, True), f"storing its report gave {type(error).__name__}")
            filing.file(database, results_of(database, taken, [failed], settings, quiet))


def results_of(
    database: Database, taken: list[Group], outcomes: list[Outcome], settings: Settings, quiet: float
) -> list[filing.Result]:
    """Adds what only the store knows: how long earlier runs took."""
    durations, results = SharedDurations(database, [run for outcome in outcomes for run in outcome.runs]), []
    for group, outcome in zip(taken, outcomes, strict=True):
        analysed, read = Analysed("", True, outcome.runs), partial(parcels.unpack, group.contents)
        analysed = prediction.with_history(analysed, durations, read, outcome.settings or settings)
        contents = Contents("", analysed, outcome.plans, dict.fromkeys(outcome.unsettled, _SETTLING * quiet))
        results.append(filing.Result(group, contents, _REST * outcome.seconds))
    return results
