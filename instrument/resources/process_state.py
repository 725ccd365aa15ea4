"""The working directory and the environment variables, which all strands of a process share."""

import os
import sys
from typing import Any

from agentsan.instrument.log import running
from agentsan.instrument.patching import Args, Kwargs, observe
from agentsan.instrument.resources.accesses import record
from agentsan.instrument.sites import unless_housekeeping
from agentsan.model.events import Mode
from agentsan.model.resources import CWD, ENV

#: Each branch that calls this leaves the variable set, whoever comes first.
_DEFAULTING = ("_Environ.setdefault",)
#: These read every variable to find the few that they want.
_SCANNERS = (*_DEFAULTING, "ItemsView.__iter__", "ValuesView.__iter__", "_Environ.copy", "getproxies_environment")
_NAMES = (str, bytes)
#: Looked up at every step, only to see whether a retired tracer is asked for.
_TELEMETRY = frozenset({"LANGCHAIN_TRACING", "LANGCHAIN_HANDLER"})


def _touch(mode: Mode, resource: str) -> None:
    if not running.muted and (site := unless_housekeeping()) is not None:
        record(mode, resource, site)


def _reading_variable(args: Args, kwargs: Kwargs) -> None:
    if len(args) > 1 and isinstance(args[1], _NAMES) and args[1] not in _TELEMETRY:
        if sys._getframe(2).f_code.co_qualname not in _SCANNERS:
            _touch(Mode.READ, ENV + os.fsdecode(args[1]))


def _changed_variable(name: Any, value: object = None) -> None:
    setter = sys._getframe(2).f_back
    if setter is None or setter.f_code.co_qualname not in _DEFAULTING:
        _touch(Mode.WRITE, ENV + os.fsdecode(name))


def _cleared_variables() -> None:
    """From Python 3.15, `os.environ.clear` does not remove them one by one."""
    for name in os.environ:
        _touch(Mode.WRITE, ENV + name)


def _reading_cwd(args: Args, kwargs: Kwargs) -> None:
    _touch(Mode.READ, CWD)


AUDITED = {
    "os.chdir": lambda path: _touch(Mode.WRITE, CWD),
    "os.putenv": _changed_variable,
    "os.unsetenv": _changed_variable,
    "os._clearenv": _cleared_variables,
}


def install() -> None:
    observe(type(os.environ), "__getitem__", _reading_variable)
    observe(os, "getcwd", _reading_cwd)
    observe(os, "getcwdb", _reading_cwd)
