"""`branch`, `tool` and `access`."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, overload

from agentsan.api.block import Block, Decorated, binder, is_bare, limits, name_of, signature_of
from agentsan.instrument import declared
from agentsan.instrument.digests import Contexts
from agentsan.instrument.log import log
from agentsan.instrument.meters import Meter
from agentsan.instrument.patching import Args, Kwargs
from agentsan.instrument.scopes import FRAMEWORK, Scope, Values, current_scope
from agentsan.instrument.sites import NOWHERE, Site, here
from agentsan.instrument.strands import current
from agentsan.instrument.wrapping import Opener, safely
from agentsan.model import attributes, patterns
from agentsan.model.declarations import KEYWORDS, Declarations
from agentsan.model.errors import suggestion
from agentsan.model.events import Mode, ScopeKind
from agentsan.runner import labels

Resource = str | os.PathLike[str]
Resources = Resource | Iterable[Resource] | None


class _Scoped(Block[None]):
    def __init__(
        self,
        kind: ScopeKind,
        name: str | None,
        declarations: Declarations,
        values: Values,
        enforced: Mapping[str, float],
    ) -> None:
        super().__init__()
        self._kind, self._name, self._declarations, self._values, self._enforced = (
            kind, name, declarations, values, enforced,
        )  # fmt: skip

    def _entered(self, scope: Scope | None) -> None:
        return None

    def _open_block(self) -> Scope | None:
        if (parent := current_scope()) is None:
            return None
        site = here()
        name = self._name or site[2].rpartition(".")[2] or self._kind.value
        scope: Scope | None = safely(self._open, parent, name, self._declarations, None, site)
        return scope

    def _opener(self, function: Any) -> Opener:
        name, site = self._name or name_of(function), declared.site_of(function)
        _check_arguments(self._declarations, function)
        bind = binder(function) if self._kind is ScopeKind.TOOL or self._declarations.arguments() else None

        def open_call(parent: Scope, args: Args, kwargs: Kwargs) -> Scope | None:
            declarations = self._declarations
            if not declarations.templates and self._kind is ScopeKind.TOOL:
                declarations = parent.run.recorder.tools.get(name, declarations)
            arguments = bind(args, kwargs) if bind else {}
            return None if arguments is None else self._open(parent, name, declarations, arguments, site)

        def opener(args: Args, kwargs: Kwargs) -> Scope | None:
            parent = current_scope() if log.runs else None
            return None if parent is None else safely(open_call, parent, args, kwargs)

        return opener

    def _open(
        self,
        parent: Scope,
        name: str,
        declarations: Declarations,
        arguments: Mapping[str, object] | None,
        site: Site | None,
    ) -> Scope:
        claims, values = declared.resolve(name, declarations, arguments) if declarations.templates else ([], {})
        contexts = None
        if self._kind is ScopeKind.TOOL:
            if arguments and any(mode is Mode.EFFECT for mode, _ in claims):
                contexts = Contexts(name, arguments)
                arguments = {**arguments, **contexts.digests}
            values |= declared.arguments_of(arguments, declarations)
            if _is_same_call(parent, name):
                values[attributes.SAME_CALL] = True
        scope = Scope(self._kind, name, parent, self._values | values)
        scope.on_failure = contexts.call_failed if contexts and contexts.digests else None
        return scope.open(claims, site=site, nest=True, meter=Meter(name, self._enforced) if self._enforced else None)


class _Access(_Scoped):
    """A call with no `with` records nothing, and the run would seem clean."""

    _used = False

    def _open_block(self) -> Scope | None:
        self._used = True
        return super()._open_block()

    def _opener(self, function: Any) -> Opener:
        self._used = True
        return super()._opener(function)

    def __del__(self) -> None:
        if not self._used and log.runs:
            log.blind_spot(f"`{self._name}`: agentsan.access was called without `with`, and so recorded nothing")


def _is_same_call(parent: Scope, name: str) -> bool:
    """Whether a framework's tool call, which is counted already, has come straight to this function."""
    if parent.kind is not ScopeKind.TOOL or parent.owner is not FRAMEWORK:
        return False
    strand = current()
    started_inside = strand.site[:2] if strand.scope is parent else None
    # Any line of the user's between the two shows that the tool's own code is making a further call.
    direct = {here()[:2], started_inside} <= {parent.site[:2], NOWHERE[:2], None}
    if direct or parent.name == name:
        parent.owner = None  # It has one body only.
    return parent.owner is None


