"""`execute` and `integrate`."""

import asyncio
import os
from collections.abc import Mapping

from agentsan.harness.plans import executor, gate, integration, task_files
from agentsan.harness.plans.checker import Check
from agentsan.harness.plans.executor import MAX_PARALLEL, Execution
from agentsan.harness.plans.integration import Integration
from agentsan.harness.plans.task_files import Source
from agentsan.harness.plans.workers import Handlers
from agentsan.instrument.sites import here
from agentsan.model import attributes
from agentsan.plan.deciding import check
from agentsan.runner import labels


def execute(
    tasks: Source | Check,
    handlers: Handlers = None,
    *,
    eager: bool = False,
    max_parallel: int = MAX_PARALLEL,
    on_conflict: str = "serialize",
    name: str | None = None,
    budget: Mapping[str, float] | None = None,
    store: str | None = None,
) -> Execution:
    """Check the tasks and run the safe plan, each subtask as a branch.

    `handlers` is one function for every subtask, or a function for each id; a subtask without one runs its `command`.
    Raises `NotRunnable`, having started nothing, if the plan is rejected or waits for a person.
    """
    if asyncio._get_running_loop() is not None:
        raise RuntimeError("an event loop is running here; use `await agentsan.plan.execute_async(...)`")
    options = _options(eager, max_parallel, name, budget, store)
    return asyncio.run(executor.execute(_checked(tasks, on_conflict, store), handlers, options, here()))


async def execute_async(
    tasks: Source | Check,
    handlers: Handlers = None,
    *,
    eager: bool = False,
    max_parallel: int = MAX_PARALLEL,
    on_conflict: str = "serialize",
    name: str | None = None,
    budget: Mapping[str, float] | None = None,
    store: str | None = None,
) -> Execution:
    """As `execute`, on the running event loop."""
    options = _options(eager, max_parallel, name, budget, store)
    return await executor.execute(_checked(tasks, on_conflict, store), handlers, options)


def _checked(tasks: Source | Check, on_conflict: str, store: str | None) -> Check:
    """A person may have answered since an earlier check was made."""
    return (
        gate.refreshed(tasks, store) if isinstance(tasks, Check) else check(tasks, on_conflict=on_conflict, store=store)
    )


def _options(
    eager: bool, max_parallel: int, name: str | None, budget: Mapping[str, float] | None, store: str | None
) -> executor.Options:
    values = labels.of_unchecked(budget) | ({attributes.RUN_NAME: name} if name else {})
    return executor.Options(eager=eager, max_parallel=max_parallel, store=store, labels=values)


def integrate(
    tasks: Source, *, repository: str | os.PathLike[str] = ".", verify: str | None = None, onto: str | None = None
) -> Integration:
    """Check each lane's real diff against its contract, and try the merge in a scratch worktree."""
    return integration.integrate(task_files.load(tasks), os.fspath(repository), verify=verify, onto=onto)
