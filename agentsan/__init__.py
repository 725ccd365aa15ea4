"""agentsan: a sanitizer for parallel AI agents. docs/api.md describes what is exported here.

PYTEST_DONT_REWRITE, or pytest warns that it cannot rewrite a plugin which `agentsan run` has already imported.
"""

import sys as _sys

TYPE_CHECKING = False  # Importing `typing` for this would slow every start of the command.
if TYPE_CHECKING:
    from agentsan.api.blocks import access, branch, tool
    from agentsan.api.notes import after, holding, signal, spend
    from agentsan.api.runs import run
    from agentsan.api.sharing import shared
    from agentsan.api.speculating import speculation
    from agentsan.model.errors import BudgetExceeded, Stale

__version__ = "0.1.0"

__all__ = ["BudgetExceeded", "access", "after", "branch", "holding", "run", "shared", "signal", "spend", "tool"]
__all__ += ["Stale", "speculation"]

_PACKAGE = _sys.modules[__name__]
_HOMES = {
    **dict.fromkeys(("access", "branch", "tool"), "api.blocks"),
    **dict.fromkeys(("after", "holding", "signal", "spend"), "api.notes"),
    "run": "api.runs",
    "shared": "api.sharing",
    "BudgetExceeded": "model.errors",
    "Stale": "model.errors",
    "speculation": "api.speculating",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES and name != "plan":
        raise AttributeError(f"module 'agentsan' has no attribute {name!r}")
    from importlib import import_module

    _sys.modules.setdefault(__name__, _PACKAGE)
    import_module("agentsan.own_modules").restore()
    if name == "plan":
        return import_module("agentsan.plan")
    if (patcher := _sys.modules.get("pyfakefs.fake_filesystem_unittest")) is not None:
        import_module("agentsan.instrument.fake_files").observe_patcher(patcher)
    value = globals()[name] = getattr(import_module(f"agentsan.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
