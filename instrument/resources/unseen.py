"""Things that run where no probe reaches. Each is listed as a blind spot, by name and never with its arguments."""

import os
from contextvars import ContextVar
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.patching import observe
from agentsan.instrument.resources import untouched
from agentsan.instrument.sites import unless_housekeeping

#: Whoever starts a child here will record what it touches.
accounted_for: ContextVar[bool] = ContextVar("agentsan.accounted_for", default=False)


def child_process(command: Any) -> None:
    untouched.forget_all()
    if not accounted_for.get() and unless_housekeeping() is not None:
        from agentsan.instrument.children.commands import program_of

        parts = command if isinstance(command, list | tuple) else [command]
        words = [os.fsdecode(part) for part in parts if isinstance(part, str | bytes | os.PathLike)]
        log.blind_spot(f"child process `{program_of(words)}`: what it touched is not recorded")


def _forked() -> None:
    log.blind_spot("a forked child process: what it touched is not recorded")


def observe_spawning(util: Any) -> None:
    """multiprocessing starts fresh interpreters by a route that raises no audit event."""
    observe(util, "spawnv_passfds", lambda args, kwargs: child_process(args[:1]))


def observe_loky(module: Any) -> None:
    observe(module, "fork_exec", lambda args, kwargs: child_process(args[0][:1]))


def observe_uvloop(uvloop: Any) -> None:
    for name in ("subprocess_exec", "subprocess_shell"):  # Nor do these.
        observe(uvloop.Loop, name, lambda args, kwargs: child_process(args[2:]))


def scheduler(library: str, owner: Any, entry: str) -> None:
    """Its tasks would pass for one strand, and their races for order."""
    observe(owner, entry, lambda args, kwargs: log.blind_spot(f"tasks run by {library}", lossy=True))


CHILDREN = {
    "subprocess.Popen": lambda executable, args, cwd, env: child_process(args),
    "os.system": child_process,
    "os.posix_spawn": lambda path, args, env: child_process(args),
    "os.fork": _forked,
    "os.forkpty": _forked,
}
