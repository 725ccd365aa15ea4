"""Does one subtask's work: a sync or async handler, or its command."""

import asyncio
import contextvars
import inspect
import json
import os
import signal
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agentsan.config import fields
from agentsan.harness.plans import task_files
from agentsan.harness.plans.problems import named
from agentsan.harness.plans.tasks import Subtask, Tasks
from agentsan.model.errors import UsageError
from agentsan.runner.watching import watched

Handler = Callable[[Subtask], object]
Handlers = Handler | Mapping[str, Handler] | None

_GRACE_SECONDS = 5


class CommandFailed(Exception):
    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status if status > 0 else 128 - status  # As a shell reports a signal.

    def __str__(self) -> str:
        return f"exit status {self.status}"


@dataclass(frozen=True, slots=True)
class Workers:
    handlers: Handlers
    plan_id: str
    stdout: int | None = None  # The descriptor for what commands print. None: our own standard output.
    tracing: Mapping[str, Any] | None = None  # What `children.provided` gives, if commands are to be watched.

    def __post_init__(self) -> None:
        if isinstance(self.handlers, Mapping):  # Ids may be numbers in a task file, and are text once read.
            object.__setattr__(self, "handlers", {str(name): one for name, one in self.handlers.items()})

    def handler_for(self, subtask: Subtask) -> Handler | None:
        return self.handlers.get(subtask.id) if isinstance(self.handlers, Mapping) else self.handlers

    def require_work_for(self, tasks: Tasks) -> None:
        if idle := [one.id for one in tasks.subtasks if self.handler_for(one) is None and one.command is None]:
            raise UsageError(f"subtasks: expected a `command` or a handler for {named(idle)}")
        for subtask in tasks.subtasks:
            if (handler := self.handler_for(subtask)) is not None and not callable(handler):
                raise fields.wrong(f"the handler for {subtask.id}", "a function", handler)

    async def do(self, subtask: Subtask) -> object:
        if (handler := self.handler_for(subtask)) is None:
            return await self._command(subtask)
        result = handler(subtask) if inspect.iscoroutinefunction(handler) else await _in_thread(handler, subtask)
        return await result if inspect.isawaitable(result) else result

    async def _command(self, subtask: Subtask) -> int:
        words = ("/bin/sh", "-c", subtask.command) if isinstance(subtask.command, str) else subtask.command or ()
        contract = json.dumps(task_files.contract_document(subtask.contract)) if subtask.contract else ""
        told = {"AGENTSAN_PLAN_ID": self.plan_id, "AGENTSAN_SUBTASK": subtask.id, "AGENTSAN_CONTRACT": contract}
        with watched(words, self.tracing) as command:
            options: Any = {"stdout": self.stdout, "env": os.environ | told, "start_new_session": True}
            process = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.DEVNULL, **options)
            try:
                status = await process.wait()
            except asyncio.CancelledError:
                await _stop(process)
                raise
        if status:
            raise CommandFailed(status)
        return status


async def _in_thread(handler: Handler, subtask: Subtask) -> object:
    """A thread of its own, since the loop's pool is narrower than a wave may be."""
    pool = ThreadPoolExecutor(1, thread_name_prefix=subtask.id)
    future = asyncio.wrap_future(pool.submit(contextvars.copy_context().run, _call, handler, subtask))
    pool.shutdown(wait=False)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:  # A thread cannot be stopped, and its subtask is not over until it is.
        await asyncio.gather(future, return_exceptions=True)
        raise


def _call(handler: Handler, subtask: Subtask) -> object:
    try:
        return handler(subtask)
    except StopIteration as error:  # A future cannot carry one, and would never finish.
        raise RuntimeError("the handler raised StopIteration") from error


async def _stop(process: asyncio.subprocess.Process) -> None:
    for how in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError, TimeoutError):
            os.killpg(process.pid, how)
            await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