def _check_arguments(declarations: Declarations, function: Any) -> None:
    if wanted := declarations.arguments():
        parameters = signature_of(function).parameters
        if not any(one.kind is one.VAR_KEYWORD for one in parameters.values()):
            for name in sorted(wanted - parameters.keys()):
                hint = suggestion(name, parameters) if parameters else "it takes none"
                raise ValueError(f"{name_of(function)} has no argument `{name}` for its declarations; {hint}")


def _declarations(key: str | None = None, **given: Resources) -> Declarations:
    return Declarations(
        tuple((KEYWORDS[word], one) for word, resources in given.items() for one in _texts(resources, word)), key
    )


def _texts(resources: Resources, word: str) -> list[str]:
    items = [] if resources is None else [resources] if isinstance(resources, str | os.PathLike) else resources
    if not isinstance(items, Iterable) or isinstance(items, bytes):
        raise TypeError(f"{word}: expected a resource or a list of them, got {resources!r}")
    texts = []
    for item in items:
        if not isinstance(item, str | os.PathLike) or item == "":
            raise TypeError(f"{word}: expected a resource such as 'data/**' or 'crm:42', got {item!r}")
        texts.append(item if isinstance(item, str) else "file:" + os.fspath(item))
    return texts


@overload
def branch(name: Decorated, /) -> Decorated: ...
@overload
def branch(
    name: str | None = None,
    *,
    reads: Resources = None,
    writes: Resources = None,
    appends: Resources = None,
    deletes: Resources = None,
    purpose: str | None = None,
    budget: Mapping[str, float] | None = None,
    predicted_seconds: float | None = None,
    enforce: bool = False,
) -> Block[None]: ...
def branch(
    name: Any = None,
    *,
    reads: Resources = None,
    writes: Resources = None,
    appends: Resources = None,
    deletes: Resources = None,
    purpose: str | None = None,
    budget: Mapping[str, float] | None = None,
    predicted_seconds: float | None = None,
    enforce: bool = False,
) -> Any:
    """Name a unit of parallel work, and say what it may touch, spend and take."""
    declarations = _declarations(reads=reads, writes=writes, appends=appends, deletes=deletes)
    values = limits(budget, predicted_seconds) | ({attributes.PURPOSE: str(purpose)} if purpose else {})
    if any(given is not None for given in (reads, writes, appends, deletes)):
        values[attributes.DECLARES] = True  # Even if the lists are empty.
    bare = is_bare(name)
    block = _Scoped(
        ScopeKind.BRANCH, None if bare else name, declarations, values, labels.budget_in(values) if enforce else {}
    )
    return block(name) if bare else block


@overload
def tool(name: Decorated, /) -> Decorated: ...
@overload
def tool(
    name: str | None = None,
    *,
    reads: Resources = None,
    writes: Resources = None,
    appends: Resources = None,
    deletes: Resources = None,
    effect: Resources = None,
    idempotency_key: str | None = None,
) -> Block[None]: ...
def tool(
    name: Any = None,
    *,
    reads: Resources = None,
    writes: Resources = None,
    appends: Resources = None,
    deletes: Resources = None,
    effect: Resources = None,
    idempotency_key: str | None = None,
) -> Any:
    """Mark a tool, and say what each call does. `{name}` in a resource stands for that argument."""
    declarations = _declarations(
        idempotency_key, reads=reads, writes=writes, appends=appends, deletes=deletes, effect=effect
    )
    bare = is_bare(name)
    block = _Scoped(ScopeKind.TOOL, None if bare else name, declarations, {}, {})
    return block(name) if bare else block


def access(resource: Resource, mode: str = "read") -> Block[None]:
    """Say that the block reads, writes, appends to, deletes or has an effect on something that we cannot see."""
    if mode not in tuple(Mode):
        raise ValueError(f"there is no mode `{mode}`; {suggestion(str(mode), Mode)}")
    (text,) = _texts([resource], "resource")
    name = f"{mode} {patterns.normalise(text)}"
    return _Access(ScopeKind.ACCESS, name, Declarations(((Mode(mode), text),)), {}, {})
