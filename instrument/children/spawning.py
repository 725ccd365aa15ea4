"""Every way in which Python starts another program."""

import _thread
import functools
import os
import posix
import sys
from collections.abc import Callable, Mapping
from typing import Any

from agentsan.instrument.children import commands, launching, pipes
from agentsan.instrument.children.environment import inherited
from agentsan.instrument.children.launching import Launch
from agentsan.instrument.children.links import family, link, new_token
from agentsan.instrument.children.preparing import Rewrite, Rewritten, prepare, rewriting
from agentsan.instrument.log import log, muted, own_work, running
from agentsan.instrument.patching import Args, Function, Kwargs, as_builtin, guarded, hide_frame, observe
from agentsan.instrument.resources import unseen, untouched
from agentsan.instrument.sites import here
from agentsan.model import attributes, unpatched
from agentsan.model.events import How
from agentsan.model.unmocked import loads

_HARMLESS_PREPARATIONS = (None, os.setsid, os.setpgrp)
_SPAWNS = [name for name in ("posix_spawn", "posix_spawnp") if hasattr(os, name)]


class _Launch(_thread._local):
    began = 0


_launch = _Launch()


def _entries(environment: Mapping[str, str]) -> list[bytes]:
    return [os.fsencode(f"{name}={value}") for name, value in environment.items()]


def _starting(fork_exec: Function) -> Function:
    """A signal handler may raise after any call, so one `finally` undoes everything, with a single call."""

    @functools.wraps(fork_exec)
    def wrapper(*args: Any) -> Any:
        opened: list[int] = []
        try:
            return rewriting(fork_exec, functools.partial(_fork_exec, opened))(*args)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            running.executing = False
            del args
            if opened:
                posix.close(opened[0])

    return wrapper


def _fork_exec(opened: list[int], args: Args, kwargs: Kwargs) -> Rewritten:
    """The arguments are those of `_posixsubprocess.fork_exec`, whose first 22 are the same from 3.11 to 3.15."""
    words, names, _, kept, folder, entries, _, to_child, from_child, _, from_errors, _, _, errors, restore = args[:15]
    talks = max(to_child, from_child, from_errors) >= 0 and not _called_from("run", "call")
    plain = args[17:20] == (None, None, None) and args[21] in _HARMLESS_PREPARATIONS  # The same user, and no limits.
    environment = None if entries is None else dict(entry.split(b"=", 1) for entry in entries)
    opened.extend(map(posix.dup, [errors]))  # No handler can run between the making and the keeping.
    (report,) = opened  # The original closes as the launcher starts; this one, as the command does.
    extra = launching.SPEECH if talks else ()
    outputs = [key for end in (args[9], args[11]) if end > 2 for key in pipes.keys_of(end)]
    facts = {"fed": talks and to_child >= 0, "outputs": outputs, "inputs": pipes.keys_of(args[6])}
    how = {"extra": extra, "errors": report, "default_signals": bool(restore), "facts": facts}
    started = prepare(names, words, folder, environment, wrap=plain, **how)
    if started is None:
        return None
    launch, changed = started.launch, list(args)
    changed[5] = _entries(launch.environment)
    if entries is None and args[21] not in _HARMLESS_PREPARATIONS:  # It may set variables for the child.
        changed[5], changed[21] = None, functools.partial(_prepare_child, args[21], launch)
    if launch.launched:
        changed[0], changed[1] = launch.words, (os.fsencode(launch.executable),)
        changed[3] = tuple(sorted({*kept, report}))
        _launch.began = log.now()

    def then(pid: int | None) -> None:
        if pid is not None:
            started.then(pid)

    running.executing = True
    return tuple(changed), kwargs, then


def _prepare_child(preexec_fn: Function, launch: Launch) -> None:
    preexec_fn()
    if (session := launch.environment.get(attributes.ENV_SESSION)) is not None:
        with muted():
            for name, value in launching.with_recorder(inherited(), loads(session)).items():
                posix.putenv(name, value)


def _called_from(*functions: str) -> bool:
    frame: Any = sys._getframe(1)
    while frame is not None and str(frame.f_globals.get("__name__")).startswith(("agentsan.", "subprocess")):
        if frame.f_globals["__name__"] == "subprocess" and frame.f_code.co_name in functions:
            return True
        frame = frame.f_back
    return False


def _launched(args: Args, outcome: object, note: object) -> None:
    """`Popen` has waited for the launcher and the tracer to start. That time is ours, and blocks no loop of theirs."""
    if began := vars(_launch).pop("began", 0):
        running.importing += log.now() - began


def observe_subprocess(subprocess: Any) -> None:
    observe(subprocess.Popen, "_execute_child", after=_launched, failed=_launched)
    subprocess._USE_POSIX_SPAWN = False  # So that there is one route. Both start the same child.
    subprocess._fork_exec = _starting(subprocess._fork_exec)
    pipes.observe_popen(subprocess.Popen)


