"""Turns declarations and a call's arguments into what its scope records."""

import hashlib
from collections.abc import Mapping

from agentsan.instrument.log import running
from agentsan.instrument.scopes import Values
from agentsan.model import attributes
from agentsan.model.declarations import Claim, Declarations, fill


def resolve(declarations: Declarations, arguments: Mapping[str, object] | None) -> tuple[list[Claim], Values]:
    muted, running.muted = running.muted, True  # Finding a real path reads the working directory.
    try:
        claims = declarations.claims(arguments, "", follow_links=True)
    finally:
        running.muted = muted
    if declarations.idempotency_key is None or not (keys := fill(declarations.idempotency_key, arguments)):
        return claims, {}
    return claims, {attributes.IDEMPOTENCY_KEY: hashlib.sha256(repr(keys).encode()).hexdigest()[:16]}
