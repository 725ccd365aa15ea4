"""What `run`, `branch`, `tool` and `access` return: a context manager that is also a decorator."""

import inspect
import math
import sys
from collections.abc import Callable, Mapping
from numbers import Number
from types import FunctionType, MethodType
from typing import Any, Generic, TypeVar

from agentsan.instrument.patching import Args, Kwargs
from agentsan.instrument.scopes import Scope, Values
from agentsan.instrument.strands import active
from agentsan.instrument.wrapping import Opener, finish, scoped
from agentsan.model.errors import UsageError
from agentsan.runner import labels

Decorated = TypeVar("Decorated", bound=Callable[..., Any])
Entered = TypeVar("Entered")

_ORDER = "put agentsan's decorator below any other, next to the `def`"


class Block(Generic[Entered]):
    def __init__(self) -> None:
        self._entries = 0
        self._only: Scope | None = None

    def _open_block(self) -> Scope | None:
        raise NotImplementedError

    def _opener(self, function: Any) -> Opener:
        raise NotImplementedError

    def _entered(self, scope: Scope | None) -> Entered:
        raise NotImplementedError

    def __enter__(self) -> Entered:
        scope = self._open_block()
        self._entries += 1
        self._only = scope if self._entries == 1 else None
        if scope is not None:
            scope.owner = self
            scope.resume()
        return self._entered(scope)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        # Many tasks may be inside one block at once, so the context says which scope is this task's.
        scope = active.get()
        while scope is not None and (scope.owner is not self or scope.end):
            scope = scope.parent
        only, self._only = self._only, None
        if scope is not None:
            try:
                finish(scope, error)
            finally:
                scope.suspend()
        elif only is not None:  # A generator that is being closed from some other context.
            finish(only, error)

    async def __aenter__(self) -> Entered:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.__exit__(kind, error, trace)

    def __call__(self, function: Decorated) -> Decorated:
        if isinstance(function, classmethod | staticmethod):
            return type(function)(self(function.__func__))
        if inspect.isclass(function):
            raise TypeError(f"agentsan decorates functions and methods, not {function!r}")
        if not callable(function):
            raise TypeError(f"agentsan decorates functions and methods, not a {type(function).__name__}; {_ORDER}")
        return scoped(function, self._opener(function))  # type: ignore[return-value]


def is_bare(first: object) -> bool:
    """Whether the decorator was used with no brackets."""
    if first is None or isinstance(first, str):
        return False
    if callable(first) or isinstance(first, classmethod) or hasattr(first, "description"):  # As a framework's tool has.
        return True
    raise TypeError(f"a name must be a string, not {first!r}")


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", None) or getattr(getattr(function, "func", None), "__name__", "call"))


def signature_of(function: Any) -> inspect.Signature:
    """Leaves deferred annotations alone: they may name what is not defined yet, or set off a lazy import."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(_unannotated(function), annotation_format=Format.STRING)
    return inspect.signature(function)


def _unannotated(function: Any) -> Any:
    inner = inspect.unwrap(function, stop=lambda one: hasattr(one, "__signature__") or type(one) is MethodType)
    if type(inner) is MethodType:
        return MethodType(_unannotated(inner.__func__), inner.__self__)
    if type(inner) is not FunctionType:
        return inner
    bare = FunctionType(inner.__code__, inner.__globals__, None, inner.__defaults__, inner.__closure__)
    bare.__kwdefaults__, bare.__dict__ = inner.__kwdefaults__, inner.__dict__
    return bare


def binder(function: Any) -> Callable[[Args, Kwargs], Mapping[str, object] | None]:
    signature = signature_of(function)
    rest = next((name for name, one in signature.parameters.items() if one.kind is one.VAR_KEYWORD), None)
    names = list(signature.parameters)
    is_plain = all(one.kind is one.POSITIONAL_OR_KEYWORD for one in signature.parameters.values())

    def bind(args: Args, kwargs: Kwargs) -> Mapping[str, object] | None:
        if is_plain and len(args) + len(kwargs) == len(names) and all(name in kwargs for name in names[len(args) :]):
            return dict(zip(names, args, strict=False), **kwargs)  # The usual call, at a tenth of the cost.
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError:
            return None  # The call itself will say so.
        bound.apply_defaults()
        return {**bound.arguments[rest], **bound.arguments} if rest else bound.arguments

    return bind


def _usable(budget: Any) -> Any:
    """A limit may be computed, and must not then crash the program: what is left may be below 0, or infinite."""
    if not isinstance(budget, Mapping):
        return budget
    given = {key: _limit(one) for key, one in budget.items()}
    return {key: one for key, one in given.items() if type(one) is not float or one != math.inf}


def _limit(given: Any) -> Any:
    if not isinstance(given, Number) or isinstance(given, bool | complex):
        return given
    number: Any = given if isinstance(given, int) else float(given)  # type: ignore[arg-type]
    return 0 if number < 0 else number


def limits(budget: Mapping[str, float] | None, predicted_seconds: float | None) -> Values:
    """A budget and a prediction, checked, as a scope's values."""
    try:
        return labels.of_unchecked(_usable(budget), predicted_seconds)
    except UsageError as error:
        raise ValueError(str(error)) from None
