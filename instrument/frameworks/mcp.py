"""The `mcp` package's client, through which the frameworks' adapters call too."""

import functools
from collections.abc import Mapping
from typing import Any

from agentsan.instrument import declared, idempotency
from agentsan.instrument.log import log, own_work
from agentsan.instrument.patching import Args, Attached, Kwargs, argument, observe
from agentsan.instrument.recent import Recent
from agentsan.instrument.resources import attempts
from agentsan.instrument.scopes import FRAMEWORK, Scope, Values, current_scope
from agentsan.instrument.sites import NOWHERE, Role, here, role_of
from agentsan.instrument.strands import current
from agentsan.instrument.wrapping import finish
from agentsan.model import attributes, patterns, services
from agentsan.model.events import Mode, ScopeKind, Tag, Trait
from agentsan.model.unmocked import dumps
from agentsan.model.unpatched import os
from agentsan.shell.mcp_tools import Hints, touches

_HINTS = (
    ("read_only_hint", "readOnlyHint"),
    ("destructive_hint", "destructiveHint"),
    ("idempotent_hint", "idempotentHint"),
)

#: For each session, the hints of the tools that it has listed.
_hints: Attached[dict[str, Hints]] = Attached(dict)
#: For each session of mcp 1, which forgets it, its server's name.
_names: Attached[list[str]] = Attached(list)
_sessions = Attached(lambda: os.urandom(6).hex())
#: The tools that a server in this process has run.
_served: set[object] = set()
_servers: set[type] = set()  # The sorts that this process has made.
_handlers: Recent[bool] = Recent(1000)  # By key, the strands that have said what they serve.


class _Call:
    def __init__(self, session: Any, scope: Scope, arguments: Mapping[str, Any], *, declared: bool) -> None:
        self.scope, self._session, self._arguments, self._declared = scope, session, arguments, declared
        self._hints: Hints | None = None
        self._logged: list[tuple[Mode, int]] = []
        self._has_clue = declared

    def announce(self) -> None:
        """Logs the accesses. A session may list its tools only once it has called one, so this can happen twice."""
        hints = _hints.of(self._session).get(self.scope.name, Hints())
        if hints == self._hints or self._declared:
            return
        self._take_back(*Mode)
        self._hints = hints
        with own_work():
            found = touches(_server_name(self._session), self.scope.name, self._arguments, hints)
            resolved = [patterns.normalise(one.pattern, os.getcwd(), follow_links=True) for one in found or ()]
        self._has_clue, strand = found is not None, current()
        step, strand.step = strand.step, 0  # The server's work is no part of a step of this loop.
        try:
            for one, pattern in zip(found or (), resolved, strict=True):
                glob = patterns.is_glob(pattern)
                resource = pattern if glob else patterns.unescape(pattern)
                traits = one.traits | Trait.DECLARED | Trait.GLOB * glob
                self._logged.append((one.mode, attempts.log_in(self.scope, one.mode, resource, traits, one.detail)))
        finally:
            strand.step = step

    def conclude(self, result: object) -> Values:
        self.announce()
        if type(result).__name__ == "InputRequiredResult":  # The call will be made again, with the answers.
            self._take_back(*Mode)
        elif _field(result, "is_error", "isError"):
            self._take_back(Mode.EFFECT)
        if not self._has_clue:
            log.blind_spot(f"what MCP tool {self.scope.name} touches, unless its server is recorded: it gives no hints")
        repeatable = _hints.of(self._session).get(self.scope.name, Hints()).idempotent
        return {
            attributes.IDEMPOTENCY_KEY: services.IDEMPOTENT if repeatable else None,
            services.SERVED_HERE: self.scope.name in _served or None,
            services.HAS_SERVER: bool(_servers) or None,
        }

    def _take_back(self, *modes: Mode) -> None:
        for mode, access in self._logged:
            if mode in modes:
                attempts.take_back(access)
        self._logged = [one for one in self._logged if one[0] not in modes]


def _field(message: object, name: str, old_name: str) -> Any:
    """Where mcp 1's name still works, reading it warns."""
    return getattr(message, name) if hasattr(message, name) else getattr(message, old_name, None)


def _server_name(session: Any) -> str:
    return getattr(getattr(session, "server_info", None), "name", None) or next(iter(_names.of(session)), "server")


