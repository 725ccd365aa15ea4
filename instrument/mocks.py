"""Mocks that are in place as the probes go in. A probe on a mock would go with it, and leave the real thing unseen."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from agentsan.instrument.sites import Role, role_of


class _Patch(NamedTuple):
    owner: Any
    name: str
    original: object
    restore_to: Callable[[object], None]  # Changes what it will put back.


@contextmanager
def set_aside() -> Iterator[None]:
    """Puts the originals back for a moment. Each mock then returns, and is to give way to what we left there."""
    patches = [one for one in (*_of_unittest(), *_of_pytest()) if _is_a_librarys(one.owner)]
    first: dict[tuple[int, str], _Patch] = {}
    for patch in patches:  # Of several on one name, the later ones would put back a mock.
        if patch.name in vars(patch.owner) and not _is_from(patch.original, "unittest.mock"):
            first.setdefault((id(patch.owner), patch.name), patch)
    mocks = [(patch, vars(patch.owner)[patch.name]) for patch in first.values()]
    try:
        for patch, _ in mocks:
            setattr(patch.owner, patch.name, patch.original)
        yield
    finally:
        for patch, mock in mocks:
            patch.restore_to(vars(patch.owner)[patch.name])
            setattr(patch.owner, patch.name, mock)


def _of_unittest() -> Iterator[_Patch]:
    for patch in _instances("unittest.mock", "_patch"):
        if vars(patch).get("is_local") and "temp_original" in vars(patch):
            yield _Patch(patch.target, patch.attribute, patch.temp_original, partial(setattr, patch, "temp_original"))


def _of_pytest() -> Iterator[_Patch]:
    def restore_to(undo: list[tuple[object, str, object]], place: int, value: object) -> None:
        undo[place] = *undo[place][:2], value

    for patcher in _instances("_pytest.monkeypatch", "MonkeyPatch"):
        for place, (owner, name, original) in enumerate(undo := patcher._setattr):
            if not _is_from(original, "_pytest"):  # Its word for a name that was not there.
                yield _Patch(owner, name, original, partial(restore_to, undo, place))


def _instances(module: str, name: str) -> list[Any]:
    kind = getattr(sys.modules.get(module), name, None)
    return [one for one in gc.get_referrers(kind) if type(one) is kind] if kind is not None else []


def _is_from(value: object, module: str) -> bool:
    return str(type(value).__module__).startswith(module)


def _is_a_librarys(owner: Any) -> bool:
    home = sys.modules.get(owner.__module__) if issubclass(type(owner), type) else owner
    return type(home) is ModuleType and role_of(vars(home)) is not Role.USER
