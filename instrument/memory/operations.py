"""What each method of a mapping, a list or a set does to it."""

from collections.abc import Callable
from typing import Any

from agentsan.instrument.memory.sharing import Sharing
from agentsan.instrument.memory.values import MISSING
from agentsan.model.events import Mode

#: Logs a call, given its arguments and keywords.
Operation = Callable[[Sharing, tuple[Any, ...], dict[str, Any]], None]

READ, WRITE, APPEND, DELETE = (Mode.READ,), (Mode.WRITE,), (Mode.APPEND,), (Mode.DELETE,)
UPDATE = Mode.READ, Mode.WRITE


def _whole(modes: tuple[Mode, ...], names: str) -> dict[str, Operation]:
    return dict.fromkeys(names.split(), lambda sharing, args, kwargs: sharing.touch(modes))


def _keyed(modes: tuple[Mode, ...], names: str) -> dict[str, Operation]:
    return dict.fromkeys(
        names.split(), lambda sharing, args, kwargs: sharing.touch(modes, args[0] if args else MISSING)
    )


def _indexed(modes: tuple[Mode, ...]) -> Operation:
    """What a slice or a negative index means depends on the whole list."""

    def operation(sharing: Sharing, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        sharing.touch(modes, args[0] if args and type(args[0]) is int and args[0] >= 0 else MISSING)

    return operation


def _merging(sharing: Sharing, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    given = args[0] if args else {}
    if isinstance(given, dict):
        given = list(given)
    elif type(given) in (list, tuple) and all(type(pair) in (list, tuple) and pair for pair in given):
        given = [pair[0] for pair in given]
    else:  # An iterator can be read only once, and that is the program's turn.
        given = [MISSING]
    for key in (*given, *kwargs):
        sharing.touch(WRITE, key)


def _counting(sharing: Sharing, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    """A `Counter` adds in Python code, which another thread can interrupt."""
    given = args[0] if args else ()
    for key in (*given, *kwargs) if isinstance(given, dict) or type(given) in (list, tuple) else (MISSING,):
        sharing.touch(READ, key)
        sharing.touch(WRITE, key)


_ANY = {
    **_whole(READ, "__iter__ __len__ __reversed__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__ copy"),
    **_whole(READ, "__str__ __format__"),  # `pprint` chooses its layout by `__repr__`, so that stays as it is.
    **_whole(DELETE, "clear"),
}

OF_MAPPING = {
    **_ANY,
    **_whole(READ, "keys values items most_common __or__ __ror__"),
    **_whole(UPDATE, "popitem"),
    **_keyed(READ, "__getitem__ __contains__ get"),
    **_keyed(WRITE, "__setitem__"),
    **_keyed(APPEND, "setdefault"),  # Whoever comes first, the key is there afterwards.
    **_keyed(DELETE, "__delitem__ pop"),
    **dict.fromkeys(("update", "__ior__"), _merging),
}
OF_COUNTER = {
    **OF_MAPPING,
    **_whole(READ, "total elements __add__ __sub__ __and__ __pos__ __neg__"),
    **_whole(UPDATE, "__iand__"),
    **dict.fromkeys(("update", "subtract", "__iadd__", "__isub__", "__ior__"), _counting),
}
OF_SEQUENCE = {
    **_ANY,
    **_whole(READ, "__contains__ index count __add__ __mul__ __rmul__"),
    **_whole(APPEND, "append appendleft extend extendleft __iadd__"),
    **_whole(UPDATE, "pop popleft remove insert sort reverse rotate __delitem__ __imul__"),
    "__getitem__": _indexed(READ),
    "__setitem__": _indexed(WRITE),
}
OF_SET = {
    **_ANY,
    **_whole(READ, "union intersection difference symmetric_difference issubset issuperset isdisjoint"),
    **_whole(READ, "__or__ __and__ __sub__ __xor__ __ror__ __rand__ __rsub__ __rxor__"),
    **_whole(APPEND, "update __ior__"),
    **_whole(UPDATE, "pop difference_update intersection_update symmetric_difference_update"),
    **_whole(UPDATE, "__isub__ __iand__ __ixor__"),
    **_keyed(READ, "__contains__"),
    **_keyed(APPEND, "add"),
    **_keyed(DELETE, "remove discard"),
}
