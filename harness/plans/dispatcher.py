"""Starts each subtask when its turn has come and its locks are free. Nothing is ever run twice."""

import asyncio
from collections.abc import Awaitable, Callable

from agentsan.harness.plans import bitsets
from agentsan.harness.plans.bitsets import Bits
from agentsan.harness.plans.dispatch_log import DispatchLog, Event
from agentsan.harness.plans.frontier import Frontier
from agentsan.harness.plans.locks import Locks, Obstacle
from agentsan.harness.plans.problems import named
from agentsan.harness.plans.schedule import Schedule
from agentsan.harness.plans.tasks import Subtask

Work = Callable[[Subtask], Awaitable[object]]
#: Describes the undeclared sharing seen so far, if any. It is told whether subtasks have just run side by side.
Lookout = Callable[[bool], str | None]


class Dispatcher:
    def __init__(self, schedule: Schedule, work: Work, lookout: Lookout, *, width: int, may_pause: bool) -> None:
        self.log = DispatchLog(schedule.wave_of)
        self.sharing: str | None = None
        self._schedule, self._graph, self._work, self._lookout = schedule, schedule.graph, work, lookout
        self._width, self._may_pause = width, may_pause
        self._frontier, self._locks = Frontier(schedule.waits), Locks(schedule.graph)
        self._running: dict[asyncio.Task[bool], int] = {}
        self._unsuccessful: Bits = 0
        self._told: Bits = 0  # Those whose wait is in the log.
        self._looked_at: Bits = 0  # What had finished at the last look.
        self._had_company = False

    async def run(self) -> None:
        try:
            while (pause := self._launch()) is not None or self._running:
                await self._collect(pause)
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)

    def _launch(self) -> float | None:
        """Starts all that may start. Gives the seconds until a rate limit lets another through."""
        stopped: Bits = 0
        moments = []
        while (ready := self._frontier.ready & ~stopped) and len(self._running) < self._width:
            number = bitsets.lowest(ready)
            if reason := self._doomed(number):
                self.log.skipped(self._graph.subtasks[number].id, reason)
                self._finish(number, succeeded=False)
            elif self._look_back(number):
                continue
            elif obstacle := self._locks.obstacle(number, self.log.now()):
                self._hold(obstacle)
                stopped |= obstacle.stops
                moments += [] if obstacle.until is None else [obstacle.until]
            else:
                self._start(number)
        if ready and self.sharing is None:
            self._hold(Obstacle(f"at most {self._width} subtasks run at once", ready))
        return max(0.0, min(moments) - self.log.now()) if moments else None

    def _doomed(self, number: int) -> str | None:
        if not self._unsuccessful:
            return None
        if failed := self._graph.needs[number] & self._unsuccessful:
            return f"it depends on {named(self._graph.ids(failed))}, which did not succeed"
        if failed := self._schedule.readers_before(number) & self._unsuccessful:
            return f"it would delete what {named(self._graph.ids(failed))} did not finish reading"
        return None

    def _look_back(self, number: int) -> bool:
        """Before new work starts, whether the work since the last look has shown undeclared sharing."""
        finished = self._graph.everyone & ~self._frontier.unfinished
        news = finished if self._schedule.eager else self._schedule.earlier[number]
        if self.sharing is not None or not news & ~self._looked_at:
            return False
        self.sharing, self._looked_at, self._had_company = self._lookout(self._had_company), news, False
        if self.sharing is not None:
            self._width = 0 if self._may_pause else 1
            self.log.note(Event.PAUSED if self._may_pause else Event.SERIALIZED, None, self.sharing)
        return self.sharing is not None

    def _hold(self, obstacle: Obstacle) -> None:
        fresh = obstacle.stops & self._frontier.ready & ~self._told
        self._told |= fresh
        for name in self._graph.ids(fresh):
            self.log.note(Event.HELD, name, obstacle.reason)

    def _start(self, number: int) -> None:
        subtask = self._graph.subtasks[number]
        self._frontier.take(number)
        self._had_company |= bool(self._running)
        locks = self._locks.acquire(number, self.log.now())
        self._running[asyncio.create_task(self._attempt(subtask, locks), name=subtask.id)] = number

    async def _attempt(self, subtask: Subtask, locks: tuple[str, ...]) -> bool:
        why = "an earlier wave showed undeclared sharing" if self.sharing else self._schedule.reasons.get(subtask.id)
        self.log.started(subtask.id, locks, why or "")
        try:
            result = await self._work(subtask)
        except (Exception, SystemExit, asyncio.CancelledError) as error:  # Our own cancellation ends `run` itself.
            self.log.ended(subtask.id, None, error)
            return False
        self.log.ended(subtask.id, result, None)
        return True

    async def _collect(self, pause: float | None) -> None:
        if not self._running:
            return await asyncio.sleep(pause or 0)
        done, _ = await asyncio.wait(self._running, timeout=pause, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            self._locks.release(number := self._running.pop(task))
            self._finish(number, succeeded=await task)

    def _finish(self, number: int, *, succeeded: bool) -> None:
        self._unsuccessful |= (not succeeded) << number
        self._frontier.finish(number)
