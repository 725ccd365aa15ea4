"""Makes a tool fail after it has done its work, as when a reply is lost. Each fault strikes one call."""

import _thread
import copy
import functools
from typing import Any

from agentsan.instrument import wrapping
from agentsan.instrument.imports import when_imported
from agentsan.instrument.log import muted
from agentsan.instrument.patching import Function, hide_frame
from agentsan.instrument.scopes import Scope, Values
from agentsan.instrument.steering.points import Points, Track
from agentsan.instrument.steering.script import FIRED, TOOLS, Board, Script
from agentsan.instrument.strands import current, scope_here
from agentsan.model.events import ScopeKind

_DELIVERY_SECONDS = 5
#: Turns of the loop in which a cancellation reaches its handlers. One that tells the thread to stop must be in time.
_DELIVERY_TURNS = 50


class Faults:
    def __init__(self, board: Board, script: Script, points: Points) -> None:
        self._board, self._faults, self._points = board, script.faults, points
        self._seen: set[str] = set()
        self._finish = wrapping.finish

    def install(self) -> None:
        patched: Any = wrapping
        wrap = wrapping._coroutine
        patched._coroutine = lambda function, *rest: wrap(self._failing(function), *rest)
        patched.finish = self._finishing
        when_imported("agents.tool", self._inside_error_handler)

    def _claim(self, scope: Scope | None) -> str | None:
        if scope is None or scope.kind not in (ScopeKind.TOOL, ScopeKind.BRANCH) or scope.end:
            return None
        if scope.name not in self._seen:
            self._seen.add(scope.name)
            self._board.post(TOOLS, scope.name)
        for index, (sort, tool) in enumerate(self._faults):
            if tool == scope.name and self._board.flag(FIRED.format(index)):
                scope.do_declared()  # The work was done before the failure, and the trace must say so.
                return sort
        return None

    def _failing(self, function: Function) -> Function:
        async def failing(*args: Any, **kwargs: Any) -> Any:
            try:
                scope = scope_here()
                result = await function(*args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            if (sort := self._claim(scope)) == "cancel" and (task := self._task_waiting()) is not None:
                import asyncio

                task.cancel()
                await asyncio.sleep(0)
            elif sort is not None:
                raise _failure(sort, scope.name)
            return result

        return failing

    def _finishing(self, scope: Scope, error: BaseException | None, values: Values | None = None) -> None:
        sort = self._claim(scope) if error is None else None
        if sort == "cancel" and (task := self._task_waiting()) is not None:
            _cancel(task)  # Plain code cannot be interrupted: it goes on, as it would after a real cancellation.
        elif sort is not None:
            self._finish(scope, failure := _failure(sort, scope.name), values)
            raise failure
        self._finish(scope, error, values)

    def _task_waiting(self) -> Any:
        track: Track | None = self._points.track(current())
        while track is not None and (track.task is None or track.task.done()):
            track = track.parent
        return track and track.task

    def _inside_error_handler(self, module: Any) -> None:
        """The OpenAI Agents SDK tells the model of a tool's error, from a handler that lies within our scope."""
        if (invoker := getattr(module, "_FailureHandlingFunctionToolInvoker", None)) is None:
            return
        call = invoker.__call__

        @functools.wraps(call)
        async def invoke(original: Any, *args: Any, **kwargs: Any) -> Any:
            changed = copy.copy(original)
            changed._invoke_tool_impl = self._failing(original._invoke_tool_impl)
            return await call(changed, *args, **kwargs)

        invoker.__call__ = invoke


def _cancel(task: Any) -> None:
    import asyncio

    if asyncio._get_running_loop() is task.get_loop():
        task.cancel()
        return
    # The recorder cannot see a bare lock. An event would look as if the program had told this thread to stop.
    delivered = _thread.allocate_lock()
    delivered.acquire()

    def cancel() -> None:
        task.cancel()
        release_after(_DELIVERY_TURNS)

    def release_after(turns: int) -> None:
        if not turns:
            delivered.release()
            return
        with muted():
            task.get_loop().call_soon(release_after, turns - 1)

    task.get_loop().call_soon_threadsafe(cancel)
    delivered.acquire(timeout=_DELIVERY_SECONDS)


def _failure(sort: str, tool: str) -> BaseException:
    from concurrent.futures import CancelledError

    kind = {"timeout": TimeoutError, "error": ConnectionError, "cancel": CancelledError}[sort]
    return kind(f"{sort} injected by agentsan after {tool} did its work")
