"""Installs a probe when the program imports its library, so that we import no library ourselves."""

import _thread
import operator
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.patching import Args, Kwargs, hide_frame, observe

Probe = Callable[[Any], None]

NAMES = vars(ModuleType)["__dict__"]  # Asking a lazy module for any attribute would load it.
_waiting: dict[str, list[Probe]] = {}
_probed: dict[str, ModuleType] = {}


def when_imported(name: str, probe: Probe) -> None:
    if (module := _real_module(name)) is not None:
        _install(probe, name, module)
        return
    _waiting.setdefault(name, []).append(probe)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def _real_module(name: str) -> ModuleType | None:
    """A test may have put a mock or a stub in its place."""
    module: Any = sys.modules.get(name)
    return module if issubclass(type(module), ModuleType) and NAMES.__get__(module).get("__spec__") else None


def note_second_copies(*names: str) -> None:
    """A copy may share classes with the first, and to probe those again would record everything twice."""
    for name in names or [*_probed]:
        if sys.modules.get(name) is not _probed[name] and _real_module(name) is not None:
            log.blind_spot(f"`{name.partition('.')[0]}` was imported a second time: that copy is not recorded")


def _install(probe: Probe, name: str, module: ModuleType) -> None:
    _probed[name] = module
    try:
        probe(module)
    except Exception as fault:
        log.fault(fault)


def _loaded(name: str, module: ModuleType) -> None:
    for probe in _waiting.pop(name, ()):
        _install(probe, name, module)


def _import_ending(args: Args, kwargs: Kwargs) -> None:
    """A finder ahead of ours may have answered, as pytest's does for anyio and any other package that has a plugin."""
    if (name := args[0]._name) in _waiting and type(module := sys.modules.get(name)) is ModuleType:
        if not getattr(module.__spec__, "_initializing", True):  # A circular import ends before the module has run.
            _loaded(name, module)
    elif name in _probed:
        note_second_copies(name)


def install() -> None:
    observe(sys.modules["_frozen_importlib"]._ModuleLockManager, "__exit__", _import_ending)


class _Search(_thread._local):
    """A finder of the program's may ask all the others in turn, and so come back to ours."""

    name = ""


_search = _Search()


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting or name == _search.name:
            return None
        finders, outer = sys.meta_path, _search.name
        try:
            _search.name = name
            # The program may have put a wrapper in our place.
            for finder in finders[finders.index(self) + 1 :] if self in finders else finders:
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                    return spec
            return None
        finally:
            _search.name = outer


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def __reduce__(self) -> Any:  # A copy is of the real loader.
        return operator.getitem, ([self._loader], 0)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self._loader
        try:
            self._loader.exec_module(module)
        except BaseException as error:
            hide_frame(error)
            raise
        _loaded(name, module)


_FINDER = _Finder()
