"""A receiver's chores: it indexes what commands have stored, counts what is new, and deletes what is old."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from agentsan.server import time_limits
from agentsan.server.health import Health
from agentsan.server.options import Options
from agentsan.store import counting, index, retention
from agentsan.store.database import Database

_PERIOD_SECONDS = 1.0
#: A chore that takes longer than `_QUICK_SECONDS` then rests for this many times as long.
_REST, _QUICK_SECONDS = 10, 0.5
_FORGETTING_SECONDS = 3600


@dataclass(slots=True)
class _Chore:
    work: Callable[[], object]  # Returns something true if there is more to do.
    pause: float = 0.0
    rests: bool = False
    next: float = 0.0


class Upkeep:
    def __init__(self, database: Database, options: Options, health: Health) -> None:
        self._database, self._health = database, health
        kept_seconds, limit = options.retention, partial(time_limits.within, options.most_analysis_seconds)
        self._chores = [
            _Chore(lambda: index.refresh(database, limit=limit), rests=True),
            _Chore(lambda: counting.count_due(database)),
            _Chore(lambda: kept_seconds is not None and retention.expire(database, kept_seconds)),
            _Chore(self._forget, _FORGETTING_SECONDS),
        ]
        self._turn = threading.Condition()
        self._asked = self._answered = 0

    def hurry(self, seconds: float) -> None:
        """Waits for a round that starts after now, but no longer than this."""
        with self._turn:
            self._asked = asked = self._asked + 1
            self._turn.notify_all()
            self._turn.wait_for(lambda: self._answered >= asked, seconds)

    def run(self) -> None:
        """For as long as the process lives. Each chore commits whole or not at all."""
        while True:
            asked = self._asked
            more = [self._attempt(chore) for chore in self._chores if time.monotonic() >= chore.next]
            with self._turn:
                self._answered = asked
                self._turn.notify_all()
                self._turn.wait_for(lambda: self._asked > self._answered, 0 if any(more) else _PERIOD_SECONDS)

    def _attempt(self, chore: _Chore) -> bool:
        began = time.thread_time()
        try:
            return bool(chore.work())
        except Exception as error:  # The next round tries again.
            self._health.failed("upkeep", error)
            return False
        finally:
            cost = time.thread_time() - began
            chore.next = time.monotonic() + (_REST * cost if chore.rests and cost > _QUICK_SECONDS else chore.pause)

    def _forget(self) -> None:
        with self._database.writing() as connection:
            counting.forget_old(connection)
