"""Turns declarations and a call's arguments into what its scope records."""

import hashlib
from collections.abc import Mapping

from agentsan.instrument.log import muted
from agentsan.instrument.scopes import Values
from agentsan.model import attributes
from agentsan.model.declarations import Claim, Declarations, fill


def resolve(declarations: Declarations, arguments: Mapping[str, object] | None) -> tuple[list[Claim], Values]:
    with muted():  # Finding a real path reads the working directory.
        claims = declarations.claims(arguments, "", follow_links=True)
    if declarations.idempotency_key is None or not (keys := fill(declarations.idempotency_key, arguments)):
        return claims, {}
    return claims, {attributes.IDEMPOTENCY_KEY: hashlib.sha256(repr(keys).encode()).hexdigest()[:16]}
