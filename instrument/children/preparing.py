"""Decides how a child will be recorded, and links it to the strand that starts it."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from agentsan.instrument.children import commands, launching
from agentsan.instrument.children.environment import inherited
from agentsan.instrument.children.launching import Launch
from agentsan.instrument.children.links import family, link, new_token
from agentsan.instrument.log import log, own_work
from agentsan.instrument.patching import Args, Function, Kwargs, guarded, hide_frame
from agentsan.instrument.resources import untouched
from agentsan.instrument.sites import unless_housekeeping
from agentsan.model import attributes
from agentsan.model.events import How
from agentsan.model.unpatched import os

#: The arguments to use in place of a call's own, and what to do with its result. None leaves the call alone.
Rewritten = tuple[Args, Kwargs, Callable[[Any], object]] | None
Rewrite = Callable[[Args, Kwargs], Rewritten]


class Started(NamedTuple):
    launch: Launch
    token: str
    then: Callable[[Any], object]  # Takes the child's process id.


def prepare(
    names: Iterable[Any], words: Iterable[Any], folder: Any, environment: Any, *, wrap: bool = True, **how: Any
) -> Started | None:
    untouched.forget_all()
    if (site := unless_housekeeping()) is None:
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
        return Started(Launch(command.executable, command.words, command.environment, False), token, untraced)
    return Started(launch, token, lambda pid: None)


def _describe(names: Iterable[Any], words: Iterable[Any], folder: Any, environment: Any) -> commands.Command | None:
    try:
        given = inherited() if environment is None else environment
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


def rewriting(call: Function, rewrite: Rewrite) -> Function:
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
