"""`shared`: memory that is checked under all the rules, with or without the command."""

from numbers import Number
from types import ModuleType
from typing import Any, TypeVar

from agentsan.instrument.memory import json_views, views
from agentsan.instrument.memory.sharing import Sharing
from agentsan.instrument.memory.values import is_alone
from agentsan.model import patterns
from agentsan.model.memory import MEMORY

Value = TypeVar("Value")

_UNCHANGING = (str, bytes, tuple, frozenset, range, Number, type(None))


def shared(value: Value, name: str) -> Value:
    """Record every access to a mapping, list, set or object, as the resource `name`. Use what this returns.

    Each key, index or attribute is a resource below that name. A name with no scheme gets `memory:`.
    """
    box = [value]
    del value
    alone, value = is_alone(box), box[0]
    if isinstance(value, (*_UNCHANGING, type, ModuleType)):
        kind = type(value).__name__
        raise TypeError(f"shared() takes a mapping, a list, a set or an object with attributes, not {kind!r}")
    resource = _resource(name)
    sharing = views.sharing_of(value, resource) or Sharing(resource)
    result: Any = value
    if alone and type(value) in (dict, list, set):  # Nobody can tell a copy from the original.
        result = views.in_place_of(value, sharing)
    elif views.can_mark(value):
        views.mark(value, sharing)
    else:
        result = views.view_of(value, sharing)
        if issubclass(type(value), dict | list):
            json_views.install()
    return result  # type: ignore[no-any-return]


def _resource(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f'shared() needs a name such as "memory:notes", not a {type(name).__name__}')
    resource = patterns.normalise(name if ":" in name else MEMORY + name)
    if resource.endswith(":"):
        raise ValueError(f'shared() needs a name such as "memory:notes", not {name!r}')
    return resource
