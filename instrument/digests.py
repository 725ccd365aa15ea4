"""A digest of a call's arguments, which is the same in every process.

Two calls must never look alike when they differ. So an object whose value cannot be read equals only itself.
None of the program's own methods run: only what is stored is read.
"""

import builtins
import sys
from collections import deque
from collections.abc import Iterable, Mapping
from enum import Enum
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

from agentsan.instrument.patching import Attached
from agentsan.instrument.sites import Role, role_of
from agentsan.model.unmocked import sha256
from agentsan.model.unpatched import os

#: Beyond these a call gets no digest, and is taken to repeat no other.
_MOST_VALUES, _DEEPEST, _MOST_BYTES = 5_000, 30, 16 << 20

_TEXTS = (str, bytes, bytearray)
FROZEN_DICT: Any = getattr(builtins, "frozendict", dict)  # From Python 3.15.
_VALUE_MODULES = ("datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid")
#: A library's objects with such names are how a call is made, not what it asks for.
_CARRIERS = ("Client", "Session", "Connection", "Lock", "Semaphore", "Logger")
#: A framework's context has ids that are new for each call. Only the user's own part of it counts.
_CONTEXTS = {
    "RunContext": "deps",
    "RunContextWrapper": "context",
    "ToolContext": "context",
    "Runtime": "context",
    "ToolRuntime": "context",
}

_identities = Attached(lambda: os.urandom(8).hex())
_first_seen: Attached[list[str | None]] = Attached(list)
#: By tool: the digest of a context as the last failure left it, and the digest that it counted as in that call.
_left_as: Attached[dict[str, tuple[str | None, str]]] = Attached(dict)


class _TooLarge(Exception):
    pass


def of(value: object) -> str | None:
    try:
        text = _Speller().spell(value, 0)
    except (_TooLarge, RuntimeError):  # Too deep for the stack, or changed by another thread meanwhile.
        return None
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def of_call(arguments: Mapping[str, object]) -> str | None:
    """A method's object counts as it was at its first call, since it may keep count of attempts."""
    owner = arguments.get("self")
    if owner is None or len(arguments) == 1 or not type(owner).__weakrefoffset__:
        return of(dict(arguments))
    if not (seen := _first_seen.of(owner)):
        seen.append(of(owner) or _identities.of(owner))
    return of({**arguments, "self": seen[0]})


class Contexts:
    """The frameworks' contexts among a call's arguments, less what a failed attempt has changed, such as a tally.

    A call that succeeds may have moved its context on to the next thing to do.
    """

    def __init__(self, tool: str, arguments: Mapping[str, object]) -> None:
        found = ((name, one, _CONTEXTS.get(type(one).__name__)) for name, one in arguments.items())
        parts = {name: _stored(one).get(part) for name, one, part in found if part and len(arguments) > 1}
        self._tool, self._parts = tool, {name: one for name, one in parts.items() if type(one).__weakrefoffset__}
        self.digests = {name: self._as_found(part) for name, part in self._parts.items()}

    def _as_found(self, part: object) -> str:
        now = of(part) or os.urandom(8).hex()
        left, before = _left_as.of(part).get(self._tool, (None, now))
        return before if left == now else now

    def call_failed(self) -> None:
        for name, part in self._parts.items():
            _left_as.of(part)[self._tool] = of(part), self.digests[name]


class _Speller:
    def __init__(self) -> None:
        self._values, self._bytes = _MOST_VALUES, _MOST_BYTES

    def spell(self, value: Any, depth: int) -> str:
        self._values -= 1
        if self._values < 0 or depth > _DEEPEST:
            raise _TooLarge
        kind = type(value)
        if value is None or kind is bool or kind is float:
            return repr(value)
        if kind is int:
            return hex(value)  # `repr` refuses very large numbers.
        if kind is str or (issubclass(kind, _TEXTS) and not issubclass(kind, Enum)):
            return self._text(value)
        if kind is tuple or kind is list:
            return "[" + ",".join(self._each(value, depth)) + "]"
        if issubclass(kind, (dict, FROZEN_DICT)):
            entries = (dict if issubclass(kind, dict) else FROZEN_DICT).items(value)
            pairs = [f"[{self.spell(key, depth + 1)},{self.spell(one, depth + 1)}]" for key, one in entries]
            return "{" + ",".join(sorted(pairs)) + "}"
        for plain in (list, tuple, deque, set, frozenset):
            if issubclass(kind, plain):
                items = self._each(plain.__iter__(value), depth)
                return "[" + ",".join(sorted(items) if plain in (set, frozenset) else items) + "]"
        return f"{kind.__qualname__}({self._object(value, kind, depth)})"

    def _each(self, items: Iterable[object], depth: int) -> list[str]:
        return [self.spell(item, depth + 1) for item in items]

    def _text(self, value: str | bytes | bytearray) -> str:
        data = str.encode(value, errors="backslashreplace") if isinstance(value, str) else memoryview(value)
        self._bytes -= len(data)
        if self._bytes < 0:
            raise _TooLarge
        return repr(bytes(data)) if len(data) < 64 else sha256(data).hexdigest()

    def _object(self, value: Any, kind: type, depth: int) -> str:
        module = sys.modules.get(kind.__module__)
        if issubclass(kind, Enum):
            return str(value._name_)
        if issubclass(kind, type | ModuleType):
            return str(value.__name__)
        if kind is FunctionType and not value.__closure__ and "<" not in value.__qualname__:
            return f"{value.__module__}.{value.__qualname__}"
        if type(module) is ModuleType and role_of(vars(module)) is Role.USER:
            if _is_plain(kind):
                return self.spell(_stored(value), depth + 1)
        elif kind.__module__.partition(".")[0] in _VALUE_MODULES:
            return repr(value)
        elif kind.__name__ in _CONTEXTS:
            return self.spell(_stored(value).get(_CONTEXTS[kind.__name__]), depth + 1)
        elif kind.__name__.endswith(_CARRIERS):
            return ""
        elif kind is SimpleNamespace or hasattr(kind, "__dataclass_fields__") or hasattr(kind, "__pydantic_fields__"):
            return self.spell(_stored(value), depth + 1)
        return _identities.of(value) if kind.__weakrefoffset__ else os.urandom(8).hex()


def _is_plain(kind: type) -> bool:
    """Whether its attributes are all that it holds, as they are not for a subclass of `int` or `datetime`."""
    return all(base is object or (base.__flags__ & _HEAP_TYPE and "__new__" not in vars(base)) for base in kind.__mro__)


_HEAP_TYPE = 1 << 9


def _stored(value: object) -> dict[str, object]:
    found: dict[str, object] = {}
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if type(slot) is MemberDescriptorType and name != "__pydantic_fields_set__":
                try:
                    found[name] = slot.__get__(value)
                except AttributeError:
                    continue
    return found | object.__getattribute__(value, "__dict__") if type(value).__dictoffset__ else found
