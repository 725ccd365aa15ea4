"""`spend`, `holding`, `signal` and `after`: what the program knows and the recorder cannot see."""

import functools
import inspect
import math
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from numbers import Number
from typing import Any

from agentsan.api.block import Decorated
from agentsan.instrument.children.links import family, link
from agentsan.instrument.log import log
from agentsan.instrument.order import locks
from agentsan.instrument.relays import Relay
from agentsan.instrument.scopes import Scope, current_scope
from agentsan.instrument.strands import current
from agentsan.instrument.wrapping import Visit, safely
from agentsan.model import attributes, spending
from agentsan.model.events import OWN_SIGNAL, How, ScopeKind
from agentsan.model.resources import NAMED
from agentsan.model.services import digest

_MOST_SIGNALS = 100_000
_signals: OrderedDict[str, Relay] = OrderedDict()


def spend(**amounts: float) -> None:
    """Charge the current branch, in any dimensions. `input_tokens` and `output_tokens` add up to `tokens`."""
    if (scope := current_scope()) is not None:
        checked = {dimension: _amount(dimension, one) for dimension, one in amounts.items() if one is not None}
        safely(scope.spend, spending.with_total(checked))
    elif log.runs:
        log.blind_spot("spending by a strand that is in no run, such as a worker that was started before it")


def _amount(dimension: str, value: object) -> float:
    """A bad amount is reported, not raised: outside a run the same call would have passed."""
    with suppress(TypeError, ValueError, OverflowError):
        if isinstance(value, Number) and math.isfinite(number := float(value)):  # type: ignore[arg-type]
            return int(number) if number.is_integer() else number
    log.blind_spot(f"spend({dimension}=...) was given a {type(value).__name__}, not a finite number", lossy=True)
    return 0


class _Holding:
    def __init__(self, lock: str) -> None:
        self._lock, self._block = lock, _held(lock)

    def __enter__(self) -> None:
        self._block.__enter__()

    def __exit__(self, *ending: Any) -> None:
        self._block.__exit__(*ending)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *ending: Any) -> None:
        self.__exit__(*ending)

    def __call__(self, function: Decorated) -> Decorated:
        if not inspect.iscoroutinefunction(function):
            return _held(self._lock)(function)

        @functools.wraps(function)
        async def call(*args: Any, **kwargs: Any) -> Any:
            with _held(self._lock):
                return await function(*args, **kwargs)

        return call  # type: ignore[return-value]


def holding(lock: str) -> _Holding:
    """Say that the block or function runs under a lock, such as one in Redis. The same name is the same lock."""
    return _Holding(lock)


@contextmanager
def _held(lock: str) -> Iterator[None]:
    with ExitStack() as stack:
        if (scope := current_scope()) is not None:
            safely(_take if scope.run.probed else _take_as_span, str(lock), scope, stack)
        yield


def _take(lock: str, scope: Scope, stack: ExitStack) -> None:
    hold = locks.acquired(lock + NAMED, log.now())
    scope.note_lock(hold)
    stack.callback(safely, lambda: current().release(hold))


def _take_as_span(lock: str, scope: Scope, stack: ExitStack) -> None:
    if scope.kind in (ScopeKind.TOOL, ScopeKind.ACCESS):
        scope.values[attributes.LOCKS] = [*scope.values.get(attributes.LOCKS, ()), lock]
    else:
        stack.enter_context(Visit(Scope(ScopeKind.ACCESS, f"holding {lock}", scope, {attributes.LOCKS: [lock]}).open()))


def signal(key: object) -> None:
    """Say that all this strand has done so far precedes whatever follows `after(key)`."""
    if log.on:
        safely(_signal, str(key))


def _signal(key: str) -> None:
    if (scope := current_scope()) is not None and scope.declaring:
        scope.declaring.do_declared()
    _signals.setdefault(key, Relay()).add(current().mark())
    if len(_signals) > _MOST_SIGNALS:
        _signals.popitem(last=False)
    _cross(How.SIGNAL, key)


def after(key: object) -> None:
    """Say that this strand has just learnt of `signal(key)`. It does not wait."""
    if log.on:
        safely(_after, str(key))


def _after(key: str) -> None:
    if (relay := _signals.get(key)) is not None:
        current().join(relay.mark())
    _cross(How.HEAR, key)


def _cross(how: How, key: str) -> None:
    """The other half may be in another process."""
    if family.crowded:
        link(how, OWN_SIGNAL + digest(key))
