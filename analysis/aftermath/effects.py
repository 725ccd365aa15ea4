"""The effects in a record: what each was, in which call, and whether it can have happened."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from agentsan.analysis.aftermath import states
from agentsan.analysis.aftermath.record import Record
from agentsan.analysis.events import Access, Enter
from agentsan.analysis.scopes import Scope
from agentsan.model import attributes
from agentsan.model.events import Mode, ScopeKind
from agentsan.model.moments import Moment
from agentsan.model.registry import Registry

#: A call that ends with one of these has not done its work: it found no server, was refused, or is to be approved.
_REFUSALS = frozenset(
    {
        *("ConnectionRefusedError", "ConnectError", "ConnectTimeout", "ClientConnectorError", "gaierror"),
        *("ValueError", "TypeError", "ValidationError", "PermissionError", "RateLimitError", "BudgetExceeded"),
        *("GraphInterrupt", "ApprovalRequired", "CallDeferred"),
    }
)
_REQUEST_TIMEOUT, _UNAVAILABLE = 408, 503


@dataclass(eq=False)
class Effect:
    event: Access | Enter  # A call that never ended has logged no access.
    resource: str
    call: Scope
    outer: "Effect | None" = None  # The declared effect of the tool call that this one is a part of.
    parts: list["Effect"] = field(default_factory=list)

    @property
    def is_request(self) -> bool:
        return attributes.HTTP_METHOD in self.call.values

    @property
    def occasion(self) -> Scope:
        """The call whose arguments say what the effect is. A block inside a tool has none of its own."""
        if self.call.kind is not ScopeKind.ACCESS:
            return self.call
        return next((scope for scope in self.call.upwards() if scope.kind is ScopeKind.TOOL), self.call)

    @property
    def arguments(self) -> str | None:
        digest = self.occasion.values.get(attributes.ARGUMENTS)
        return str(digest) if digest else None

    @property
    def tool(self) -> str:
        """The tool that declares it, or the function that holds its block."""
        if self.call.kind is ScopeKind.ACCESS and self.occasion is not self.call:
            return str(self.call.enter.site.symbol).rpartition(".")[2]
        return self.call.name if self.call.kind is ScopeKind.TOOL else ""

    @property
    def tenant(self) -> str:
        return str(self.call.values.get(attributes.TENANT) or "")

    @property
    def key(self) -> str | None:
        """A tool has the key that its requests carry, and they have the key that it declares."""
        own = next(filter(None, (scope.values.get(attributes.IDEMPOTENCY_KEY) for scope in self.call.upwards())), None)
        if own or not self.parts:
            return str(own) if own else None
        keys = {part.key for part in self.parts}
        return None if None in keys else " ".join(sorted(map(str, keys)))

    @property
    def sets_state(self) -> bool:
        return states.is_set_by(self.resource, "" if self.is_request else self.occasion.name)

    @property
    def failed(self) -> bool:
        status = self.call.number(attributes.HTTP_STATUS) or 0
        return attributes.ERROR_TYPE in self.call.values or status >= 400 or self.call.exit is None

    @property
    def was_refused(self) -> bool:
        status = self.call.number(attributes.HTTP_STATUS) or 0
        if (400 <= status < 500 and status != _REQUEST_TIMEOUT) or status == _UNAVAILABLE:
            return True
        if self.parts:
            return all(part.was_refused for part in self.parts)
        return self.call.values.get(attributes.ERROR_TYPE) in _REFUSALS or attributes.REFUSED in self.call.values

    @property
    def was_interrupted(self) -> bool:
        """A declaration says what the whole call does, so one that is cancelled may never have got that far."""
        cancelled = self.call.values.get(attributes.ERROR_TYPE) == "CancelledError"
        return cancelled and not self.is_request and not self.parts


class Effects:
    def __init__(self, record: Record, registry: Registry) -> None:
        self._record, self._registry = record, registry
        found = [effect for effect in self._logged() if not self._is_registered(effect, "read_only")]
        by_call = {effect.call: effect for effect in found if effect.call.id and not effect.is_request}
        for effect in found:
            above = effect.call.parent.upwards() if effect.call.parent else ()
            effect.outer = next((by_call[scope] for scope in above if scope in by_call), None)
            if effect.outer is not None:
                effect.outer.parts.append(effect)
        self.all = sorted((effect for effect in found if not effect.was_refused), key=lambda one: one.call.start)
        self.sent_back = [one for one in found if attributes.REFUSED in one.call.values and not one.parts]
        self.by_event = {effect.event.id: effect for effect in self.all}

    def _logged(self) -> Iterator[Effect]:
        record, calls = self._record, set()
        for access in record.effects:
            calls.add(call := record.scopes[access.scope])
            yield Effect(access, access.resource, call)
        first, last = (record.events[0].id, record.events[-1].id) if record.events else (0, 0)
        for scope in record.scopes:
            if scope.exit is None and scope.kind in (ScopeKind.TOOL, ScopeKind.ACCESS) and scope not in calls:
                claimed = scope.claims if first <= scope.id <= last else ()
                yield from (Effect(scope.enter, name, scope) for mode, name in claimed if mode is Mode.EFFECT)

    def _is_registered(self, effect: Effect, quality: str) -> bool:
        entries = self._registry.covering(effect.resource) if self._registry else ()
        return any(getattr(entry, quality) for entry in entries[:1])

    def is_idempotent(self, effect: Effect) -> bool:
        return self._is_registered(effect, "idempotent")

    def can_be_duplicate(self, effect: Effect) -> bool:
        comparable = effect.arguments is not None or not (effect.is_request or self._record.lineage.inferred)
        return comparable and not self.is_idempotent(effect)

    def is_repeatable(self, effect: Effect) -> bool:
        """Whether it is one of several attempts under one key, of which the service keeps one."""
        return effect.key is not None and self._attempts[effect.resource, effect.key] > 1

    @cached_property
    def _attempts(self) -> Counter[tuple[str, str | None]]:
        return Counter((effect.resource, effect.key) for effect in self.all)

    @cached_property
    def states(self) -> dict[str, list[Effect]]:
        """By resource, the effects that set a state, in the order of their starts."""
        found = defaultdict(list)
        for effect in self.all:
            if effect.sets_state:
                found[effect.resource].append(effect)
        return dict(found)

    @cached_property
    def toggles(self) -> set[Effect]:
        """Those of a run that gives one state several values. The next run may well go through them again."""
        setting = [effect for effects in self.states.values() for effect in effects]
        values = Counter(key[:2] for key in {(one.call.run, one.resource, one.arguments) for one in setting})
        return {one for one in setting if values[one.call.run, one.resource] > 1}

    @cached_property
    def consumers(self) -> set[int]:
        return {note.strand for note in self._record.notes[Moment.CONSUMER]}
