"""The format gives attributes no types, and the rules compute with some. Those that would break a rule are left out."""

from typing import Any

from agentsan.model import attributes

#: Beyond 64 bits, sums and ratios overflow a float.
LARGEST = 2**64

_NUMBERS = frozenset({int, float})
_COUNTS = (
    *(attributes.INPUT_TOKENS, attributes.OUTPUT_TOKENS, attributes.TOTAL_TOKENS),
    *(attributes.CACHE_READ_TOKENS, attributes.CACHE_WRITE_TOKENS),
)
_TEXTS = (attributes.REQUEST_MODEL, attributes.RESPONSE_MODEL, attributes.FAMILY, attributes.FORKED_FROM)
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(_COUNTS, (int, float)),
    **dict.fromkeys(_TEXTS, (str,)),
    attributes.LOSSES: (list, tuple),
}


def usable(values: dict[str, Any]) -> dict[str, Any]:
    """The same dictionary, if nothing is wrong with it."""
    for key, value in values.items():
        if (key in _TYPES or type(value) in _NUMBERS) and not _fits(key, value):
            return {key: one for key, one in values.items() if _fits(key, one)}
    return values


def _fits(key: str, value: Any) -> bool:
    if type(value) in _NUMBERS and not abs(value) < LARGEST:
        return False
    return key not in _TYPES or isinstance(value, _TYPES[key])
