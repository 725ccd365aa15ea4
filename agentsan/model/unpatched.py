"""The file system as it was before the program could patch it, for the recorder's own use.

A program's mocks, a fake file system such as pyfakefs, and a guard against blocking calls such as blockbuster must
neither see our calls nor answer them. These are plain namespaces, since such tools search the globals of every module
for `os` and its functions.
"""

import genericpath
import os as _os
import posixpath
import sys
from _io import FileIO
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

__all__ = ["FileIO", "os"]


def _copy_of_os() -> SimpleNamespace:
    """A mock may be in place already, as when a test opens the first run. So take each function from its source."""
    native = vars(sys.modules[_os.name])
    copy = SimpleNamespace(**vars(_os) | {name: one for name, one in native.items() if callable(one)})
    generic = _afresh(genericpath, os=copy)
    shared = {name: generic[name] for name in generic["__all__"]}
    copy.path = SimpleNamespace(**_afresh(posixpath, os=copy, **shared))
    return copy


def _afresh(module: Any, **imports: object) -> dict[str, Any]:
    """Its names, from running it again. Its functions use these in place of what it imports."""
    names: dict[str, Any] = {"__name__": module.__name__}
    exec(module.__spec__.loader.get_code(module.__name__), names)
    names.update(imports)
    return names


if TYPE_CHECKING:
    import os
else:
    os = _copy_of_os()
