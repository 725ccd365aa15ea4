"""aiosqlite runs all calls of a connection on one thread. As in a pool, sharing that thread orders nothing.

It takes them in turn, though, so a call waits for one that was asked for before it and then given up.
"""

import functools
from collections import deque
from typing import Any

from agentsan.instrument.call_lines import from_callers_line
from agentsan.instrument.log import running
from agentsan.instrument.moments import note
from agentsan.instrument.patching import Args, Attached, Function, guarded, hide_frame
from agentsan.instrument.sites import NOWHERE, unless_housekeeping
from agentsan.instrument.sql import handlers
from agentsan.instrument.sql.sqlite import delegated
from agentsan.instrument.sql.templates import templates_in
from agentsan.instrument.strands import Strand, current
from agentsan.model.events import Kind
from agentsan.model.moments import Moment

#: How many abandoned jobs are kept, and how many calls follow each. That bounds what a cancellation adds to the trace.
_REACH = 64


class _Abandoned:
    """The latest jobs of a connection whose callers stopped waiting. They run all the same."""

    def __init__(self) -> None:
        self._jobs: deque[tuple[Strand, int]] = deque(maxlen=_REACH)
        self._calls = 0

    def add(self, job: Strand) -> None:
        self._jobs.append((job, self._calls + _REACH))

    def ahead_of_next_call(self, *, closes: bool) -> list[Strand]:
        self._calls += 1
        return [job for job, last_call in list(self._jobs) if closes or self._calls <= last_call]


_abandoned = Attached(_Abandoned)


def _as_job(connection: Any, function: Function, args: Args) -> tuple[Function, Strand]:
    site = unless_housekeeping()
    job = Strand(Kind.JOB, current().fork(), site=site or NOWHERE)
    templates = templates_in(args[0], "sqlite") if site is not None and args and type(args[0]) is str else ()
    readiness = handlers.readiness() if any(one.verb == "insert" for one in templates) else {}
    closes = function == getattr(connection._connection, "close", None)
    earlier = _abandoned.of(connection).ahead_of_next_call(closes=closes)

    def run(*args: Any, **kwargs: Any) -> Any:
        running.strand, delegated[job] = job, (site, readiness)
        try:
            for one in earlier:
                guarded(_follow, job, one)
            return from_callers_line(function, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            del delegated[job]
            guarded(_hand_back, job)

    return run, job


def _follow(job: Strand, abandoned: Strand) -> None:
    """Provided that the abandoned job is sure to have been asked for by then."""
    if abandoned.id:
        note(Moment.PROVIDED, abandoned.born, strand=job)
        job.join(abandoned.mark())


def _hand_back(job: Strand) -> None:
    """The thread wakes the caller next, and must pass on what this job knows and no more."""
    if job.id:
        job.end()
    running.strand = Strand(Kind.CALLBACK, job.mark())


def observe_core(core: Any) -> None:
    from asyncio import CancelledError

    execute = core.Connection._execute

    @functools.wraps(execute)
    async def wrapper(self: Any, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        run, job = guarded(_as_job, self, function, args) or (function, None)
        try:
            return await execute(self, run, *args, **kwargs)
        except BaseException as error:
            if job is not None and isinstance(error, CancelledError):
                guarded(lambda: _abandoned.of(self).add(job))
            hide_frame(error)
            raise

    core.Connection._execute = wrapper
