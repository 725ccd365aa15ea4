"""Wraps other people's functions so that the program cannot tell.

A wrapper takes any arguments, lets go of them on the way out, leaves no line in a traceback,
and survives a fault in its hooks.
"""

import functools
import gc
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, CellType, MethodType
from typing import Any, Generic, TypeVar
from weakref import ref

from agentsan.instrument.log import log, running

Args = tuple[Any, ...]
Kwargs = dict[str, Any]
Function = Callable[..., Any]
Before = Callable[[Args, Kwargs], Any]
After = Callable[[Args, Any, Any], object]  # The arguments, the result or the error, and what `Before` returned.
State = TypeVar("State")

#: As good as `id`, which raises an audit event and so costs three times as much.
address = object.__hash__


def observed(
    call: Function, before: Before | None = None, after: After | None = None, failed: After | None = None
) -> Function:
    if before is not None and after is None and failed is None:
        return _announced(call, before)

    @functools.wraps(call)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        note, watching = None, log.on and not running.muted
        try:
            if before is not None and watching:
                try:
                    note = before(args, kwargs)
                except Exception as fault:
                    log.fault(fault)
            try:
                result = call(*args, **kwargs) if kwargs else call(*args)
            except BaseException as error:
                if failed is not None and watching:
                    guarded(failed, args, error, note)
                raise
            if after is not None and watching:
                try:
                    after(args, result, note)
                except Exception as fault:
                    log.fault(fault)
            return result
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            del args, kwargs, note

    return wrapper


def _announced(call: Function, before: Before) -> Function:
    """The commonest sort of wrapper, without the steps that it has no use for."""

    @functools.wraps(call)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            if log.on and not running.muted:
                try:
                    before(args, kwargs)
                except Exception as fault:
                    log.fault(fault)
            return call(*args, **kwargs) if kwargs else call(*args)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            del args, kwargs

    return wrapper


def observed_async(call: Function, before: Before | None, after: After | None, failed: After | None) -> Function:
    @functools.wraps(call)
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        note = None
        try:
            note = guarded(before, args, kwargs) if before else None
            result = await call(*args, **kwargs)
            if after is not None:
                guarded(after, args, result, note)
            return result
        except BaseException as error:
            if failed is not None:
                guarded(failed, args, error, note)
            hide_frame(error)
            raise
        finally:
            del args, kwargs, note

    return wrapper


def observe(
    owner: Any, name: str, before: Before | None = None, after: After | None = None, failed: After | None = None
) -> None:
    """Replace `owner.name` with an observed version of the same sort: function, coroutine or built-in."""
    put_in_place(owner, name, observed_alike(getattr(owner, name), before, after, failed))


def observed_alike(call: Function, before: Before | None, after: After | None, failed: After | None = None) -> Function:
    is_async = getattr(getattr(call, "__code__", None), "co_flags", 0) & 0x80  # CO_COROUTINE
    return (observed_async if is_async else observed)(call, before, after, failed)


def put_in_place(owner: Any, name: str, wrapper: Function) -> None:
    is_built_in = isinstance(getattr(owner, name), BuiltinFunctionType)
    setattr(owner, name, as_builtin(wrapper, f"{owner.__name__}:{name}") if is_built_in else wrapper)


def force_in_place(kind: type, name: str, attribute: object) -> None:
    """For a type that refuses `setattr`, where a subclass would show in the program's `type(value)`."""
    (attributes,) = gc.get_referents(vars(kind))
    attributes[name] = attribute
    # Setting this attribute is the one way, short of ctypes, to make the interpreter forget the old method.
    abstract = vars(type)["__abstractmethods__"]
    abstract.__set__(kind, frozenset())
    abstract.__delete__(kind)


def unobserved(kind: type) -> type:
    """A subclass that has the methods as they were.

    Its instances cannot be pickled, and miss later patches to `kind`. So it is only for what no program can copy.
    """
    plain = {name: one.__wrapped__ for name, one in vars(kind).items() if hasattr(one, "__wrapped__")}
    return type(kind.__name__, (kind,), {**plain, "__module__": kind.__module__})


def guarded(hook: Function, *args: Any) -> Any:
    if log.on and not running.muted:
        try:
            return hook(*args)
        except Exception as fault:
            log.fault(fault)
    return None


def hide_frame(error: BaseException) -> None:
    """Drop the calling frame from the traceback. A bare `raise` does not put it back."""
    trace = error.__traceback__
    if trace is not None:
        BaseException.with_traceback(error, trace.tb_next)


def argument(args: Args, kwargs: Kwargs, position: int, name: str, default: Any = None) -> Any:
    return args[position] if len(args) > position else kwargs.get(name, default)


def closure_of(function: Any) -> dict[str, CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def caller() -> str:
    """From inside a hook: the module whose code called the observed function."""
    frame = sys._getframe(2)
    while (name := str(frame.f_globals.get("__name__"))).startswith("agentsan.") and frame.f_back is not None:
        frame = frame.f_back
    return name


def as_builtin(wrapper: Any, home: str) -> Any:
    """Unlike a Python function, a built-in does not become a method when it is stored on a class."""
    original = wrapper.__wrapped__

    class Builtin:
        __call__ = staticmethod(wrapper)
        __class__ = BuiltinFunctionType  # type: ignore[assignment]
        __doc__, __module__ = original.__doc__, original.__module__

        def __getattr__(self, name: str) -> Any:
            return getattr(original, name)

        def __repr__(self) -> str:
            return repr(original)

        def __eq__(self, other: object) -> bool:  # Sets such as `os.supports_dir_fd` hold the original.
            return other is self or original == other

        def __hash__(self) -> int:
            return hash(original)

        def __reduce__(self) -> Any:
            import pkgutil

            return pkgutil.resolve_name, (home,)

    return Builtin()


class Attached(Generic[State]):
    """Our state for objects of the program, kept beside them so that copying or inspecting them shows nothing."""

    def __init__(self, make: Callable[[], State]) -> None:
        self._make = make
        self._table: dict[int, tuple[State, ref[Any]]] = {}
        self._pop = self._table.pop

    def get(self, owner: object) -> State | None:
        entry = self._table.get(address(owner))
        return None if entry is None else entry[0]

    def of(self, owner: object) -> State:
        key = address(owner)
        entry = self._table.get(key)
        if entry is None:
            forget = MethodType(self._pop, key)  # One object for the collector to count, where a `partial` is three.
            entry = self._table.setdefault(key, (self._make(), ref(owner, forget)))
        return entry[0]
