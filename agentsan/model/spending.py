"""The dimensions of a budget, and what a model call spends."""

from collections.abc import Mapping
from typing import Any, Final

from agentsan.model import attributes
from agentsan.model.events import ScopeKind

TOKENS: Final = "tokens"
INPUT_TOKENS: Final = "input_tokens"
OUTPUT_TOKENS: Final = "output_tokens"
COST: Final = "cost"
MODEL_CALLS: Final = "model_calls"
TOOL_CALLS: Final = "tool_calls"
BRANCHES: Final = "branches"

TOKEN_DIMENSIONS: Final = (TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, COST)
COUNTED: Final = (MODEL_CALLS, TOOL_CALLS, BRANCHES)
BUILT_IN: Final = (*TOKEN_DIMENSIONS, *COUNTED)
COUNTS_AS: Final = {
    ScopeKind.MODEL: MODEL_CALLS,
    ScopeKind.TOOL: TOOL_CALLS,
    ScopeKind.BRANCH: BRANCHES,
    ScopeKind.AGENT: BRANCHES,
}


def with_total(amounts: Mapping[str, float]) -> dict[str, float]:
    """Input and output tokens add up to `tokens`, unless the total is given as well."""
    total = amounts.get(INPUT_TOKENS, 0) + amounts.get(OUTPUT_TOKENS, 0)
    return {TOKENS: total, **amounts} if total else dict(amounts)


def is_void(values: Mapping[str, Any]) -> bool:
    """A request that the server refused is not billed, and one that only looked like a model call is none."""
    status = values.get(attributes.HTTP_STATUS)
    return (isinstance(status, int) and status >= 400) or bool(values.get(attributes.NOT_A_MODEL_CALL))


def has_tokens(values: Mapping[str, Any]) -> bool:
    return any(map(values.get, (attributes.INPUT_TOKENS, attributes.OUTPUT_TOKENS, attributes.TOTAL_TOKENS)))


def model_of(values: Mapping[str, Any]) -> str | None:
    return values.get(attributes.RESPONSE_MODEL) or values.get(attributes.REQUEST_MODEL) or None


def of_model_call(values: Mapping[str, Any], *, priced: bool) -> dict[str, float]:
    if not has_tokens(values):
        return {}
    if total := values.get(attributes.TOTAL_TOKENS):  # Set only where a trace gives nothing more exact.
        return {TOKENS: total}
    tokens = {INPUT_TOKENS: attributes.INPUT_TOKENS, OUTPUT_TOKENS: attributes.OUTPUT_TOKENS}
    amounts = with_total({dimension: values.get(key) or 0 for dimension, key in tokens.items()})
    if priced and (cost := _price(values)) is not None:
        amounts[COST] = cost
    return amounts


def _price(values: Mapping[str, Any]) -> float | None:
    """US dollars, by the table that genai-prices ships. None without that package, or for a model it lacks."""
    try:
        import genai_prices

        usage = genai_prices.Usage(
            input_tokens=values.get(attributes.INPUT_TOKENS),
            output_tokens=values.get(attributes.OUTPUT_TOKENS),
            cache_read_tokens=values.get(attributes.CACHE_READ_TOKENS),
            cache_write_tokens=values.get(attributes.CACHE_WRITE_TOKENS),
        )
        return float(genai_prices.calc_price(usage, (model_of(values) or "").rpartition("/")[2]).total_price)
    except (ImportError, LookupError, ValueError):
        return None
