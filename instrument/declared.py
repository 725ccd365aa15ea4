"""Turns declarations and a call's arguments into what its scope records."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from agentsan.instrument import digests, idempotency
from agentsan.instrument.log import log, muted, own_work
from agentsan.instrument.scopes import Values
from agentsan.instrument.sites import Site
from agentsan.model import attributes
from agentsan.model.declarations import Claim, Declarations, fill
from agentsan.model.unmocked import sha256
from agentsan.model.unpatched import os


def resolve(
    tool: str, declarations: Declarations, arguments: Mapping[str, object] | None
) -> tuple[list[Claim], Values]:
    declarations = declarations.for_call(arguments)
    with muted():  # A path with `~` reads the environment.
        claims = declarations.claims(arguments, "", follow_links=True)
    if arguments:
        _note_typos(tool, declarations, arguments)
    if declarations.idempotency_key is None or not any(keys := fill(declarations.idempotency_key, arguments)):
        return claims, {}
    return claims, {attributes.IDEMPOTENCY_KEY: sha256(repr(keys).encode()).hexdigest()[:16]}


def _note_typos(tool: str, declarations: Declarations, arguments: Mapping[str, object]) -> None:
    """The settings cannot be checked against a tool's signature, so a misspelt argument would switch its checks off."""
    wanted = declarations.arguments()
    for name in sorted(wanted - arguments.keys()):
        if meant := _close_to(name, tuple(one for one in arguments if type(one) is str and one not in wanted)):
            log.blind_spot(f"what {tool} touches: its declaration names `{name}`, but it is given `{meant}`")


@functools.lru_cache(maxsize=256)
def _close_to(name: str, given: tuple[str, ...]) -> str:
    """Any other argument that is missing is taken to be optional."""
    with own_work():
        import difflib

        return next(iter(difflib.get_close_matches(name, given, n=1, cutoff=0.8)), "")


def arguments_of(arguments: object, declarations: Declarations | None = None) -> Values:
    """What tells one call from another. A call whose arguments are too many to go through is like no other."""
    if arguments is None:
        return {}
    if declarations is not None and declarations.idempotency_key and type(arguments) is dict:
        arguments = idempotency.out_of_call(arguments, declarations.for_call(arguments))
    digest = digests.of_call(arguments) if type(arguments) is dict else digests.of(arguments)
    return {attributes.ARGUMENTS: digest or os.urandom(8).hex()}


def site_of(function: Any) -> Site | None:
    """A call's evidence is the function itself: its caller is often a framework, or a task's first step."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return None if code is None else (code.co_filename, code.co_firstlineno, code.co_qualname, "", "", 0, "")
