"""Puts rewritten functions into a module's code just as Python is about to run it.

By then the module has been found, compiled and cached in the usual way, by whatever loader. So a script, `-m`,
`runpy` and imports need no hook of their own, no frame of ours is below the program, and no cache sees our code.
"""

import ast
import atexit
import ctypes
import importlib.util
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import CodeType

from agentsan.instrument.log import log, muted, own_work
from agentsan.instrument.memory import callers, unwaited_sets
from agentsan.instrument.memory.originals import definitions, replaced, within
from agentsan.instrument.memory.rewriting import Rewriter
from agentsan.instrument.order import rosters
from agentsan.instrument.sites import Role, classify
from agentsan.model.unpatched import FileIO, os

_OURS = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
#: We compile under this name, so that the warnings which Python has given once can be kept from coming again.
_ALIAS = "<agentsan>"
_QUIET = ("ignore", None, Warning, re.compile(_ALIAS), 0)


class Loader:
    def __init__(self, packages: Sequence[str]) -> None:
        self._packages = packages
        if packages:
            atexit.register(self._report_unknown)

    def executing(self, code: object) -> None:
        if type(code) is not CodeType or code.co_name != "<module>" or not self._wants(file := code.co_filename):
            return
        with own_work():
            try:
                _watch(code, file)
            except (RecursionError, SyntaxError, ValueError) as error:
                log.blind_spot(f"memory in {os.path.basename(file)}: it cannot be rewritten ({type(error).__name__})")

    def _wants(self, file: str) -> bool:
        if file.startswith(("<", _OURS)):
            return False
        if classify("", file) is Role.USER:
            return True
        names = (f"{name}." for name in _module_names(file)) if self._packages else ()
        return any(name.startswith(f"{package}.") for name in names for package in self._packages)

    def _report_unknown(self) -> None:
        for package in self._packages:
            with muted(), suppress(ImportError, ValueError):
                if package in sys.modules or importlib.util.find_spec(package.partition(".")[0]):
                    continue
            log.blind_spot(f"--watch {package}: there is no such package; give the name by which it is imported")


def _module_names(file: str) -> Iterator[str]:
    """Shortest first."""
    folders = (os.path.join(entry, "") for entry in sys.path if isinstance(entry, str) and entry)
    for folder in sorted(folders, key=len, reverse=True):
        if file.startswith(folder):
            yield file[len(folder) :].removesuffix(".py").removesuffix("/__init__").replace(os.sep, ".")


def _watch(code: CodeType, file: str) -> None:
    if not definitions(code) or not os.path.isfile(file):  # A script may come through a pipe.
        return
    is_main = getattr(sys.modules.get("__main__"), "__file__", None) == file
    rewriter = Rewriter(file, "" if is_main else next(_module_names(file), os.path.basename(file)[:-3]) + ".")
    with _quietly():
        if (tree := _parse(file, for_pytest="@pytest_ar" in code.co_names)) is None:
            return
        plain = definitions(compile(tree, _ALIAS, "exec", dont_inherit=True))
        if any("add_done_callback" in one.co_names for one in within(code)):
            rosters.forgetting.update((file, line) for line in unwaited_sets.lines_in(tree))
        rewriter.rewrite(tree)
        watched = definitions(compile(tree, _ALIAS, "exec", dont_inherit=True))
    # A definition that differs from the source, as when another tool has rewritten it, stays as it is.
    versions = dict(zip(plain, watched, strict=True))
    callers.statements[file] = rewriter.lines
    replaced[file] = [one for one in definitions(code) if one in versions]
    for index, constant in enumerate(code.co_consts):
        if type(constant) is CodeType and constant in versions:
            _replace(code.co_consts, index, rewriter.calls.bind(versions[constant], file))


def _parse(file: str, *, for_pytest: bool) -> ast.Module | None:
    """None if the file is no Python source, as for a template that was compiled under its own name."""
    try:
        with FileIO(file) as opened:
            tree = ast.parse(source := opened.read(), _ALIAS)
    except (OSError, SyntaxError, ValueError):
        return None
    if for_pytest and (explain := getattr(sys.modules.get("_pytest.assertion.rewrite"), "rewrite_asserts", None)):
        explain(tree, source, _ALIAS)
    return tree


@contextmanager
def _quietly() -> Iterator[None]:
    """Unlike `catch_warnings`, this is safe among threads, and does not make old warnings show again."""
    # From Python 3.14, a context may have filters of its own.
    filters: list[object] = getattr(warnings, "_get_filters", lambda: warnings.filters)()  # type: ignore[assignment]
    filters.insert(0, _QUIET)
    try:
        yield
    finally:
        with suppress(ValueError):
            filters.remove(_QUIET)


def _replace(constants: tuple[object, ...], index: int, new: CodeType) -> None:
    """Python offers no way to change the code that it is about to run, so this stores into the tuple itself.

    The slot is checked first, and the old code keeps its reference, so nothing can be left dangling.
    """
    slot = ctypes.c_void_p.from_address(id(constants) + tuple.__basicsize__ + index * tuple.__itemsize__)
    if slot.value != id(constants[index]):
        raise RuntimeError("tuples are laid out differently in this Python")
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(new))
    slot.value = id(new)
