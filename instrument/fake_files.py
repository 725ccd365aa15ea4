"""pyfakefs. A module that is first imported while it is active keeps a fake `os` for good, and is then forgotten.

So before it starts, we import all that a run may need.
"""

import functools
import importlib
import sys
from types import ModuleType
from typing import Any

from agentsan.instrument.log import log, own_work
from agentsan.instrument.patching import hide_frame
from agentsan.instrument.wrapping import safely

_PACKAGES = ("api", "shell", *(f"instrument.{one}" for one in "frameworks http memory order resources sql".split()))
_MODULES = (
    *("instrument.dill_globals", "instrument.latecomers", "instrument.probes", "runner.workflows"),
    *("analysis.live", "analysis.reports.as_text", "analysis.services.replay"),
)


def note_if_active() -> None:
    if log.keeping and type(sys.modules.get("os")) is not ModuleType:
        log.blind_spot("files on a fake file system")


@functools.cache
def observe_patcher(module: Any) -> None:
    """No run need have begun, so this is no ordinary hook."""
    set_up = module.Patcher.setUp

    @functools.wraps(set_up)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        try:
            safely(_import_all)
            set_up(*args, **kwargs)
            safely(note_if_active)
        except BaseException as error:
            hide_frame(error)
            raise

    module.Patcher.setUp = wrapper


@functools.cache
def _import_all() -> None:
    with own_work():
        import pkgutil

        for name in _PACKAGES:
            package = importlib.import_module(f"agentsan.{name}")
            for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
                importlib.import_module(found.name)
        for name in _MODULES:
            importlib.import_module(f"agentsan.{name}")
