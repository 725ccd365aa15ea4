"""`speculation`: try several candidates, keep one, and commit only what is still valid."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

from agentsan.api.block import Block, limits
from agentsan.instrument import moments
from agentsan.instrument.log import log
from agentsan.instrument.meters import Meter
from agentsan.instrument.scopes import Scope, Values, current_scope
from agentsan.instrument.sites import Site, here
from agentsan.instrument.strands import Mark, active, current
from agentsan.instrument.wrapping import Opener, safely
from agentsan.model import attributes
from agentsan.model.errors import Stale, suggestion
from agentsan.model.events import ScopeKind
from agentsan.model.moments import Moment
from agentsan.runner import labels

Check = bool | Callable[[], object]

_CHECKS = ("intent", "state", "authority", "ownership", "preconditions")
_LONGEST_EVIDENCE = 200

#: Each speculation that the current code is in, outermost first, with the candidate; None is the coordinator.
_places: ContextVar[tuple[tuple["Speculation", str | None], ...]] = ContextVar("agentsan.speculations", default=())


def _enter(speculation: "Speculation", candidate: str | None) -> None:
    _places.set((*_places.get(), (speculation, candidate)))


def _leave(speculation: "Speculation") -> None:
    if (places := _places.get()) and places[-1][0] is speculation:  # Not so for a generator closed from elsewhere.
        _places.set(places[:-1])


class Speculation:
    """What `with agentsan.speculation() as spec` gives. It works outside a run too, and then records nothing."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.results: list[Any] = []  # What the deferred calls returned, once the block has ended.
        self._names: dict[str, None] = {}
        self._deferred: list[tuple[str | None, Callable[[], Any]]] = []
        self._winner: str | None = None
        self._selected: Mark | None = None
        self._id = 0
        self._entered = self._over = self._stale = self._is_async = False

    def __enter__(self) -> Self:
        if self._entered:
            raise RuntimeError(f"speculation `{self.name}` has been entered already; make a new one")
        self._entered = True
        _enter(self, None)
        self._id = self._note(Moment.SPECULATION, name=self.name)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._ending(error) as calls:
            for call in calls:
                self.results.append(_finished(call(), "a deferred call", "enter the speculation with `async with`"))

    async def __aenter__(self) -> Self:
        self._is_async = True
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        with self._ending(error) as calls:
            for call in calls:
                result = call()
                self.results.append(await result if inspect.isawaitable(result) else result)

    @contextmanager
    def _ending(self, error: BaseException | None) -> Iterator[list[Callable[[], Any]]]:
        self._over, deferred, self._deferred = True, self._deferred, []
        commits = error is None and self.winner is not None and not self._stale
        try:
            yield [call for owner, call in deferred if commits and owner in (self._winner, None)]
        finally:
            self._note(Moment.SPECULATION_OVER)
            _leave(self)

    def candidate(
        self,
        name: object,
        *,
        purpose: str | None = None,
        budget: Mapping[str, float] | None = None,
        predicted_seconds: float | None = None,
        enforce: bool = False,
    ) -> "_Candidate":
        """A branch that is one of the attempts. Entering a name again continues that candidate."""
        self._require_entered("candidate")
        values = limits(budget, predicted_seconds) | {attributes.SPECULATION: self.name}
        values |= {attributes.PURPOSE: str(purpose)} if purpose else {}
        return _Candidate(self, str(name), values, labels.budget_in(values) if enforce else {})

    @property
    def winner(self) -> str | None:
        """The candidate that is selected, if any. Whoever sees it comes after the selection."""
        winner = self._winner
        if winner is not None and log.on:
            safely(lambda: current().join(self._selected))
        return winner

    def select(self, name: object, evidence: object = None) -> None:
        """Choose the winner. Choosing again, as after `Stale`, calls for a new revalidation."""
        self._require_entered("select")
        if (name := str(name)) not in self._names:
            hint = suggestion(name, list(self._names)) if self._names else "none has been entered yet"
            raise ValueError(f"speculation `{self.name}` has no candidate `{name}`; {hint}")
        if self._note(Moment.SELECT, name=name, evidence="" if evidence is None else str(evidence)[:_LONGEST_EVIDENCE]):
            self._selected = safely(lambda: current().mark())
        self._stale &= name == self._winner
        self._winner = name

    def revalidate(self, **checks: Check) -> None:
        """Check `intent`, `state`, `authority`, `ownership` and `preconditions`. Raises `Stale` if any is false."""
        self._require_entered("revalidate")
        for name in sorted(checks.keys() - set(_CHECKS)):
            raise TypeError(f"revalidate has no check `{name}`; {suggestion(name, _CHECKS)}")
        self._stale = True  # A check that raises has not passed.
        self._note(Moment.REVALIDATING)
        try:
            failed = tuple(name for name, check in checks.items() if not _passes(name, check))
            self._stale = bool(failed)
        finally:
            self._note(Moment.REVALIDATED, checks=list(checks), passed=not self._stale)
        if failed:
            raise Stale(self.name, failed)

    def defer(self, function: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
        """Hold a call until the block ends. It is made only if this candidate has won and is not stale."""
        if not callable(function):
            raise TypeError(f"defer takes a function and its arguments, as in defer(send, to), not {function!r}")
        if inspect.iscoroutinefunction(function) and not self._is_async:
            raise TypeError(f"to defer an async function, enter speculation `{self.name}` with `async with`")
        places = dict(_places.get())
        if self not in places or (places[self] is None and self._winner is None):
            raise RuntimeError(
                f"speculation `{self.name}` cannot tell whose call this is: "
                "defer inside `with spec.candidate(...)`, in the same thread, or after `select`"
            )
        if self._over and places[self] in (self._winner, None):
            raise RuntimeError(f"speculation `{self.name}` has ended, so this call would never be made")
        if not self._over:
            self._deferred.append((places[self], partial(function, *args, **kwargs)))

    def _require_entered(self, method: str) -> None:
        if not self._entered:
            raise RuntimeError(f"use `with agentsan.speculation(...) as spec` before spec.{method}")

    def _note(self, what: str, site: Site | None = None, **values: object) -> int:
        scope = current_scope() if log.on else None
        if scope is None or not scope.run.probed or not (self._id or what == Moment.SPECULATION):
            return 0
        return int(safely(lambda: moments.note(what, self._id, site or here(), None, **values)) or 0)


def _passes(name: str, check: Check) -> bool:
    return bool(
        _finished(check() if callable(check) else check, f"the check `{name}`", "await it, and pass the result")
    )


def _finished(result: object, what: str, advice: str) -> object:
    if not inspect.isawaitable(result):
        return result
    if inspect.iscoroutine(result):
        result.close()
    raise TypeError(f"{what} gave something to await; {advice}")


class _Candidate(Block[None]):
    def __init__(self, speculation: Speculation, name: str, values: Values, enforced: Mapping[str, float]) -> None:
        super().__init__()
        self._speculation, self._name, self._values, self._enforced = speculation, name, values, enforced

    def __enter__(self) -> None:
        super().__enter__()
        self._speculation._names[self._name] = None
        _enter(self._speculation, self._name)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        _leave(self._speculation)
        super().__exit__(kind, error, trace)

    def _entered(self, scope: Scope | None) -> None:
        return None

    def _opener(self, function: Any) -> Opener:
        raise TypeError("a candidate is a block, not a decorator: use `with spec.candidate(...)` inside the function")

    def _open_block(self) -> Scope | None:
        parent = current_scope()
        return None if parent is None else safely(self._open, parent)

    def _open(self, parent: Scope) -> Scope:
        meter = Meter(self._name, self._enforced) if self._enforced else None
        scope = Scope(ScopeKind.BRANCH, self._name, parent, dict(self._values)).open(nest=True, meter=meter)
        token = active.set(scope)
        try:
            self._speculation._note(Moment.CANDIDATE, scope.site)
        finally:
            active.reset(token)
        return scope


def speculation(name: str = "speculation") -> Speculation:
    """Try several candidates and keep one. What is written or sent after `revalidate` is the commit."""
    if not isinstance(name, str):
        raise TypeError(f"a name must be a string, not {name!r}")
    return Speculation(name)
