"""What really happened as a plan ran. Every entry is written when its event occurs, never from the plan."""

import time
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any


class Status(StrEnum):
    NOT_STARTED = "not-started"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"


class Event(StrEnum):
    STARTED = "started"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    HELD = "held"  # Ready, but a lock or a limit was in the way.
    SERIALIZED = "serialized"  # From here on, one at a time.
    PAUSED = "paused"  # The rest waits for a person.


@dataclass(frozen=True, slots=True)
class Entry:
    seconds: float  # Since the first dispatch.
    event: Event
    subtask: str | None
    reason: str = ""
    alongside: tuple[str, ...] = ()  # Those that were running when it started.
    locks: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Outcome:
    id: str
    wave: int | str
    status: Status = Status.NOT_STARTED
    started: float | None = None
    ended: float | None = None
    ran_with: tuple[str, ...] = ()
    locks: tuple[str, ...] = ()
    reason: str = ""  # Why it failed or was skipped.
    result: Any = field(default=None, repr=False)
    error: BaseException | None = field(default=None, repr=False)

    def as_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self.__slots__ if key not in ("result", "error")}


class DispatchLog:
    def __init__(self, wave_of: dict[str, int | str]) -> None:
        self.entries: list[Entry] = []
        self.outcomes = {name: Outcome(name, wave) for name, wave in wave_of.items()}
        self._company: dict[str, list[str]] = {}  # Of each subtask that is running.
        self._zero = time.monotonic()

    def now(self) -> float:
        return round(time.monotonic() - self._zero, 6)

    def note(self, event: Event, subtask: str | None, reason: str) -> None:
        self.entries.append(Entry(self.now(), event, subtask, reason))

    def started(self, name: str, locks: tuple[str, ...], reason: str) -> None:
        self.entries.append(entry := Entry(self.now(), Event.STARTED, name, reason, tuple(self._company), locks))
        for company in self._company.values():
            company.append(name)
        self._company[name] = list(entry.alongside)
        self._update(name, status=Status.RUNNING, started=entry.seconds, locks=locks)

    def ended(self, name: str, result: object, error: BaseException | None) -> None:
        reason = "" if error is None else f"{type(error).__name__}: {error}".removesuffix(": ")
        status = Status.SUCCEEDED if error is None else Status.FAILED
        self.note(Event(status), name, reason)
        ending = {"ended": self.entries[-1].seconds, "ran_with": tuple(self._company.pop(name))}
        self._update(name, status=status, reason=reason, result=result, error=error, **ending)

    def skipped(self, name: str, reason: str) -> None:
        self.note(Event.SKIPPED, name, reason)
        self._update(name, status=Status.SKIPPED, reason=reason)

    def _update(self, name: str, **changes: Any) -> None:
        self.outcomes[name] = replace(self.outcomes[name], **changes)
