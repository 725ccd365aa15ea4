"""Seeing that a child has ended, and telling one to end."""

import _signal  # type: ignore[import-not-found]
import os
from typing import Any

from agentsan.instrument.children.links import link
from agentsan.instrument.order import cancels
from agentsan.instrument.patching import Args, Kwargs, caller, observe, observed
from agentsan.instrument.sites import here
from agentsan.model.events import How

#: Not SIGHUP, which asks a server to read its settings again.
_ENDING = {_signal.SIGTERM, _signal.SIGKILL, _signal.SIGINT, _signal.SIGQUIT}
#: These collect any child that happens to have ended, on behalf of nobody.
_BYSTANDERS = ("subprocess", "multiprocessing.")
#: multiprocessing's children that have not been missed yet: by process id, its parent's and its sentinel.
_started: dict[int, tuple[int, int]] = {}
#: Those whose `join` has timed out. multiprocessing's own wait for them at exit is not the program's.
_abandoned: set[int] = set()
_AT_EXIT = "multiprocessing.util"


def _reap(pid: object) -> None:
    if isinstance(pid, int) and pid > 0:
        link(How.REAP, f"pid:{pid}")


def _waited(args: Args, result: Any, note: object) -> None:
    if result and not caller().startswith(_BYSTANDERS):
        stopped = len(result) <= 3 and (os.WIFSTOPPED(result[1]) or os.WIFCONTINUED(result[1]))
        _reap(None if stopped else result[0])


def _killing(args: Args, kwargs: Kwargs) -> None:
    if len(args) == 2 and isinstance(args[0], int) and args[1] in _ENDING and args[0] not in (0, -1, os.getpid()):
        link(How.KILL, f"pid:{abs(args[0])}", here())


def _ended(args: Args, status: object, note: object) -> None:
    if status is not None:
        _reap(args[0].pid)


def _gave_up(args: Args, error: BaseException, note: object) -> None:
    if type(error).__name__ in ("TimeoutExpired", "CancelledError") and not cancels.is_shutting_down():
        link(How.GIVE_UP, f"pid:{args[0].pid}", here())


def _polled(args: Args, status: object, note: object) -> None:
    if caller() != "subprocess":  # It polls before it sends a signal.
        _ended(args, status, note)


def observe_subprocess(subprocess: Any) -> None:
    observe(subprocess.Popen, "wait", after=_ended, failed=_gave_up)
    observe(subprocess.Popen, "communicate", failed=_gave_up)
    # After Ctrl-C, leaving the `with` block does not call `wait`.
    observe(subprocess.Popen, "__exit__", after=lambda args, result, note: _ended(args, args[0].returncode, note))
    observe(subprocess.Popen, "poll", after=_polled)


def observe_asyncio(module: Any) -> None:
    observe(module.Process, "wait", after=_ended, failed=_gave_up)
    observe(module.Process, "communicate", failed=_gave_up)
    module.Process.returncode = property(observed(module.Process.returncode.fget, after=_ended))


def observe_uvloop(uvloop: Any) -> None:
    """Its signals do not pass through `os.kill`."""
    import asyncio.subprocess

    for name in ("terminate", "kill"):
        observe(asyncio.subprocess.Process, name, lambda args, kwargs: _killing((args[0].pid, _signal.SIGTERM), {}))


def observe_multiprocessing(module: Any) -> None:
    def looked(args: Args, result: object, note: object) -> None:
        if (child := args[0]._popen) is not None and child.returncode is not None:
            _reap(child.pid)

    def joined(args: Args, result: object, note: object) -> None:
        if (child := args[0]._popen) is not None and child.returncode is None:
            _abandoned.add(child.pid)
            link(How.GIVE_UP, f"pid:{child.pid}", here())
        elif child is not None and (caller() != _AT_EXIT or child.pid not in _abandoned):
            looked(args, result, note)

    def started(args: Args, result: object, note: object) -> None:
        _started[args[0].pid] = os.getpid(), args[0].sentinel
        _abandoned.discard(args[0].pid)

    def counted(args: Args, active: list[Any], before: dict[int, int]) -> None:
        for pid in before.keys() - {child.pid for child in active}:
            _started.pop(pid, None)
            if pid not in _abandoned or caller() != _AT_EXIT:
                _reap(pid)

    process = module.BaseProcess
    observe(module, "active_children", lambda args, kwargs: _sentinels(), counted)
    observe(process, "start", after=started)
    observe(process, "join", after=joined)
    observe(process, "is_alive", after=looked)
    process.exitcode = property(observed(process.exitcode.fget, after=looked))


def _sentinels() -> dict[int, int]:
    me = os.getpid()
    return {pid: sentinel for pid, (parent, sentinel) in _started.copy().items() if parent == me}


def observe_sentinels(connection: Any) -> None:
    def woken(args: Args, ready: list[Any], note: object) -> None:
        numbers = [one for one in ready if isinstance(one, int)]
        if numbers and not caller().startswith((*_BYSTANDERS, "concurrent.")):
            latest = {sentinel: pid for pid, sentinel in _sentinels().items()}  # Descriptors are used again.
            for number in numbers:
                _reap(latest.get(number))

    observe(connection, "wait", after=woken)


def install() -> None:
    for name in ("wait", "waitpid", "wait3", "wait4", "waitid"):
        if hasattr(os, name):
            observe(os, name, after=_waited)
    observe(os, "kill", _killing)
    observe(os, "killpg", _killing)
