"""Takes idempotency keys out of what a call sends, so that a retry with a new key still looks like the same call."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from agentsan.model.declarations import Declarations

_NAME = re.compile(
    r".*idempoten.*|.*deduplication_?id|paypal-request-id|repeatability-request-id|client_?(request_?)?token", re.I
)
_BARE_NAME = r"\{((?:idem|dedupe?|request|retry)?_?key|nonce)\}"
_RANDOM_UUID = r"[0-9a-f]{8}-?[0-9a-f]{4}-?[47][0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}"
_PART = rb'form-data; name="([^"\r]{1,100})"\r\n(?:[^\r]{1,200}\r\n){0,3}\r\n([^\r]{1,1000})\r\n--'
_DEEPEST = 4


def is_key(name: object) -> bool:
    return type(name) is str and _NAME.fullmatch(name) is not None


def out_of_call(arguments: dict[Any, object], declarations: Declarations) -> dict[Any, object]:
    """A tool's key may be what the call is about, such as an order's id or an object's key, and then it stays.

    One with a bare name is taken to be made up only if it is random, and the resources name the subject without it.
    """
    bare = re.fullmatch(_BARE_NAME, declarations.idempotency_key or "")
    made_up = bare[1] if bare and _is_random(arguments.get(bare[1])) and len(declarations.arguments()) > 1 else None
    return {name: value for name, value in arguments.items() if name != made_up and not is_key(name)}


def _is_random(value: object) -> bool:
    is_plain = type(value) is str or type(value).__module__ == "uuid"
    return is_plain and re.fullmatch(_RANDOM_UUID, str(value)) is not None


def out_of_document(document: Mapping[str, Any], keys: list[str], depth: int = 0) -> dict[str, Any]:
    """A copy without its keys, which are added to `keys`. GraphQL, for one, has them a few objects down."""
    rest = {}
    for name, value in document.items():
        if type(value) in (str, int) and value != "" and is_key(name):
            keys.append(str(value))
        else:
            nested = type(value) is dict and depth < _DEEPEST
            rest[name] = out_of_document(value, keys, depth + 1) if nested else value
    return rest


def out_of_form(fields: Iterable[str], keys: list[str]) -> str:
    """The same for the `name=value` fields of a query or a form."""
    rest = []
    for field in fields:
        name, _, value = field.partition("=")
        if value and is_key(name):
            keys.append(value)
        else:
            rest.append(field)
    return "&".join(rest)


def out_of_parts(body: bytes, keys: list[str]) -> bytes:
    """The same for a multipart form, whose boundaries have been taken out."""

    def without_key(part: re.Match[bytes]) -> bytes:
        if not is_key(part[1].decode("latin-1")):
            return part[0]
        keys.append(part[2].decode("latin-1"))
        return b""

    return re.sub(_PART, without_key, body)
