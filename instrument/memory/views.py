"""The objects that `shared` returns."""

import copy
import dis
import functools
import operator
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Mapping, MutableSequence, MutableSet
from types import FrameType
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.memory import operations, places
from agentsan.instrument.memory.operations import READ, Operation
from agentsan.instrument.memory.sharing import Sharing
from agentsan.instrument.patching import hide_frame
from agentsan.model.events import Mode

_MADE_IN_PYTHON, _IMMUTABLE = 1 << 9, 1 << 8  # Bits of a type's `__flags__`.
_ATTRIBUTE_METHODS = {"__getattribute__": READ, "__setattr__": operations.WRITE, "__delattr__": operations.DELETE}
_FORWARDED = (
    *("repr", "str", "format", "bool", "hash", "dir", "call", "eq", "ne", "lt", "le", "gt", "ge", "len", "iter"),
    *("next", "contains", "getitem", "setitem", "delitem", "enter", "exit", "aenter", "aexit", "aiter", "anext"),
)
_OPERATORS = ("add", "sub", "and", "or", "xor")
#: These take in another container's contents. C code refuses a view for that, or never comes to the end of its own.
_COMBINING = frozenset({"extend", "extendleft", *(f"__{way}{name}__" for name in _OPERATORS for way in ("", "i"))})
_FIRST_IN_PLACE = 13  # Among the arguments of the opcode `BINARY_OP`.
_SERIALIZER = "__pydantic_serializer__"  # It reads all of a model's fields, from Rust.

_get = object.__getattribute__
_views: weakref.WeakValueDictionary[tuple[int, str], Any] = weakref.WeakValueDictionary()


def operations_of(kind: type) -> dict[str, Operation]:
    if issubclass(kind, Mapping):
        return operations.OF_COUNTER if issubclass(kind, Counter) else operations.OF_MAPPING
    if issubclass(kind, MutableSequence):
        return operations.OF_SEQUENCE
    return operations.OF_SET if issubclass(kind, MutableSet) else {}


def in_place_of(value: Any, sharing: Sharing) -> Any:
    """A real dict, list or set with the same contents, which `json` and other C code accept."""
    kind: Any = type(value)
    made = _subclass(kind)(value)
    made._sharing = sharing
    return made


