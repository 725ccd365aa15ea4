"""The file system as it was before the program could patch it, for the recorder's own use.

A program's mocks, a fake file system such as pyfakefs, and a guard against blocking calls such as blockbuster must
neither see our calls nor answer them. These are plain namespaces, since such tools search the globals of every module
for `os` and its functions.
"""

import genericpath
import os as _os
from _io import FileIO
from types import FunctionType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

__all__ = ["FileIO", "os"]


def _copy_of_os() -> SimpleNamespace:
    copy = SimpleNamespace(**vars(_os))
    copy.path = SimpleNamespace(**_rebound(_os.path, copy))
    return copy


def _rebound(module: ModuleType, copy: SimpleNamespace) -> dict[str, Any]:
    """Its names, with functions that call one another and the copy of `os`."""
    names = {**vars(module), "os": copy}
    generic = {} if module is genericpath else _rebound(genericpath, copy)
    for name, one in names.items():
        if type(one) is FunctionType and one.__globals__ is vars(module):
            names[name] = FunctionType(one.__code__, names, name, one.__defaults__, one.__closure__)
            names[name].__kwdefaults__ = one.__kwdefaults__
        elif type(one) is FunctionType and one.__globals__ is vars(genericpath):
            names[name] = generic.get(name, one)
    return names


if TYPE_CHECKING:
    import os
else:
    os = _copy_of_os()
