"""LangChain's tools and models, and LangGraph's graphs and nodes."""

import sys
from collections.abc import Mapping
from typing import Any

from agentsan.instrument.frameworks import hooks
from agentsan.instrument.memory import library_reads
from agentsan.instrument.patching import Args, Kwargs, argument
from agentsan.instrument.scopes import Scope, Values
from agentsan.instrument.sites import here
from agentsan.model import attributes, spending
from agentsan.model.events import ScopeKind


def _tool(parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    return hooks.tool(parent, args[0].name, argument(args, kwargs, 1, "tool_input"))


def _model(parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    model, messages = args[0], argument(args, kwargs, 1, "messages")
    library_reads.read(model, library_reads.OF_A_MODEL)
    name = getattr(model, "model_name", None) or getattr(model, "model", None) or getattr(model, "model_id", None)
    version = hooks.version_in(getattr(kwargs.get("run_manager"), "metadata", None))
    first = messages[0] if isinstance(messages, list) and messages else None
    instructions = getattr(first, "type", "") == "system" and getattr(first, "content", "")
    request = (list(map(_said, messages)), kwargs.get("tools")) if isinstance(messages, list) else None
    return hooks.model(parent, name, version, instructions, request)


def _said(message: Any) -> object:
    """A message without its ids, which are new each time."""
    fields = getattr(message, "__dict__", {})  # Pydantic's own look-up is slow.
    calls = [(call.get("name"), call.get("args")) for call in fields["tool_calls"]] if fields.get("tool_calls") else []
    return fields.get("type", ""), fields.get("content", message), calls


def _read(result: Any, values: Values) -> None:
    """A whole result, or one chunk of a stream. Chunks carry increments."""
    for generation in getattr(result, "generations", [result])[:1]:
        message = getattr(generation, "message", None)
        if usage := getattr(message, "usage_metadata", None):
            cache = usage.get("input_token_details") or {}
            tokens = usage.get("input_tokens"), usage.get("output_tokens")
            hooks.add_tokens(values, *tokens, cache.get("cache_read"), cache.get("cache_creation"))
        elif isinstance(usage := (getattr(result, "llm_output", None) or {}).get("token_usage"), dict):
            hooks.add_tokens(values, usage.get("prompt_tokens"), usage.get("completion_tokens"))
        if isinstance(name := (getattr(message, "response_metadata", None) or {}).get("model_name"), str):
            values[attributes.RESPONSE_MODEL] = name


def _graph(parent: Scope, args: Args, kwargs: Kwargs) -> Scope:
    config = argument(args, kwargs, 2, "config") or {}
    name, version = config.get("run_name") or args[0].name, hooks.version_in(config.get("metadata"))
    return hooks.agent(parent, name, version, thread=_thread(args[0], config))


def thread_settings(graph: Any, config: Any) -> tuple[object, dict[str, Any]]:
    """The checkpointer, and what names the thread."""
    bound = getattr(graph, "config", None) or {}
    layers = bound.get("configurable"), config, config.get("configurable")
    settings = {key: value for layer in layers if isinstance(layer, Mapping) for key, value in layer.items()}
    return settings.get("__pregel_checkpointer") or getattr(graph, "checkpointer", None), settings


def _thread(graph: Any, config: Any) -> Values:
    saver, settings = thread_settings(graph, config)
    in_memory = any(base.__name__ == "InMemorySaver" for base in type(saver).__mro__)
    return hooks.thread(settings.get("thread_id"), saver if in_memory else None)


def _node(parent: Scope, args: Args, kwargs: Kwargs) -> Scope | None:
    task = argument(args, kwargs, 0, "task")
    if task.name == "__start__":
        return None
    site = here(ours=3)
    if task.path and task.path[0] == "__pregel_push":  # A `Send` is a new branch; any other node is a step.
        parent.spend({spending.BRANCHES: 1}, site)
    retries = getattr(task, "retry_policy", None) or argument(args, kwargs, 1, "retry_policy")
    return Scope(ScopeKind.STEP, str(task.name), parent, {attributes.RETRIES: True} if retries else {}).open(site=site)


def observe_tools(module: Any) -> None:
    hooks.wrap(module.BaseTool, "run", _tool)
    hooks.wrap(module.BaseTool, "arun", _tool)


def _observe_models(base: type) -> None:
    # Below the cache, so that an answer from the cache is no model call.
    methods = ("_generate", "_agenerate", "_stream", "_astream")
    hooks.wrap_overrides(base, dict.fromkeys(methods, hooks.model_wrapper(_model, _read)))


def observe_chat_models(module: Any) -> None:
    _observe_models(module.BaseChatModel)


def observe_text_models(module: Any) -> None:
    _observe_models(module.BaseLLM)


def observe_graphs(pregel: Any) -> None:
    hooks.wrap(pregel.Pregel, "stream", _graph)
    hooks.wrap(pregel.Pregel, "astream", _graph)
    for name in ("run_with_retry", "arun_with_retry"):
        hooks.wrap(sys.modules.get("langgraph.pregel._runner"), name, _node)
