"""Every way in which Python starts another program."""

import functools
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from agentsan.instrument.children import commands, launching, pipes
from agentsan.instrument.children.launching import Launch
from agentsan.instrument.children.links import family, link, new_token
from agentsan.instrument.log import log, own_work, running
from agentsan.instrument.patching import Args, Function, Kwargs, as_builtin, guarded, hide_frame
from agentsan.instrument.sites import here, locate
from agentsan.model import attributes
from agentsan.model.events import How

#: Turns a call's arguments into those to use, and gives what to do with the result. None leaves the call alone.
Rewrite = Callable[[Args, Kwargs], tuple[Args, Kwargs, Callable[[Any], object]] | None]

_HARMLESS_PREPARATIONS = (None, os.setsid, os.setpgrp)


class _Started(NamedTuple):
    launch: Launch
    token: str
    then: Callable[[Any], object]  # Takes the child's process id.


def _prepare(
    names: Iterable[Any], words: Iterable[Any], folder: Any, environment: Any, *, wrap: bool = True, **how: Any
) -> _Started | None:
    if (site := locate(skip_housekeeping=True)) is None:
        return None
    with own_work():
        command = _describe(names, words, folder, environment)
        if command is None:
            return None
        if attributes.ENV_SESSION in command.environment:
            log.blind_spot("a child process that another `agentsan run` records")
            return None
        facts, token = {"fed": False, **how.pop("facts", {})}, new_token()
        launch = _launch(command, token, wrap, how)
    link(How.FORK, token, site, f"`{commands.program_of(command.words)}`")

    def untraced(pid: Any) -> None:
        with own_work():
            launching.leave_for_reading(family.session, command, token, pid=pid, time=began, **facts)

    began = log.wall()
    if launch is None:
        return _Started(Launch(command.executable, command.words, command.environment, False), token, untraced)
    return _Started(launch, token, lambda pid: None)


def _describe(names: Iterable[Any], words: Iterable[Any], folder: Any, environment: Any) -> commands.Command | None:
    try:
        given = os.environ if environment is None else environment
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        found = [one for name in names for one in commands.candidates(os.fsdecode(name), variables)]
        place = os.path.abspath(os.fsdecode(folder or "."))
        return commands.describe(found, list(map(os.fsdecode, words)), place, variables)
    except (TypeError, ValueError, AttributeError, FileNotFoundError):  # The call itself will say what is wrong.
        return None


def _launch(command: commands.Command, token: str, wrap: bool, how: dict[str, Any]) -> Launch | None:
    session = family.session
    traceable = wrap and not command.is_python and launching.can_trace(session, command)
    if traceable:
        if command.may_start_python:
            inner = {**session, "traced": True, "origin": ""}
            command = command._replace(environment=launching.with_recorder(command.environment, inner))
        return launching.traced(session, command, token, **how)
    if command.is_python or command.is_named_python:
        environment = launching.with_recorder(command.environment, {**session, "origin": token})
        return Launch(command.executable, command.words, environment, False)
    return None


def _rewriting(call: Function, rewrite: Rewrite) -> Function:
    @functools.wraps(call)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = then = None
        try:
            if (changed := guarded(rewrite, args, kwargs)) is not None:
                args, kwargs, then = changed
            return (result := call(*args, **kwargs))
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            if then is not None:
                guarded(then, result)
            del args, kwargs

    return wrapper


def _entries(environment: Mapping[str, str]) -> list[bytes]:
    return [os.fsencode(f"{name}={value}") for name, value in environment.items()]


def _fork_exec(args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs, Callable[[Any], object]] | None:
    """The arguments are those of `_posixsubprocess.fork_exec`, which are the same from 3.11 to 3.13."""
    words, names, _, kept, folder, entries, _, to_child, from_child, _, from_errors, _, _, errors, restore = args[:15]
    talks = max(to_child, from_child, from_errors) >= 0 and not _called_from("run", "call")
    plain = args[17:20] == (None, None, None) and args[21] in _HARMLESS_PREPARATIONS  # The same user, and no limits.
    environment = None if entries is None else dict(entry.split(b"=", 1) for entry in entries)
    report = os.dup(errors)  # The original closes as the launcher starts; this one, as the command does.
    extra = launching.SPEECH if talks else ()
    outputs = [key for end in (args[9], args[11]) if end > 2 for key in pipes.keys_of(end)]
    facts = {"fed": talks and to_child >= 0, "outputs": outputs, "inputs": pipes.keys_of(args[6])}
    how = {"extra": extra, "errors": report, "default_signals": bool(restore), "facts": facts}
    started = _prepare(names, words, folder, environment, wrap=plain, **how)
    if started is None or not started.launch.launched:
        os.close(report)
    if started is None:
        return None
    launch, changed = started.launch, list(args)
    changed[5] = _entries(launch.environment)
    if launch.launched:
        changed[0], changed[1] = launch.words, (os.fsencode(launch.executable),)
        changed[3] = tuple(sorted({*kept, report}))

    def then(pid: int | None) -> None:
        running.executing = False
        if launch.launched:
            os.close(report)
        if pid is not None:
            started.then(pid)

    running.executing = True
    return tuple(changed), kwargs, then


