"""Frameworks of which only the tool calls become branches. The general probes see their order and their model calls."""

import functools
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from agentsan.instrument.imports import Probe, when_imported
from agentsan.instrument.log import log
from agentsan.instrument.patching import Args, Kwargs, argument, observe
from agentsan.instrument.scopes import FRAMEWORK, Scope
from agentsan.instrument.sites import Role, role_of
from agentsan.model.events import ScopeKind


def _as_given(args: Args, kwargs: Kwargs) -> object:
    return {**{str(place): one for place, one in enumerate(args[1:])}, **kwargs}


def _in_one(name: str) -> Callable[[Args, Kwargs], object]:
    return lambda args, kwargs: argument(args, kwargs, 1, name)


def _in_a_model(args: Args, kwargs: Kwargs) -> object:
    """Or in a mapping."""
    return getattr(given := kwargs.get("arguments"), "__dict__", given)


class _Tools(NamedTuple):
    kind: str
    methods: tuple[str, ...]
    name: str = "name"  # The attribute that has it.
    arguments: Callable[[Args, Kwargs], object] = _as_given


#: By module.
_TOOLS = {
    "agent_framework._tools": [_Tools("FunctionTool", ("invoke",), arguments=_in_a_model)],
    "agno.tools.function": [
        _Tools("FunctionCall", ("execute", "aexecute"), "function.name", lambda args, kwargs: args[0].arguments)
    ],
    "autogen_core.tools._base": [_Tools("BaseTool", ("run_json",), arguments=_in_one("args"))],
    "crewai.tools.base_tool": [_Tools("BaseTool", ("run", "arun")), _Tools("Tool", ("run", "arun"))],
    "crewai.tools.structured_tool": [_Tools("CrewStructuredTool", ("invoke", "ainvoke"), arguments=_in_one("input"))],
    "dspy.adapters.types.tool": [_Tools("Tool", ("__call__", "acall"))],
    "google.adk.tools.function_tool": [_Tools("FunctionTool", ("run_async",), arguments=_in_one("args"))],
    "haystack.tools.tool": [_Tools("Tool", ("invoke", "invoke_async"))],
    "llama_index.core.tools.function_tool": [_Tools("FunctionTool", ("call", "acall"), "metadata.name")],
    "smolagents.tools": [_Tools("Tool", ("__call__",))],
    "strands.tools.decorator": [
        _Tools(
            "DecoratedFunctionTool",
            ("stream",),
            "tool_name",
            lambda args, kwargs: argument(args, kwargs, 1, "tool_use").get("input"),
        )
    ],
}
#: By module: where its work begins, and what it runs. One strand starts each piece, having heard all that have ended.
_SCHEDULERS = {
    "dask.local": ("", "get_async", "Dask's tasks"),
    "google.adk.runners": ("Runner", "__init__", "Google ADK's agents"),
    "workflows.workflow": ("Workflow", "run", "the steps of a LlamaIndex workflow"),
}


def _observe_tools(module: Any) -> None:
    from agentsan.instrument.frameworks import hooks  # Every recorded program loads this file, and few need that one.

    def describe(tools: _Tools, parent: Scope, args: Args, kwargs: Kwargs) -> Scope | None:
        name = str(attrgetter(tools.name)(args[0]))
        if parent.kind is ScopeKind.TOOL and parent.owner is FRAMEWORK and parent.name == name:
            return None  # One of the tool's methods calls another.
        return hooks.tool(parent, name, tools.arguments(args, kwargs))

    for tools in _TOOLS[module.__name__]:
        kind = getattr(module, tools.kind, None)
        first, *others = tools.methods
        for method in (first, *(one for one in others if hasattr(kind, one))):
            hooks.wrap(kind, method, functools.partial(describe, tools))


def _observe_scheduler(module: Any) -> None:
    kind, method, work = _SCHEDULERS[module.__name__]
    text = f"races between {work} that did not overlap in this run, since its scheduler seems to order them"
    if hasattr(owner := getattr(module, kind, None) if kind else module, method):
        observe(owner, method, lambda args, kwargs: log.blind_spot(text))


def _observe_state(module: Any) -> None:
    from agentsan.instrument.memory import places

    places.wrappers[module.State] = "_value"


def _if_installed(probe: Probe, module: Any) -> None:
    """A program may well have a package of its own called `workflows` or `strands`."""
    if role_of(vars(module)) is not Role.USER:
        probe(module)


def install() -> None:
    state = ("google.adk.sessions.state",)
    for modules, probe in ((_TOOLS, _observe_tools), (_SCHEDULERS, _observe_scheduler), (state, _observe_state)):
        for module in modules:
            when_imported(module, functools.partial(_if_installed, probe))