@functools.cache
def _subclass(kind: Any) -> Any:
    def method(call: Callable[..., Any], operation: Operation) -> Callable[..., Any]:
        combines = call.__name__ in _COMBINING

        @functools.wraps(call)
        def recorded(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            try:
                if log.keeping and (sharing := getattr(self, "_sharing", None)):
                    operation(sharing, args, kwargs)
                return call(self, *map(contents, args) if combines else args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise

        return recorded

    names = {name: method(getattr(kind, name), one) for name, one in operations_of(kind).items() if hasattr(kind, name)}
    names["__reduce_ex__"] = lambda self, protocol: (kind, (kind(self),))  # A copy is an ordinary one.
    if kind is set:
        names["__repr__"] = lambda self: repr(set(self))
    elif kind is list:
        names["__add__"] = method(__add__, operations.OF_SEQUENCE["__add__"])
        names["__radd__"] = method(lambda self, other: NotImplemented, operations.OF_SEQUENCE["__add__"])
    return type(kind.__name__, (kind,), {**names, "__slots__": ("_sharing",), "__module__": kind.__module__})


def __add__(self: list[Any], other: Any) -> Any:
    """`list.__add__` would raise, where the operator lets the other side answer."""
    return list.copy(self) + other


class View:
    """Passes everything on to an object that the program may also hold by itself."""

    __slots__ = ("__weakref__", "_sharing", "_value")

    def __init__(self, value: object, sharing: Sharing) -> None:
        object.__setattr__(self, "_value", value)
        object.__setattr__(self, "_sharing", sharing)

    def __getattribute__(self, name: str) -> Any:
        if name in vars(type(self)) or name in ("__reduce_ex__", "__deepcopy__"):
            return _get(self, name)
        value = _get(self, "_value")
        if log.keeping and _is_data(type(value), name):
            _get(self, "_sharing").touch(READ, name)
        return getattr(value, name)

    def __setattr__(self, name: str, value: object) -> None:
        _get(self, "_sharing").touch(operations.WRITE, name)
        setattr(_get(self, "_value"), name, value)

    def __delattr__(self, name: str) -> None:
        _get(self, "_sharing").touch(operations.DELETE, name)
        delattr(_get(self, "_value"), name)

    def __copy__(self) -> object:
        _get(self, "_sharing").touch(READ)
        return copy.copy(_get(self, "_value"))

    def __deepcopy__(self, memo: dict[int, Any]) -> object:
        _get(self, "_sharing").touch(READ)
        return copy.deepcopy(_get(self, "_value"), memo)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        _get(self, "_sharing").touch(READ)
        return copy.copy, (_get(self, "_value"),)


def view_of(value: object, sharing: Sharing) -> Any:
    kind: Any = type(value)
    view = _view_class(kind)(value, sharing)
    _views.setdefault((id(value), sharing.name), view)
    return view


def sharing_of(value: object, name: str) -> Sharing | None:
    """If it is shared under this name already. Of a container, that is known only while a view of it lives."""
    if (view := _views.get((id(value), name))) is not None:
        return _get(view, "_sharing")  # type: ignore[no-any-return]
    entry = places.declared.get(id(value))
    return entry[0] if entry and entry[0].name == name else None


@functools.lru_cache(maxsize=256)
def _view_class(kind: type) -> Any:
    def method(name: str, operation: Operation | None) -> Callable[..., Any]:
        def forwarded(self: View, /, *args: Any, **kwargs: Any) -> Any:
            value = _get(self, "_value")
            try:
                if log.keeping and operation is not None:
                    operation(_get(self, "_sharing"), args, kwargs)
                call = functools.partial(operator.add, value) if name == "__add__" else getattr(value, name)
                result = call(*map(contents, args) if name in _COMBINING else args, **kwargs)
            except BaseException as error:
                hide_frame(error)
                raise
            return self if result is value else result

        return forwarded

    known = dict.fromkeys(f"__{name}__" for name in _FORWARDED) | operations_of(kind)
    names: dict[str, Any] = {name: method(name, one) for name, one in known.items() if getattr(kind, name, None)}
    if "__call__" in names and not any("__call__" in vars(base) for base in kind.__mro__):
        del names["__call__"]
    for name in ("add",) if issubclass(kind, list) else _OPERATORS[1:] if issubclass(kind, set) else ():
        names[f"__r{name}__"] = _reflected(name)
    made = type(kind.__name__, (View,), {**names, "__slots__": ()})
    for shape in (Mapping, MutableSequence):
        if issubclass(kind, shape) and not issubclass(kind, bytearray):
            shape.register(made)  # For `match`.
    return made


def contents(operand: object) -> object:
    if not issubclass(type(operand), View) or not operations_of(type(value := _get(operand, "_value"))):
        return operand
    _get(operand, "_sharing").touch(READ)
    return value


def _reflected(name: str) -> Callable[[View, object], object]:
    """A plain list or set leaves `+=` or `|=` with a view to the view, and must still be changed in place."""

    def reflected(self: View, other: object) -> object:
        try:
            way = "i" if _is_in_place(sys._getframe(1)) else ""
            return getattr(operator, f"__{way}{name}__")(other, contents(self))
        except BaseException as error:
            hide_frame(error)
            raise

    return reflected


def _is_in_place(frame: FrameType) -> bool:
    opcode, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return dis.opname[opcode] == "BINARY_OP" and argument >= _FIRST_IN_PLACE


def _is_data(kind: type, name: str) -> bool:
    """Methods and properties are no state of their own."""
    if name.startswith("__"):
        return False
    found = places.lookup(kind, name)[1]
    return not hasattr(type(found), "__get__") or type(found).__name__ == "member_descriptor"


def can_mark(value: object) -> bool:
    kind = type(value)
    changeable = kind.__flags__ & _MADE_IN_PYTHON and not kind.__flags__ & _IMMUTABLE
    return bool(changeable and kind.__weakrefoffset__) and not operations_of(kind)


def mark(value: object, sharing: Sharing) -> None:
    """Record the object itself, by way of its class, so that what its own methods do to it counts too."""
    address, kind = id(value), type(value)
    places.declared[address] = sharing, weakref.ref(value, functools.partial(places.declared.pop, address))
    for name, modes in _ATTRIBUTE_METHODS.items():
        if not hasattr(inherited := getattr(kind, name), "agentsan_records"):
            type.__setattr__(kind, name, _recording(kind, name, vars(kind).get(name), modes, inherited))


def _recording(kind: Any, method: str, own: Any, modes: tuple[Mode, ...], inherited: Any) -> Callable[..., Any]:
    declared = places.declared

    @functools.wraps(inherited)
    def recorded(self: object, name: str, *value: object) -> Any:
        try:
            if log.keeping and (entry := declared.get(id(self))):
                if _is_data(type(self), name):
                    entry[0].touch(modes, name)
                elif name == _SERIALIZER:
                    entry[0].touch(modes)
            if own is not None:
                return own(self, name, *value)
            return getattr(super(kind, self), method)(name, *value)
        except BaseException as error:
            hide_frame(error)
            raise

    recorded.agentsan_records = True  # type: ignore[attr-defined]
    return recorded