def _posix_spawn(searches: bool) -> Rewrite:
    def rewrite(args: Args, kwargs: Kwargs) -> Rewritten:
        if len(args) != 3 or not isinstance(args[0], str | bytes | os.PathLike):
            return None
        with own_work():
            own = inherited() if searches else None
        names = [unpatched.os.path.abspath(args[0])] if own is None else commands.candidates(os.fsdecode(args[0]), own)
        given = own if args[2] is None else args[2]
        started = prepare(names, args[1], None, given, wrap=not kwargs.get("resetids"), default_signals=False)
        return started and (started.launch[:3], kwargs, lambda pid: pid and started.then(pid))

    return rewrite


def _system(args: Args, kwargs: Kwargs) -> Rewritten:
    import shlex

    words = ["sh", "-c", *args, *kwargs.values()]
    with own_work():
        before = inherited()
    if len(words) != 3 or not (started := prepare(["/bin/sh"], words, None, before, default_signals=False)):
        return None

    def then(status: object) -> None:
        started.then(None)
        link(How.REAP, started.token)

    if not started.launch.launched:
        return args, kwargs, then
    changes = [f"{key}={one}" for key, one in started.launch.environment.items() if before.get(key) != one]
    return (f"export {shlex.join(changes or ['PWD'])}; exec {shlex.join(started.launch.words)}",), {}, then


def _executing(real: Function, finish: Callable[[], None]) -> Function:
    """The process lives on as another program, whose record follows this one."""

    def replacement(args: Args) -> Launch | None:
        if len(args) not in (2, 3) or not isinstance(args[0], str | bytes | os.PathLike):
            return None
        started = prepare([unpatched.os.path.abspath(args[0])], args[1], None, (*args, None)[2], default_signals=False)
        if started is not None:
            started.then(os.getpid())
            finish()
        return started and started.launch

    execve = os.execve

    @functools.wraps(real)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            launch = None if kwargs else guarded(replacement, args)
            return execve(*launch[:3]) if launch else real(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    return wrapper


def _spawn_python(args: Args, kwargs: Kwargs) -> Rewritten:
    """How multiprocessing and loky call `fork_exec`. A fork server is started by whoever happens to need it first."""
    untouched.forget_all()
    words = list(map(os.fsdecode, args[0]))
    code = words[words.index("-c") + 1] if "-c" in words[:-1] else ""  # The script's arguments may follow it.
    if len(words) < 2 or ".resource_tracker import " in code:
        return None
    family.crowded, origin = True, "server"
    if "multiprocessing.forkserver" not in code:
        link(How.FORK, origin := new_token(), here())
    with own_work():
        given = inherited() if args[5] is None else dict(os.fsdecode(entry).split("=", 1) for entry in args[5])
        environment = launching.with_recorder(given, {**family.session, "origin": origin})
    return (*args[:5], _entries(environment), *args[6:]), kwargs, lambda pid: None


def observe_multiprocessing(util: Any) -> None:
    import _posixsubprocess

    fork_exec, spawn = _posixsubprocess.fork_exec, util.spawnv_passfds

    def rewrite(args: Args, kwargs: Kwargs) -> Any:
        frame = sys._getframe(3)
        if frame.f_code is spawn.__code__ or str(frame.f_globals.get("__name__")).endswith("loky.backend.fork_exec"):
            return _spawn_python(args, kwargs)
        return unseen.child_process(args[0])

    _posixsubprocess.fork_exec = as_builtin(rewriting(fork_exec, rewrite), "_posixsubprocess:fork_exec")


def observe_uvloop(uvloop: Any) -> None:
    """uvloop starts children by itself. Both of its methods lead to one, which takes a list of words."""
    call = uvloop.Loop._Loop__subprocess_run

    def rewrite(args: Args, kwargs: Kwargs) -> Any:
        words, name = list(args[2]), kwargs.get("executable")
        plain = kwargs.get("preexec_fn") in _HARMLESS_PREPARATIONS
        started = prepare([name or words[0]], words, kwargs.get("cwd"), kwargs.get("env"), wrap=plain)
        if started is None:
            return None
        launch = started.launch
        changes: Kwargs = {"executable": launch.executable, "env": dict(launch.environment)}
        if kwargs.get("env") is None and not plain:
            changes |= {"env": None, "preexec_fn": functools.partial(_prepare_child, kwargs["preexec_fn"], launch)}
        running.executing = True
        return (*args[:2], launch.words), kwargs | changes, started.then

    @functools.wraps(call)
    async def run(*args: Any, **kwargs: Any) -> Any:
        try:
            args, kwargs, then = guarded(rewrite, args, kwargs) or (args, kwargs, None)
            transport, protocol = await call(*args, **kwargs)
            if then is not None:
                guarded(then, transport.get_pid())
            return transport, protocol
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            running.executing = False  # In case it failed before the fork.

    uvloop.Loop._Loop__subprocess_run = run


def install(finish: Callable[[], None]) -> None:
    wrappers = {
        "system": rewriting(os.system, _system),
        "execv": _executing(os.execv, finish),
        "execve": _executing(os.execve, finish),
        **{name: rewriting(getattr(os, name), _posix_spawn(name.endswith("p"))) for name in _SPAWNS},
    }
    for name, wrapper in wrappers.items():
        setattr(os, name, as_builtin(wrapper, f"os:{name}"))
