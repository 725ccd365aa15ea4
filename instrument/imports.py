"""Installs a probe when the program imports its library, so that we import no library ourselves."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from agentsan.instrument.log import log
from agentsan.instrument.patching import hide_frame

Probe = Callable[[Any], None]

_waiting: dict[str, list[Probe]] = {}


def when_imported(name: str, probe: Probe) -> None:
    if (module := sys.modules.get(name)) is not None:
        _install(probe, module)
        return
    _waiting.setdefault(name, []).append(probe)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def _install(probe: Probe, module: ModuleType) -> None:
    try:
        probe(module)
    except Exception as fault:
        log.fault(fault)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = self._loader
        try:
            self._loader.exec_module(module)
        except BaseException as error:
            hide_frame(error)
            raise
        for probe in _waiting.pop(name, ()):
            _install(probe, module)


_FINDER = _Finder()
