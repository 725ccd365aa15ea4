"""The OpenAI Agents SDK. Its tracing is not used: a program may switch that off."""

import functools
import sys
from typing import Any

from agentsan.instrument import moments
from agentsan.instrument.declared import site_of
from agentsan.instrument.frameworks import hooks
from agentsan.instrument.memory import library_reads
from agentsan.instrument.patching import Args, Kwargs, argument, observe
from agentsan.instrument.scopes import Scope, Values
from agentsan.instrument.sites import Site, here
from agentsan.model.moments import Moment

_BUILT_IN_TOOLS = {
    "ComputerAction": "computer",
    "LocalShellAction": "local_shell",
    "ShellAction": "shell",
    "CustomToolAction": "custom_tool",
    "ApplyPatchAction": "apply_patch",
}


def _agent(parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    version = hooks.version_in(getattr(kwargs.get("run_config"), "trace_metadata", None))
    name = getattr(argument(args, kwargs, 1, "starting_agent"), "name", "")
    return hooks.agent(parent, name, version, thread=_thread(kwargs))


def _thread(options: Kwargs) -> Values:
    if (session := options.get("session")) is not None:
        in_memory = getattr(session, "db_path", None) == ":memory:"
        return hooks.thread(getattr(session, "session_id", None), session if in_memory else None)
    return hooks.thread(options.get("conversation_id") or getattr(options.get("run_config"), "group_id", None))


def _deciding(args: Args, kwargs: Kwargs) -> Site:
    return site_of(args[0].guardrail_function) or here()


def _decided(args: Args, outcome: Any, site: Site | None) -> None:
    """One that raises or is cancelled has not let the input pass either."""
    passed = not getattr(getattr(outcome, "output", None), "tripwire_triggered", True)
    moments.note(Moment.VERDICT, 0, site or here(), name=str(args[0].get_name()), passed=passed)


def _tool(parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    return hooks.tool(parent, kwargs["function_tool"].name, kwargs["arguments"])


def _built_in_tool(name: str, parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    return hooks.tool(parent, getattr(getattr(kwargs.get("call"), "custom_tool", None), "name", name), None)


def _model(parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    prompt = kwargs.get("prompt")
    version = prompt.get("version") if isinstance(prompt, dict) else None
    instructions = argument(args, kwargs, 1, "system_instructions")
    tools = [getattr(tool, "name", "") for tool in argument(args, kwargs, 4, "tools") or ()]
    request = instructions, tools, argument(args, kwargs, 2, "input"), prompt, kwargs.get("previous_response_id")
    return hooks.model(parent, getattr(args[0], "model", None), version, instructions, request)


def _read(result: Any, values: Values) -> None:
    """A whole response, or one event of a stream."""
    response = result.response if getattr(result, "type", "") == "response.completed" else result
    if (usage := getattr(response, "usage", None)) is not None:
        cached = getattr(getattr(usage, "input_tokens_details", None), "cached_tokens", 0)
        hooks.add_tokens(values, getattr(usage, "input_tokens", 0), getattr(usage, "output_tokens", 0), cached)


def _instructing(args: Args, kwargs: Kwargs) -> None:
    """Each turn reads the model and its settings just after the instructions."""
    library_reads.read(args[0], library_reads.OF_AN_AGENT)
    library_reads.read(vars(args[0]).get("model_settings"), library_reads.OF_A_MODEL)


def _observe_settings(agent: Any) -> None:
    if hasattr(agent, "get_system_prompt") and hasattr(agent, "get_all_tools"):
        observe(agent, "get_system_prompt", _instructing)
        observe(agent, "get_all_tools", lambda args, kwargs: library_reads.read(args[0], ("tools",)))


def observe_runner(run: Any) -> None:
    if (interface := sys.modules.get("agents.models.interface")) is None:
        return  # The program has a package of its own called `agents`.
    hooks.wrap_overrides(
        interface.Model, dict.fromkeys(("get_response", "stream_response"), hooks.model_wrapper(_model, _read))
    )
    hooks.wrap(getattr(run, "AgentRunner", None), "run", _agent)
    hooks.wrap(run, "start_streaming", _agent)
    _observe_settings(getattr(sys.modules.get("agents.agent"), "Agent", None))
    hooks.wrap(sys.modules.get("agents.run_internal.tool_execution"), "_invoke_function_tool_with_metadata", _tool)
    if (guardrail := getattr(sys.modules.get("agents.guardrail"), "InputGuardrail", None)) is not None:
        observe(guardrail, "run", _deciding, _decided, _decided)
    for action, name in _BUILT_IN_TOOLS.items():
        if (owner := getattr(sys.modules.get("agents.run_internal.tool_actions"), action, None)) is not None:
            hooks.wrap(owner, "execute", functools.partial(_built_in_tool, name))
