"""Pydantic AI."""

import functools
import sys
from typing import Any

from agentsan.instrument.frameworks import hooks
from agentsan.instrument.patching import Args, Function, Kwargs, argument, hide_frame, observe
from agentsan.instrument.scopes import Scope, Values
from agentsan.instrument.wrapping import Opener, finish, safely
from agentsan.model import attributes


def _agent(parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    version = hooks.version_in(kwargs.get("metadata")) or hooks.version_in(getattr(args[0], "_metadata", None))
    return hooks.agent(parent, args[0].name, version, thread=_thread(kwargs.get("conversation_id")))


def _thread(conversation: object) -> Values:
    return {} if conversation == "new" else hooks.thread(conversation)


def _tool(parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    validated = argument(args, kwargs, 1, "validated")
    return hooks.tool(parent, validated.call.tool_name, validated.validated_args)


def _model(parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    messages = argument(args, kwargs, 1, "messages") or [None]
    parts = getattr(messages[0], "parts", ())
    system = [part.content for part in parts if getattr(part, "part_kind", "") == "system-prompt"]
    instructions = getattr(messages[-1], "instructions", None) or system
    offered = argument(args, kwargs, 3, "model_request_parameters")
    tools = [tool.name for kind in ("function_tools", "output_tools") for tool in getattr(offered, kind, None) or ()]
    said = [_said(part) for message in messages for part in getattr(message, "parts", ())]
    return hooks.model(parent, args[0].model_name, None, instructions, (instructions, said, tools))


def _said(part: Any) -> object:
    """A part without its ids and times, which are new each time."""
    return [getattr(part, name, None) for name in ("part_kind", "content", "tool_name", "args")]


def _read(response: Any, values: Values) -> None:
    usage = response.usage() if callable(response.usage) else response.usage
    hooks.add_tokens(values, usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
    values[attributes.RESPONSE_MODEL] = response.model_name


class _Block:
    """An async context manager inside a scope. A stream's scope is not current in the block that reads it."""

    def __init__(self, inner: Any, opening: Any, *, stream: bool) -> None:
        self._inner, self._opening, self._stream = inner, opening, stream
        self._scope: Scope | None = None
        self._entered: Any = None

    async def __aenter__(self) -> Any:
        self._scope = scope = self._opening()
        if scope is not None:
            scope.resume()
        try:
            self._entered = await self._inner.__aenter__()
        except BaseException as error:
            self._leave(error)
            hide_frame(error)
            raise
        if scope is not None and self._stream:
            scope.suspend()
        return self._entered

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> Any:
        if self._scope is not None and self._stream:
            self._scope.resume()
        try:
            return await self._inner.__aexit__(kind, error, trace)
        except BaseException as raised:
            hide_frame(raised)
            raise
        finally:
            self._leave(error)

    def _leave(self, error: BaseException | None) -> None:
        if self._scope is not None:
            values: Values = {}
            if self._stream and self._entered is not None:
                safely(_read, self._entered, values)
            finish(self._scope, error, values)
            self._scope.suspend()


def _as_block(function: Function, opener: Opener, *, stream: bool) -> Function:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return _Block(function(*args, **kwargs), lambda: opener(args, kwargs), stream=stream)

    return wrapper


def _infer_name(args: Args, kwargs: Kwargs) -> None:
    """`iter` names an agent after its caller's variable, looking a fixed number of frames up. Ours are in the way."""
    if args[0].name is None and kwargs.get("infer_name", True):
        args[0]._infer_name(sys._getframe(1))


def observe_agents(module: Any) -> None:
    streamed = functools.partial(_as_block, opener=hooks.opener(_model), stream=True)
    wrappers: dict[str, Any] = {"request": hooks.model_wrapper(_model, _read), "request_stream": streamed}
    hooks.wrap_overrides(sys.modules["pydantic_ai.models"].Model, wrappers)
    module.Agent.iter = _as_block(module.Agent.iter, hooks.opener(_agent), stream=False)
    observe(module.Agent, "iter", _infer_name)
    hooks.wrap(getattr(sys.modules.get("pydantic_ai.tool_manager"), "ToolManager", None), "_raw_execute", _tool)
