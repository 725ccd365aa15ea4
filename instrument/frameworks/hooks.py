"""What the probes for all frameworks have in common."""

import functools
import inspect
import marshal
from collections.abc import Callable, Mapping
from typing import Any

from agentsan.instrument import declared
from agentsan.instrument.log import log, running
from agentsan.instrument.patching import Args, Attached, Function, Kwargs
from agentsan.instrument.scopes import FRAMEWORK, Scope, Values, current_scope
from agentsan.instrument.wrapping import Opener, Reader, safely, scoped
from agentsan.model import attributes
from agentsan.model.events import ScopeKind
from agentsan.model.unmocked import loads, sha256
from agentsan.model.unpatched import os

#: Given the enclosing scope and a call's arguments, opens the call's scope.
Describe = Callable[[Scope, Args, Kwargs], Scope | None]

_WRAPPED = "_agentsan_wrapped"
_memories = Attached(lambda: os.urandom(8).hex())


def opener(describe: Describe) -> Opener:
    def open_scope(args: Args, kwargs: Kwargs) -> Scope | None:
        parent = current_scope()
        if parent is None or not parent.run.probed or running.muted:
            return None
        scope: Scope | None = safely(describe, parent, args, kwargs)
        if scope is not None:
            scope.owner = FRAMEWORK
        return scope

    return open_scope


def wrap(owner: Any, name: str, describe: Describe, reader: Reader | None = None) -> None:
    """A version of the framework that lacks the function still gets its races found, so this is no fault."""
    function = getattr(owner, name, None)
    if function is None:
        log.blind_spot(f"calls through {getattr(owner, '__name__', 'a framework')}.{name}, which this version lacks")
    elif hasattr(function, "__self__") and isinstance(owner, type):
        setattr(owner, name, classmethod(scoped(function.__func__, opener(describe), reader)))
    else:
        setattr(owner, name, scoped(function, opener(describe), reader))


def wrap_overrides(base: Any, wrappers: Mapping[str, Callable[[Function], Function]]) -> None:
    """Wrap these methods wherever a subclass, present or future, has its own."""

    def visit(subclass: Any) -> None:
        for name, wrapper in wrappers.items():
            method = next((vars(one)[name] for one in subclass.__mro__ if name in vars(one)), None)
            if inspect.isfunction(method) and method is not vars(base).get(name) and not _is_ours(method):
                wrapped = wrapper(method)
                setattr(wrapped, _WRAPPED, wrapped)
                setattr(subclass, name, wrapped)

    own = vars(base).get("__init_subclass__")

    def init_subclass(subclass: Any, /, **options: Any) -> None:
        (own.__get__(None, subclass) if own else super(base, subclass).__init_subclass__)(**options)
        safely(visit, subclass)

    base.__init_subclass__ = classmethod(init_subclass)
    waiting = base.__subclasses__()
    while waiting:
        visit(subclass := waiting.pop())
        waiting += subclass.__subclasses__()


def _is_ours(method: Function) -> bool:
    return getattr(method, _WRAPPED, None) is method


def model_wrapper(describe: Describe, reader: Reader) -> Callable[[Function], Function]:
    return functools.partial(scoped, opener=opener(describe), reader=reader)


def agent(parent: Scope, name: object, version: object = None, thread: Values | None = None) -> Scope:
    values = {attributes.PROMPT_VERSION: str(version)} if version else {}
    parent.run.has_threads |= bool(thread)
    return Scope(ScopeKind.AGENT, str(name or "agent"), parent, values | (thread or {})).open()


def thread(name: object, memory: object = None) -> Values:
    """A framework's thread as a workflow. One that lives only in `memory` is not resumed by another process."""
    if name is None or name == "":
        return {}
    lives_in = {} if memory is None else {attributes.WORKFLOW_MEMORY: _memories.of(memory)}
    return {attributes.WORKFLOW_ID: str(name), **lives_in}


def tool(parent: Scope, name: str, arguments: object) -> Scope:
    declarations = parent.run.recorder.tools.get(name)
    if isinstance(arguments, str):
        arguments = _parsed(arguments) or dict.fromkeys((declarations and declarations.arguments()) or [""], arguments)
    values = declared.arguments_of(arguments, declarations)
    if declarations is None:
        return Scope(ScopeKind.TOOL, name, parent, values).open()
    claims, keys = declared.resolve(name, declarations, arguments if isinstance(arguments, Mapping) else {})
    return Scope(ScopeKind.TOOL, name, parent, values | keys).open(claims)


def _parsed(text: str) -> object:
    try:
        return loads(text)
    except ValueError:
        return None


def model(parent: Scope, name: object, version: object, instructions: object, request: object) -> Scope:
    """With no version given, a digest of the instructions stands for one."""
    if not version and instructions:
        version = "sha-" + sha256(str(instructions).encode(errors="replace")).hexdigest()[:8]
    values = {attributes.REQUEST_MODEL: name if isinstance(name, str) else None}
    values[attributes.PROMPT_VERSION] = str(version) if version else None
    known = {key: value for key, value in values.items() if value} | declared.arguments_of(_packed(request))
    return Scope(ScopeKind.MODEL, known.get(attributes.REQUEST_MODEL, ""), parent, known).open()


def _packed(request: Any) -> object:
    """A conversation is sent again with each call, so plain data takes the quick way to a digest."""
    try:
        return request and marshal.dumps(request, 2)  # Later versions depend on which objects are shared.
    except ValueError:
        return request


def version_in(metadata: object) -> object:
    return metadata.get("prompt_version") if isinstance(metadata, Mapping) else None


def add_tokens(values: Values, sent: object, received: object, cache_read: object = 0, cache_write: object = 0) -> None:
    counts = {
        attributes.INPUT_TOKENS: sent,
        attributes.OUTPUT_TOKENS: received,
        attributes.CACHE_READ_TOKENS: cache_read,
        attributes.CACHE_WRITE_TOKENS: cache_write,
    }
    for key, count in counts.items():
        if isinstance(count, int) and count:
            values[key] = values.get(key, 0) + count
