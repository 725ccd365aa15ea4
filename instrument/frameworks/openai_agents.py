"""The OpenAI Agents SDK. Its tracing is not used: a program may switch that off."""

import functools
import sys
from typing import Any

from agentsan.instrument.frameworks import hooks
from agentsan.instrument.patching import Args, Kwargs, argument
from agentsan.instrument.scopes import Scope, Values

_BUILT_IN_TOOLS = {
    "ComputerAction": "computer",
    "LocalShellAction": "local_shell",
    "ShellAction": "shell",
    "CustomToolAction": "custom_tool",
    "ApplyPatchAction": "apply_patch",
}


def _agent(parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    version = hooks.version_in(getattr(kwargs.get("run_config"), "trace_metadata", None))
    return hooks.agent(parent, getattr(argument(args, kwargs, 1, "starting_agent"), "name", ""), version)


def _tool(parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    return hooks.tool(parent, kwargs["function_tool"].name, kwargs["arguments"])


def _built_in_tool(name: str, parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    return hooks.tool(parent, getattr(getattr(kwargs.get("call"), "custom_tool", None), "name", name), {})


def _model(parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    prompt = kwargs.get("prompt")
    version = prompt.get("version") if isinstance(prompt, dict) else None
    return hooks.model(
        parent, getattr(args[0], "model", None), version, argument(args, kwargs, 1, "system_instructions")
    )


def _read(result: Any, values: Values) -> None:
    """A whole response, or one event of a stream."""
    response = result.response if getattr(result, "type", "") == "response.completed" else result
    if (usage := getattr(response, "usage", None)) is not None:
        cached = getattr(getattr(usage, "input_tokens_details", None), "cached_tokens", 0)
        hooks.add_tokens(values, getattr(usage, "input_tokens", 0), getattr(usage, "output_tokens", 0), cached)


def observe_runner(run: Any) -> None:
    if (interface := sys.modules.get("agents.models.interface")) is None:
        return  # The program has a package of its own called `agents`.
    hooks.wrap_overrides(
        interface.Model, dict.fromkeys(("get_response", "stream_response"), hooks.model_wrapper(_model, _read))
    )
    hooks.wrap(getattr(run, "AgentRunner", None), "run", _agent)
    hooks.wrap(run, "start_streaming", _agent)
    hooks.wrap(sys.modules.get("agents.run_internal.tool_execution"), "_invoke_function_tool_with_metadata", _tool)
    for action, name in _BUILT_IN_TOOLS.items():
        if (owner := getattr(sys.modules.get("agents.run_internal.tool_actions"), action, None)) is not None:
            hooks.wrap(owner, "execute", functools.partial(_built_in_tool, name))
