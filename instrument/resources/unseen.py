"""Things that run where no probe reaches. Each is listed as a blind spot, by name and never with its arguments."""

import os
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.patching import observe
from agentsan.instrument.sites import locate

_SHELLS = ("sh", "bash", "dash", "zsh")


def child_process(command: Any) -> None:
    if locate(skip_housekeeping=True) is not None:
        log.blind_spot(f"child process `{_program(command)}`: what it touched is not recorded")


def _program(command: Any) -> str:
    parts = command if isinstance(command, list | tuple) else [command]
    words = [os.fsdecode(part) for part in parts if isinstance(part, str | bytes | os.PathLike)]
    if len(words) > 2 and os.path.basename(words[0]) in _SHELLS and words[1] == "-c":
        words = words[2:3]
    first = (words[0].split() if words else None) or ["?"]
    return "sh" if "=" in first[0] else os.path.basename(first[0])  # A leading assignment may hold a secret.


def _database(name: Any) -> None:
    if isinstance(name, str | bytes | os.PathLike) and (path := os.fsdecode(name)) and ":memory:" not in path:
        if locate(skip_housekeeping=True) is not None:
            log.blind_spot(f"SQLite database {os.path.basename(path).partition('?')[0]}: queries are not recorded")


def _forked() -> None:
    log.blind_spot("a forked child process: what it touched is not recorded")


def observe_spawning(util: Any) -> None:
    """multiprocessing starts fresh interpreters by a route that raises no audit event."""
    observe(util, "spawnv_passfds", lambda args, kwargs: child_process(args[:1]))


def scheduler(library: str, owner: Any, entry: str) -> None:
    """Its tasks would pass for one strand, and their races for order."""
    observe(owner, entry, lambda args, kwargs: log.blind_spot(f"tasks run by {library}", lossy=True))


AUDITED = {
    "subprocess.Popen": lambda executable, args, cwd, env: child_process(args),
    "os.system": child_process,
    "os.posix_spawn": lambda path, args, env: child_process(args),
    "os.fork": _forked,
    "os.forkpty": _forked,
    "sqlite3.connect": _database,
}