def _called_from(*functions: str) -> bool:
    frame: Any = sys._getframe(1)
    while frame is not None and str(frame.f_globals.get("__name__")).startswith(("agentsan.", "subprocess")):
        if frame.f_globals["__name__"] == "subprocess" and frame.f_code.co_name in functions:
            return True
        frame = frame.f_back
    return False


def observe_subprocess(subprocess: Any) -> None:
    subprocess._USE_POSIX_SPAWN = False  # So that there is one route. Both start the same child.
    subprocess._fork_exec = _rewriting(subprocess._fork_exec, _fork_exec)
    pipes.observe_popen(subprocess.Popen)


def _posix_spawn(searches: bool) -> Rewrite:
    def rewrite(args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs, Callable[[Any], object]] | None:
        if len(args) != 3 or not isinstance(args[0], str | bytes | os.PathLike):
            return None
        names = commands.candidates(os.fsdecode(args[0]), os.environ) if searches else [os.path.abspath(args[0])]
        started = _prepare(names, args[1], None, args[2], wrap=not kwargs.get("resetids"), default_signals=False)
        return started and (started.launch[:3], kwargs, lambda pid: pid and started.then(pid))

    return rewrite


def _system(args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs, Callable[[Any], object]] | None:
    import shlex

    words = ["sh", "-c", *args, *kwargs.values()]
    if len(words) != 3 or not (started := _prepare(["/bin/sh"], words, None, None, default_signals=False)):
        return None

    def then(status: object) -> None:
        started.then(None)
        link(How.REAP, started.token)

    if not started.launch.launched:
        return args, kwargs, then
    with own_work():
        changes = [f"{key}={one}" for key, one in started.launch.environment.items() if os.environ.get(key) != one]
    return (f"export {shlex.join(changes or ['PWD'])}; exec {shlex.join(started.launch.words)}",), {}, then


def _executing(real: Function, finish: Callable[[], None]) -> Function:
    """The process lives on as another program, whose record follows this one."""

    def prepare(args: Args) -> Launch | None:
        if len(args) not in (2, 3) or not isinstance(args[0], str | bytes | os.PathLike):
            return None
        started = _prepare([os.path.abspath(args[0])], args[1], None, (*args, None)[2], default_signals=False)
        if started is not None:
            started.then(os.getpid())
            finish()
        return started and started.launch

    execve = os.execve

    @functools.wraps(real)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            launch = None if kwargs else guarded(prepare, args)
            return execve(*launch[:3]) if launch else real(*args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    return wrapper


def _spawn_python(args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs, Callable[[Any], object]] | None:
    """multiprocessing's own route to `fork_exec`. Its fork server is started by whoever happens to need it first."""
    if args[5] is not None or len(args[0]) < 2 or "multiprocessing.resource_tracker" in os.fsdecode(args[0][-1]):
        return None
    family.crowded, origin = True, "server"
    if "multiprocessing.forkserver" not in os.fsdecode(args[0][-1]):
        link(How.FORK, origin := new_token(), here())
    with own_work():
        environment = launching.with_recorder(os.environ, {**family.session, "origin": origin})
    return (*args[:5], _entries(environment), *args[6:]), kwargs, lambda pid: None


def observe_multiprocessing(util: Any) -> None:
    import _posixsubprocess

    fork_exec, spawn = _posixsubprocess.fork_exec, util.spawnv_passfds

    def rewrite(args: Args, kwargs: Kwargs) -> Any:
        return _spawn_python(args, kwargs) if sys._getframe(3).f_code is spawn.__code__ else None

    _posixsubprocess.fork_exec = as_builtin(_rewriting(fork_exec, rewrite), "_posixsubprocess:fork_exec")


def observe_uvloop(uvloop: Any) -> None:
    """uvloop starts children by itself. Both of its methods lead to one, which takes a list of words."""
    call = uvloop.Loop._Loop__subprocess_run

    def rewrite(args: Args, kwargs: Kwargs) -> Any:
        words, name = list(args[2]), kwargs.get("executable")
        plain = kwargs.get("preexec_fn") in _HARMLESS_PREPARATIONS
        started = _prepare([name or words[0]], words, kwargs.get("cwd"), kwargs.get("env"), wrap=plain)
        if started is None:
            return None
        launch = started.launch
        changes = {"executable": launch.executable, "env": dict(launch.environment)}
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

    uvloop.Loop._Loop__subprocess_run = run


def install(finish: Callable[[], None]) -> None:
    wrappers = {
        "system": _rewriting(os.system, _system),
        "execv": _executing(os.execv, finish),
        "execve": _executing(os.execve, finish),
        **{name: _rewriting(getattr(os, name), _posix_spawn(name.endswith("p"))) for name in _SPAWNS},
    }
    for name, wrapper in wrappers.items():
        setattr(os, name, as_builtin(wrapper, f"os:{name}"))


_SPAWNS = [name for name in ("posix_spawn", "posix_spawnp") if hasattr(os, name)]
