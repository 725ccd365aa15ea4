"""Works out which piece of memory an expression names: an attribute, a variable or an item."""

from types import CellType, FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

from agentsan.instrument.memory import keys
from agentsan.instrument.memory.values import MISSING, bases_of, members_of, name_of_class, slot_of

#: The ids of the objects that were passed to `shared`, which records them by itself.
declared: dict[int, Any] = {}
#: Libraries' mappings that keep their items in a plain dict, and the attribute that has it.
wrappers: dict[type, str] = {}

_module_names = vars(ModuleType)["__dict__"].__get__


class Place:
    """Lives no longer than one access, since it holds the program's objects."""

    __slots__ = ("anchor", "holder", "key", "label", "owner", "slot", "value")

    def __init__(self, owner: object, slot: object, value: object, label: str, anchor: object = None) -> None:
        self.owner, self.slot, self.value, self.label = owner, slot, value, label
        #: Vouches that the owner is the one seen at this address before: itself, what holds it, or a global's name.
        self.anchor = anchor
        self.holder = owner  # Where a read finds the value: the class, for an instance that has none of its own.
        self.key: object = MISSING

    @property
    def name(self) -> str:
        return self.label if self.key is MISSING else f"{self.label}/{keys.shown(self.key, self.label) or '~'}"


def lookup(kind: type, name: str) -> tuple[type, Any]:
    for base in bases_of(kind):
        if (found := members_of(base).get(name, MISSING)) is not MISSING:
            return base, found
    return kind, MISSING


def of_attribute(owner: Any, name: str) -> Place | None:
    """None where the attribute is no plain storage: a property, or a proxy's."""
    kind = type(owner)
    if declared and id(owner) in declared:
        return None
    base, found = lookup(kind, name)
    label = f"{name_of_class(kind)}.{name}"
    if type(found) is MemberDescriptorType:
        return Place(owner, name, _member(found, owner), label, owner)
    if found is not MISSING and lookup(type(found), "__set__")[1] is not MISSING:
        return None
    if issubclass(kind, ModuleType):
        return of_global(_module_names(owner), name)
    if issubclass(kind, type):
        base, found = lookup(owner, name)
        place = Place(owner, name, found, f"{name_of_class(owner)}.{name}", owner)
    else:
        if (names := _names_of(owner)) is None:
            return None
        if (value := dict.get(names, name, MISSING)) is not MISSING:
            return Place(owner, name, value, label, owner)
        if type(lookup(kind, "__setattr__")[1]) is FunctionType:
            return None
        place = Place(owner, name, found, label, owner)
    if found is not MISSING:
        place.holder = base
    return place


def _member(member: Any, owner: object) -> object:
    try:
        return member.__get__(owner)
    except AttributeError:
        return MISSING


def _names_of(owner: object) -> dict[str, object] | None:
    getter = lookup(type(owner), "__dict__")[1]
    if type(getter) is not GetSetDescriptorType and type(getter) is not MemberDescriptorType:
        return None
    try:
        names = getter.__get__(owner)
    except (AttributeError, TypeError):
        return None
    return names if issubclass(type(names), dict) else None


def of_global(names: dict[str, Any], name: str) -> Place:
    module = str(dict.get(names, "__name__"))
    label = name if module in ("__main__", "__mp_main__") else f"{module}.{name}"
    return Place(names, name, dict.get(names, name, MISSING), label, module)


def of_cell(cell: CellType, label: str) -> Place:
    """A closure's variable. Its function says when it makes a new one, so the label is anchor enough."""
    try:
        return Place(cell, "", cell.cell_contents, label, label)
    except ValueError:
        return Place(cell, "", MISSING, label, label)


def of_item(container: Any, key: Any, label: str, anchor: object) -> Place | None:
    if (slot := slot_of(key)) is None:
        return None
    if type(container) is not list:
        value = dict.get(container, key, MISSING)
    elif type(key) is int and key >= 0 and (found := container[key : key + 1]):
        value = found[0]
    else:
        return None
    place = Place(container, slot, value, label, anchor)
    place.key = key
    return place


def inside(container: object) -> object:
    """The dict of one of the `wrappers`, or None."""
    return next((vars(container).get(name) for kind, name in wrappers.items() if type(container) is kind), None)


def of_header(headers: object, name: str) -> Place:
    place = Place(headers, slot_of(name.lower()), MISSING, "headers", headers)
    place.key = name.lower()
    return place