def _calling(args: Args, kwargs: Kwargs) -> _Call | None:
    parent, name = current_scope(), argument(args, kwargs, 1, "name")
    if parent is None or not parent.run.probed or not isinstance(name, str):
        return None
    arguments = given if isinstance(given := argument(args, kwargs, 2, "arguments"), dict) else {}
    arguments = {key: one for key, one in arguments.items() if isinstance(key, str)}
    adapted = _is_adapted(parent, name)
    counted = adapted or any(kwargs.get(key) is not None for key in ("input_responses", "request_state"))
    values, tools = _identity(arguments) | ({attributes.SAME_CALL: True} if counted else {}), parent.run.recorder.tools
    values[services.MCP_SESSION] = _sessions.of(args[0])
    if _is_users(argument(args, kwargs, 4, "progress_callback")):
        values[services.CALLED_BACK] = True
    declared_further_out = adapted and parent.name in tools
    claims, more = (
        declared.resolve(name, tools[name], arguments) if name in tools and not declared_further_out else ([], {})
    )
    scope = Scope(ScopeKind.TOOL, name, parent, values | more).open(claims)
    call = _Call(args[0], scope, arguments, declared=name in tools or declared_further_out)
    call.announce()
    scope.resume()
    return call


def _is_users(callback: object) -> bool:
    """An adapter may give every call a callback of its own."""
    return callback is not None and role_of(getattr(callback, "__globals__", {})) is not Role.LIBRARY


def _is_adapted(parent: Scope, name: str) -> bool:
    """Whether this is a framework's tool call, which is counted already. An adapter may prefix the tool's name."""
    if parent.kind is not ScopeKind.TOOL or parent.owner is not FRAMEWORK:
        return False
    return parent.name.endswith(name) or here()[:2] in (parent.site[:2], NOWHERE[:2])


def _identity(arguments: Mapping[str, Any]) -> Values:
    keys: list[str] = []
    try:
        text = dumps(idempotency.out_of_document(arguments, keys))
    except (TypeError, ValueError, RecursionError):
        text = os.urandom(16).hex()  # It cannot be compared, so it is like no other call.
    identity = {attributes.ARGUMENTS: services.digest(text)}
    return identity | ({attributes.IDEMPOTENCY_KEY: services.digest(" ".join(sorted(keys)))} if keys else {})


def _called(failed: bool, args: Args, result: Any, call: _Call | None) -> None:
    if call is not None:
        try:
            finish(call.scope, result if failed else None, call.conclude(result))
        finally:
            call.scope.suspend()


def _listed(args: Args, result: Any, note: object) -> None:
    for tool in result.tools:
        given = (_field(tool.annotations, *names) for names in _HINTS)
        _hints.of(args[0])[tool.name] = Hints(*given)


def observe_sessions(module: Any) -> None:
    session = module.ClientSession
    observe(session, "call_tool", _calling, functools.partial(_called, False), functools.partial(_called, True))
    if not hasattr(session, "server_info"):
        observe(session, "initialize", after=lambda args, result, _: _names.of(args[0]).append(result.serverInfo.name))
    # The second also takes the listings that come from a cache.
    for name in ("list_tools", "_absorb_tool_listing"):
        if hasattr(session, name):
            observe(session, name, after=_listed)


def _serving(args: Args, kwargs: Kwargs) -> None:
    """A server with middleware comes here twice."""
    _served.add(name := argument(args, kwargs, 1, "name"))
    strand, arguments = current(), argument(args, kwargs, 2, "arguments") or {}
    if isinstance(name, str) and isinstance(arguments, dict) and not _handlers.get(strand.key):
        _handlers.add(strand.key, True)
        strand.record(Tag.JOIN, 0, 0)  # The analyser fills it in.
        attempts.note(services.SERVING, 0, {"name": name, "arguments": _identity(arguments)[attributes.ARGUMENTS]})


def observe_any_server(module: Any) -> None:
    observe(module.Server, "__init__", lambda args, kwargs: _servers.add(type(args[0])))


def observe_servers(module: Any) -> None:
    for name in ("MCPServer", "FastMCP"):
        if hasattr(server := getattr(module, name, None), "call_tool"):
            observe(server, "call_tool", _serving, lambda args, result, note: attempts.note(services.SERVED, 0, {}))
