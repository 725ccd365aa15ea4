"""What a span means, by the attributes of GenAI, OpenInference, OpenLLMetry, Langfuse, the AI SDK or our own."""

import json
from dataclasses import dataclass, field
from typing import Any

from agentsan.analysis.events import Site
from agentsan.analysis.services.statements import Query
from agentsan.analysis.traces import services, shell_calls, tool_calls
from agentsan.analysis.traces.spans import CALL_EVENT, Span
from agentsan.analysis.traces.tool_calls import Touch
from agentsan.analysis.traces.typed_values import LARGEST
from agentsan.config.settings import Settings
from agentsan.model import attributes, patterns, spending
from agentsan.model.events import Mode, ScopeKind

_KIND_KEYS = (attributes.OPERATION, "openinference.span.kind", "traceloop.span.kind", "langfuse.observation.type")
_KINDS = {
    **dict.fromkeys(("execute_tool", "tool"), ScopeKind.TOOL),
    **dict.fromkeys(("invoke_agent", "agent"), ScopeKind.AGENT),
    **dict.fromkeys(("chat", "text_completion", "generate_content", "embeddings", "embedding"), ScopeKind.MODEL),
    **dict.fromkeys(("llm", "generation", "completion"), ScopeKind.MODEL),
}
ADK_ARGUMENTS = "gcp.vertex.agent.tool_call_args"
_AI_SDK_TOOL = "ai.toolCall.name"
_OWN_KINDS = tuple(ScopeKind)
_NAME_KEYS = {
    ScopeKind.RUN: (attributes.RUN_NAME,),
    ScopeKind.TOOL: (attributes.TOOL_NAME, "tool.name", "traceloop.entity.name", _AI_SDK_TOOL),
    ScopeKind.AGENT: (attributes.AGENT_NAME, "agent.name", "traceloop.entity.name", "graph.node.id"),
    ScopeKind.BRANCH: (attributes.BRANCH_NAME, attributes.AGENT_NAME),
}
_TEXTS = {
    attributes.RESPONSE_MODEL: ("llm.model_name", "langfuse.observation.model.name", "embedding.model_name"),
    attributes.REQUEST_MODEL: (),
    attributes.PROMPT_VERSION: (
        *("gen_ai.prompt.version", "llm.prompt_template.version", "traceloop.prompt.version"),
        "langfuse.observation.prompt.version",
    ),
}
_COUNTS = {
    attributes.INPUT_TOKENS: ("gen_ai.usage.prompt_tokens", "llm.token_count.prompt", "ai.usage.tokens"),
    attributes.OUTPUT_TOKENS: ("gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    attributes.CACHE_READ_TOKENS: ("gen_ai.usage.cache_read_input_tokens", "llm.token_count.prompt_details.cache_read"),
    attributes.CACHE_WRITE_TOKENS: (
        *("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation_input_tokens"),
        "llm.token_count.prompt_details.cache_write",
    ),
}
_ARGUMENT_KEYS = (
    *(attributes.TOOL_ARGUMENTS, "tool_arguments", "input.value"),
    *("traceloop.entity.input", "langfuse.observation.input", "ai.toolCall.args", "ai.toolCall.input"),
    *(ADK_ARGUMENTS, "gen_ai.prompt", CALL_EVENT),  # The second is LangSmith's.
)
_TOTALS = (attributes.TOTAL_TOKENS, "llm.token_count.total", "llm.usage.total_tokens")
_LIMITS = (attributes.BUDGET_PREFIX, attributes.PREDICTED_SECONDS)


@dataclass
class Meaning:
    kind: ScopeKind | None  # None for a span that only holds others.
    name: str
    values: dict[str, Any]  # Under the names that our own scopes use.
    site: Site = field(default_factory=Site)
    accesses: list[Touch] = field(default_factory=list)
    traits: int = 0  # These two are for each of the accesses.
    detail: str = ""
    queries: list[Query] = field(default_factory=list)
    locks: list[str] = field(default_factory=list)
    unseen: str = ""


def meaning_of(span: Span, settings: Settings) -> Meaning:
    given = span.values
    kind = None if _is_no_call(span) else _kind(given)
    name = str(_first(given, *_NAME_KEYS.get(kind, ())) or span.name.removeprefix("execute_tool "))  # type: ignore[arg-type]
    file = str(_first(given, attributes.CODE_FILE, "code.filepath") or "")
    line = _whole(_first(given, attributes.CODE_LINE, "code.lineno"))
    site = Site(file, line, str(_first(given, attributes.CODE_FUNCTION, "code.function") or name), name)
    meaning = Meaning(kind, name, _values(span), site, locks=_listed(given.get(attributes.LOCKS)))
    claims = _claims(meaning)
    if kind in (ScopeKind.TOOL, ScopeKind.ACCESS) and claims:
        meaning.accesses = [(mode, pattern, True) for mode, pattern in claims]
    elif kind is ScopeKind.TOOL:
        _describe_tool(meaning, span, settings)
    elif kind in (None, ScopeKind.MODEL) and not span.served:
        services.describe(given, meaning)
    return meaning


def _describe_tool(meaning: Meaning, span: Span, settings: Settings) -> None:
    given = _first(span.values, *_ARGUMENT_KEYS)
    arguments = tool_calls.arguments_in(given, span.values.get("tool.parameters"))
    if (declarations := settings.tools.get(meaning.name)) is not None:
        claims = declarations.claims(arguments, "", follow_links=False)
        for mode, pattern in claims:
            meaning.values.setdefault(attributes.CLAIMS[mode], []).append(pattern)
        meaning.accesses = [(mode, pattern, True) for mode, pattern in claims]
        if declarations.templates and not claims:
            meaning.unseen = f"tool {meaning.name}: its span lacks the arguments that its declarations use"
        return
    guessed, unread = tool_calls.guess_in_part(meaning.name, shell_calls.with_own_numbers(arguments, span.id))
    if guessed and shell_calls.outlives_its_call(arguments):
        unread = [*unread, shell_calls.UNFINISHED]
    if guessed is not None:
        meaning.accesses = guessed
        meaning.unseen = f"tool {meaning.name}: {'; '.join(unread)}" if unread else ""
    else:
        meaning.unseen = f"tool {meaning.name}: what it touches is unknown; describe it under [tools.{meaning.name}]"
        if given is None:
            meaning.unseen += ", or have its producer record arguments"
        if unseen := meaning.values.get("agentsan.unseen"):
            meaning.unseen = f"tool {meaning.name}: {unseen}"


def _is_no_call(span: Span) -> bool:
    """Google ADK sums up parallel calls that have spans too, and LlamaIndex has a span for making a prompt ready."""
    return span.values.get(attributes.TOOL_NAME) == "(merged tools)" or span.name.endswith("._prepare_chat_with_tools")


def _kind(given: dict[str, Any]) -> ScopeKind | None:
    if (own := given.get(attributes.KIND)) in _OWN_KINDS:
        return ScopeKind(own)
    if attributes.BRANCH_NAME in given:
        return ScopeKind.BRANCH
    for key in (*_KIND_KEYS, "llm.request.type"):
        if key in given and (kind := _KINDS.get(str(given[key]).lower())) is not None:
            return kind
    if attributes.TOOL_NAME in given or _AI_SDK_TOOL in given:
        return ScopeKind.TOOL
    if any(key in given for key in attributes.CLAIMS.values()):
        return ScopeKind.ACCESS
    return ScopeKind.STEP if any(key.startswith(_LIMITS) for key in given) else None


def _values(span: Span) -> dict[str, Any]:
    given = span.values
    values = {key: value for key, value in given.items() if key.startswith("agentsan.")}
    for key in [key for key in values if key.startswith((*_LIMITS, attributes.SPEND_PREFIX))]:
        values[key] = _amount(values[key])
    values |= {key: str(found) for key, others in _TEXTS.items() if (found := _first(given, key, *others))}
    values |= _langfuse_usage(given.get("langfuse.observation.usage_details"))
    values |= {key: count for key, others in _COUNTS.items() if (count := _whole(_first(given, key, *others)))}
    if not spending.has_tokens(values) and (total := _whole(_first(given, *_TOTALS))):
        values[attributes.TOTAL_TOKENS] = total
    if span.failed:
        values[attributes.ERROR_TYPE] = str(given.get(attributes.ERROR_TYPE) or "error")
    return values


def _langfuse_usage(text: object) -> dict[str, int]:
    usage = _json(text)
    if not isinstance(usage, dict):
        return {}
    if "input" in usage or "output" in usage:  # In this form each key counts tokens that no other key does.
        sent, received = (sum(_whole(n) for key, n in usage.items() if word in key) for word in ("input", "output"))
    else:
        cached = (usage.get(f"cache_{how}_input_tokens") for how in ("read", "creation"))  # Anthropic's, counted apart.
        sent = _whole(usage.get("input_tokens")) + sum(map(_whole, cached)) if "input_tokens" in usage else 0
        sent = sent or _whole(usage.get("prompt_tokens"))
        received = _whole(_first(usage, "output_tokens", "completion_tokens"))
    return {attributes.INPUT_TOKENS: sent, attributes.OUTPUT_TOKENS: received}


def _claims(meaning: Meaning) -> list[tuple[Mode, str]]:
    claims = []
    for mode, key in attributes.CLAIMS.items():
        if key in meaning.values:
            meaning.values[key] = [patterns.normalise(one) for one in _listed(meaning.values[key])]
            claims += [(Mode(mode), pattern) for pattern in meaning.values[key]]
    return claims


def _listed(value: object) -> list[str]:
    """An array, one string, or an array in JSON, for an SDK that has no array attributes."""
    if isinstance(value, str):
        value = parsed if isinstance(parsed := _json(value), list) else [value]
    return [str(one) for one in value if one] if isinstance(value, list) else []


def _json(text: object) -> object:
    try:
        return json.loads(text) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        return None


def _first(given: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if key in given and given[key] not in (None, ""):
            return given[key]
    return None


def _amount(value: Any) -> float | None:
    try:
        return number if 0 <= (number := float(value)) < LARGEST else None
    except (TypeError, ValueError, OverflowError):
        return None


def _whole(value: Any) -> int:
    return 0 if value is None else int(_amount(value) or 0)
