"""Finds the user's line behind an event."""

import functools
import os
import sys
from enum import Enum, auto
from types import FrameType, FunctionType, MethodType
from typing import Any

#: The user's file, line and function; the function that this line called; a library's file, line and function.
Site = tuple[str, int, str, str, str, int, str]

NOWHERE: Site = ("", 0, "", "", "", 0, "")

#: Whatever these modules touch is their own housekeeping.
_HOUSEKEEPERS = (
    *("importlib._bootstrap", "importlib._bootstrap_external", "_frozen_importlib", "_frozen_importlib_external"),
    *("importlib.metadata", "importlib_metadata", "zipimport", "pkgutil", "py_compile", "compileall"),
    *("linecache", "traceback", "warnings", "weakref", "_pytest.assertion", "coverage"),
    *("logging", "loguru", "structlog"),
    *("opentelemetry.exporter", "opentelemetry.sdk", "langsmith._internal", "sentry_sdk.transport", "posthog"),
    *("agents.tracing.processors", "logfire._internal.exporters", "langgraph.checkpoint"),
    *("langgraph.store", "langgraph.cache", "agents.memory", "agents.extensions.memory"),
)
#: Their frames mark where a strand begins: what lies above belongs to the loop or the pool.
_BOUNDARIES = ("agentsan.instrument.order.callbacks", "agentsan.instrument.order.boundary")
#: They only call a strand's function, so their lines explain nothing.
_CARRIERS = ("threading", "concurrent.futures.thread", "multiprocessing.pool", "anyio._backends._asyncio")
_STDLIB_FOLDER = os.path.dirname(os.__file__) + os.sep
_SCRIPTS_FOLDER = os.path.dirname(sys.executable or os.devnull) + os.sep
_HANDLER_DEPTH = 4


class Role(Enum):
    USER = auto()
    LIBRARY = auto()
    STDLIB = auto()
    HOUSEKEEPER = auto()
    CARRIER = auto()
    OURS = auto()
    BOUNDARY = auto()


_USER, _LIBRARY, _STDLIB, _HOUSEKEEPER, _CARRIER, _OURS, _BOUNDARY = Role
_roles: dict[object, Role] = {}


def role_of(module: dict[str, Any]) -> Role:
    """Whose code has these globals. Reading a frame's globals, unlike its code, raises no audit event."""
    file = module.get("__file__")
    if type(file) is not str:
        return classify(str(module.get("__name__")), "")
    role = _roles.get(file)
    if role is None:
        role = _roles[file] = classify(str(module.get("__name__")), file)
    return role


def classify(name: str, file: str) -> Role:
    if name.startswith("agentsan."):
        return _BOUNDARY if name in _BOUNDARIES else _OURS
    if name in _CARRIERS:
        return _CARRIER
    if "/site-packages/" in file or "/dist-packages/" in file or file.startswith(_SCRIPTS_FOLDER):
        role = _LIBRARY
    elif file.startswith(_STDLIB_FOLDER) or (not file and name.partition(".")[0] in sys.stdlib_module_names):
        role = _STDLIB
    else:
        return _USER
    return _HOUSEKEEPER if any(name == one or name.startswith(one + ".") for one in _HOUSEKEEPERS) else role


def locate(*, skip_housekeeping: bool = False) -> Site | None:
    """The site of the current call, within the current strand. None if it is housekeeping to be skipped."""
    frame: FrameType | None = sys._getframe(1)
    library = callee = work = None
    while frame is not None:
        file = frame.f_globals.get("__file__")  # A framework's stack is deep, so a call for each frame would tell.
        role = _roles[file] if type(file) is str and file in _roles else role_of(frame.f_globals)
        if role is _USER:
            if skip_housekeeping and _inside_log_handler(frame):
                return None
            return _site(frame, callee, library)
        if role is _BOUNDARY:
            break
        if role is not _OURS:
            if role is _HOUSEKEEPER and skip_housekeeping:
                return None
            callee = frame
            if role is not _CARRIER:
                work = frame
            if role is _LIBRARY and library is None:
                library = frame
        frame = frame.f_back
    return _site(None, work, library)


def here() -> Site:
    return locate() or NOWHERE


def _inside_log_handler(frame: FrameType) -> bool:
    for _ in range(_HANDLER_DEPTH):
        if (above := frame.f_back) is None:
            return False
        if above.f_globals.get("__name__") == "logging" and above.f_code.co_name == "handle":
            return True
        frame = above
    return False


def _site(user: FrameType | None, callee: FrameType | None, library: FrameType | None) -> Site:
    via = ""
    if callee is not None:
        via = _public_name(str(callee.f_globals.get("__name__")), callee.f_code.co_qualname)
    return (*_line(user), via, *_line(library))


def _line(frame: FrameType | None) -> tuple[str, int, str]:
    if frame is None:
        return "", 0, ""
    code = frame.f_code
    return code.co_filename, frame.f_lineno or 0, code.co_qualname


@functools.lru_cache(maxsize=1024)
def _public_name(module: str, qualname: str) -> str:
    return qualname if "." in qualname else f"{module.partition('.')[0]}.{qualname}"


def name_of(work: object) -> str:
    """The name of a function or coroutine that a strand runs, if the user wrote it."""
    while isinstance(work, functools.partial):
        runs_in_context = type(getattr(work.func, "__self__", None)).__name__ == "Context"
        work = work.args[0] if runs_in_context and work.args else work.func
    if isinstance(work, MethodType):
        work = work.__func__
    if isinstance(work, FunctionType):
        module = work.__globals__
    elif type(work).__name__ == "coroutine" and (frame := getattr(work, "cr_frame", None)) is not None:
        module = frame.f_globals
    else:
        return ""
    name: str = getattr(work, "__name__", "")
    return name if role_of(module) is _USER and not name.startswith("<") else ""
