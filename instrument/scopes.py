"""Scopes: runs, branches, tool calls, model calls and declared accesses. Each is a span, and two events."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agentsan.instrument import meters, moments, nesting
from agentsan.instrument.log import log, running
from agentsan.instrument.sites import Site, called_from_here, here
from agentsan.instrument.strands import Held, Hold, active, current, scope_here
from agentsan.model import attributes, patterns, spending, urls
from agentsan.model.declarations import Claim
from agentsan.model.events import Mode, ScopeKind, Tag, Trait

Values = dict[str, Any]

_LEAVES = (ScopeKind.MODEL, ScopeKind.ACCESS, ScopeKind.REQUEST)
_EFFECTS = attributes.CLAIMS[Mode.EFFECT]


class Run:
    """What all the scopes of one run share."""

    def __init__(self, run_id: str, recorder: Any, *, probed: bool, around: "Run | None" = None) -> None:
        self.id, self.recorder, self.probed, self.around = run_id, recorder, probed, around
        self.open = True
        self.workflow: str | None = None  # The id that it was given, or that the run around it has.
        self.has_threads = False  # Whether a framework's thread id has been seen in it.
        self.ledger: Any = None
        self.handle: Any = None
        self.on_end: Callable[[Scope], None] | None = None


FRAMEWORK = object()  # The owner of the scopes that are opened on a framework's behalf.

#: Under `agentsan run`, the scope of the whole program.
outermost: list["Scope"] = []


def current_scope() -> "Scope | None":
    scope: Scope | None = scope_here()
    while scope is not None and not (scope.run.open and scope.run.recorder.alive):
        scope = scope.parent
    return scope or (outermost[0] if outermost else None)


class Scope:
    __slots__ = (
        *("_around", "_before", "_call", "_claims", "_grips", "_importing", "_metered", "_own_span", "_spent", "_step"),
        *("branch_id", "declaring", "end", "id", "kind", "meters", "name", "owner", "parent", "parent_span_id", "run"),
        *("_called", "on_failure", "site", "span_id", "start", "trace_id", "values"),
    )

    def __init__(
        self, kind: ScopeKind, name: str, parent: "Scope | None", values: Values, run: Run | None = None
    ) -> None:
        self.kind, self.name, self.parent, self.values = kind, name, parent, values
        self.run: Run = run or parent.run  # type: ignore[union-attr]
        self.id = self.end = 0
        self.owner: object = None
        self.meters: tuple[meters.Meter, ...] = parent.meters if parent else ()
        #: The innermost tool call whose declared accesses are yet to be logged.
        self.declaring: Scope | None = parent.declaring if parent else None
        self.on_failure: Callable[[], None] | None = None
        self._claims: Sequence[Claim] = ()
        self._grips: dict[str, Held] = {}
        self._spent: dict[str, float] = {}
        self._own_span: Any = None
        self._metered: Sequence[meters.Meter] = ()
        self._call: Scope | None = parent._call if parent else None

    def open(
        self,
        claims: Sequence[Claim] = (),
        *,
        site: Site | None = None,
        nest: bool = False,
        logged: bool = True,
        meter: meters.Meter | None = None,
    ) -> "Scope":
        """With `nest`, the program's own spans become children of this one. May raise `BudgetExceeded`."""
        if self.meters:
            self._admit()
        if meter is not None:
            self.meters += (meter,)
        self._importing = running.importing
        for mode, pattern in claims:
            self.values.setdefault(attributes.CLAIMS[mode], []).append(pattern)
        self.site, self.start = site or here(ours=2), log.wall()
        self._place(nest)
        if self.run.probed and logged:
            strand, parent = current(), self.parent.id if self.parent else 0
            self._note_caller()
            self._record(Tag.ENTER, self.site, self.kind, self.name, parent, dict(self.values))
            self.id, self._step = strand.last, strand.step
            if claims and self.kind in (ScopeKind.TOOL, ScopeKind.ACCESS):
                self._claims, self.declaring = claims, self
                self._called = called_from_here(self.site)
        return self

    def _note_caller(self) -> None:
        if _EFFECTS in self.values or self.values.get(attributes.HTTP_METHOD, "GET") != "GET":
            is_tool = self.kind is ScopeKind.TOOL  # Its site is where it is defined.
            if (caller := moments.caller_of(self.site, same_file=is_tool)) is not None:
                self.values[attributes.CALLER] = caller

    def _record(self, tag: str, *fields: object) -> None:
        """The event goes in this run's ledger, whichever scope is current."""
        strand = current()
        if log.copy is None and strand.watcher is None:  # Nothing will ask for the scope.
            return strand.record(tag, *fields)
        token = active.set(self)
        try:
            return strand.record(tag, *fields)
        finally:
            active.reset(token)

    def _place(self, nest: bool) -> None:
        parent, self._around = self.parent, (around := nesting.current_span())
        theirs, self.span_id = around.get_span_context(), nesting.span_id()
        if theirs.is_valid and (parent is None or around is not parent._around):
            self.trace_id, self.parent_span_id = theirs.trace_id, theirs.span_id
        elif parent is not None:
            self.trace_id, self.parent_span_id = parent.trace_id, parent.span_id
        else:
            self.trace_id, self.parent_span_id = nesting.trace_id(), 0
        self.branch_id: int = parent.branch_id if parent is not None and self.kind in _LEAVES else self.span_id
        if nest:
            self._own_span = nesting.as_current(self.name, self.trace_id, self.span_id, around)

    def resume(self, inner: tuple[Any, Any] | None = None) -> None:
        """Make this the current scope; for a generator, whatever was current when it last yielded."""
        self._before = active.get(), self._own_span and nesting.current_span()
        scope, span = inner or (self, self._own_span)
        active.set(scope)
        if span is not None:
            nesting.make_current(span)

    def suspend(self) -> tuple[Any, Any]:
        inner = active.get(), self._own_span and nesting.current_span()
        scope, span = self._before
        active.set(scope)
        if span is not None:
            nesting.make_current(span)
        return inner

    def close(self, error: BaseException | None = None, values: Mapping[str, Any] | None = None) -> None:
        if self.end or not self.run.recorder.alive:
            return
        ending = {key: value for key, value in values.items() if value is not None} if values else {}
        if error is not None and not isinstance(error, GeneratorExit):
            ending[attributes.ERROR_TYPE] = kind = type(error).__name__
            if kind == "ModelRetry" and error.__cause__ is None and error.__context__ is None:
                ending[attributes.REFUSED] = True
        if running.importing > self._importing:
            ending[attributes.IMPORT_SECONDS] = (running.importing - self._importing) / 1e6
        self.values.update(ending)
        self.end = log.wall()
        if (on_failure := self.on_failure) is not None:
            self.on_failure = None
            if error is not None:
                on_failure()
        if self.meters:
            self._settle()
        if self.id:
            if self._claims:
                self.do_declared()
            self._record(Tag.EXIT, self.id, ending)
        self.run.recorder.finished(self)
        if self.kind is ScopeKind.RUN and (on_end := self.run.on_end) is not None:
            self.run.on_end = None
            on_end(self)

    def spend(self, amounts: Mapping[str, float], site: Site | None = None) -> None:
        for dimension, amount in amounts.items():
            key = attributes.SPEND_PREFIX + dimension
            self.values[key] = self.values.get(key, 0) + amount
        if self.run.probed:
            current().record(Tag.SPEND, site or here(), self.id, amounts)
        if self.meters:
            self._charge(amounts)

    # A tool's declarations count as what the call did, unless the recorder saw for itself.

    def note_access(self, resource: str, *, unseen: str = "") -> None:
        """A declaration that also covers `unseen` stands."""
        call, covers = self.declaring, patterns.covers
        while call is not None:
            call._claims = [
                claim
                for claim in call._claims
                if not covers(urls.without_query_part(claim[1]), resource) or (unseen and covers(claim[1], unseen))
            ]
            call = call.parent and call.parent.declaring

    def note_lock(self, hold: Hold) -> None:
        call = self.declaring
        while call is not None:
            call._grips.setdefault(hold.lock, (hold.lock, hold.id, 0))
            call = call.parent and call.parent.declaring

    def do_declared(self) -> None:
        """Logged as late as possible, so that it comes after whatever the call waited for."""
        claims, self._claims = self._claims, ()
        if not claims:
            return
        strand, log.reached_out = current(), True
        grips = [*({held[0]: held for held in strand.grips()} | self._grips).values()]
        for mode, pattern in claims:
            glob = patterns.is_glob(pattern)
            resource = pattern if glob else patterns.unescape(pattern)
            if self.parent is not None and self.parent.declaring:
                self.parent.note_access(resource)
            traits = Trait.DECLARED | Trait.WIDE | glob * Trait.GLOB
            step = self._step if mode is Mode.READ else strand.step
            strand.record(Tag.ACCESS, self._called, mode, resource, traits, strand.loop, step, grips, "", self.id)

    # Enforced budgets.

    def _sort(self) -> meters.Sort:
        return meters.MODEL if self.kind is ScopeKind.MODEL else self.name

    def _counted_already(self) -> bool:
        inside_model_call = self.parent is not None and self.parent.kind is self.kind is ScopeKind.MODEL
        return inside_model_call or attributes.SAME_CALL in self.values

    def _admit(self) -> None:
        counts_as = spending.COUNTS_AS.get(self.kind)
        if counts_as and not self._counted_already():
            meters.admit(self.meters, self._sort(), counts_as)
            self._metered, self._call = self.meters, self

    def _charge(self, amounts: Mapping[str, float]) -> None:
        meters.charge(self.meters, (self._call or self)._sort(), amounts)
        if (call := self._call) is not None:
            for dimension, amount in amounts.items():
                call._spent[dimension] = call._spent.get(dimension, 0) + amount

    def _settle(self) -> None:
        is_model = self.kind is ScopeKind.MODEL
        if is_model and not (self._call is self and self._spent):  # Else a layer further in has charged already.
            priced = any(spending.COST in meter.limits for meter in self.meters)
            if self._call is self or (self._call is not None and self.parent is self._call):
                self._charge(spending.of_model_call(self.values, priced=priced))
        if self._metered:
            refund = spending.MODEL_CALLS if is_model and spending.is_void(self.values) else ""
            meters.land(self._metered, self._sort(), self._spent, refund)
