"""Finds the user's line behind an event."""

import functools
import os
import sys
from contextvars import Context
from enum import Enum, auto
from types import CoroutineType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

#: The user's file, line and function; the function that this line called; a library's file, line and function.
#: That of an access may go on with the user's lines that led to it, as `Line`s.
Site = tuple[str, int, str, str, str, int, str, *tuple["Line", ...]]
Line = tuple[str, int, str]

NOWHERE: Site = ("", 0, "", "", "", 0, "")
_NO_LINE = ("", 0, "")

#: Whatever these modules touch is their own housekeeping.
_HOUSEKEEPERS = (
    *("importlib._bootstrap", "importlib._bootstrap_external", "_frozen_importlib", "_frozen_importlib_external"),
    *("importlib.metadata", "importlib_metadata", "zipimport", "pkgutil", "py_compile", "compileall"),
    *("linecache", "traceback", "warnings", "weakref", "_pytest.assertion", "coverage"),
    *("logging", "loguru", "structlog"),
    *("opentelemetry.exporter", "opentelemetry.sdk", "langsmith._internal", "sentry_sdk.transport", "posthog"),
    *("agents.tracing.processors", "logfire._internal.exporters", "langgraph.checkpoint"),
    *("langgraph.store", "langgraph.cache", "agents.memory", "agents.extensions.memory"),
    *("joblib._memmapping_reducer", "joblib._store_backends"),
    *("google.adk.sessions.database_session_service", "google.adk.sessions.sqlite_session_service"),
    *("crewai.memory.storage.kickoff_task_outputs_storage", "diskcache"),
)
_HOUSEKEEPING = tuple(f"{package}." for package in _HOUSEKEEPERS)
#: Their frames mark where a strand begins: what lies above belongs to the loop or the pool.
_BOUNDARIES = ("agentsan.instrument.order.callbacks", "agentsan.instrument.order.boundary")
#: They only call a strand's function, so their lines explain nothing.
_CARRIERS = ("threading", "concurrent.futures.thread", "multiprocessing.pool", "anyio._backends._asyncio")
_STDLIB_FOLDER = os.path.dirname(os.__file__) + os.sep
_SCRIPTS_FOLDER = os.path.dirname(sys.executable or os.devnull) + os.sep
_OUR_SCRIPT = os.path.join(os.path.dirname(os.path.dirname(__file__)), "__main__.py")
_HANDLER_DEPTH = 4
_MOST_CALLERS = 4
_WRAPPER_DEPTH = 4  # How many frames of a library, such as a decorator for retries, may lie between two of the user's.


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
    file = module.get("__file__")  # Indexing would run the `__missing__` of a namespace that was given to `eval`.
    try:
        return _roles[file]
    except (KeyError, TypeError):
        if type(file) is not str:
            return _role_of_generated(str(module.get("__name__")))
    role = _roles[file] = classify(str(module.get("__name__")), file)
    return role


def _role_of_generated(name: str) -> Role:
    """Code that a library compiles for itself, as SQLAlchemy does its wrappers, has its module's name and no file."""
    home = sys.modules.get(name) if name != "__main__" else None
    file = vars(home).get("__file__") if type(home) is ModuleType else None
    return _LIBRARY if type(file) is str and classify(name, file) is _LIBRARY else classify(name, "")


def classify(name: str, file: str) -> Role:
    if name.startswith("agentsan."):
        return _BOUNDARY if name in _BOUNDARIES else _OURS
    if name in _CARRIERS:
        return _CARRIER
    if "/site-packages/" in file or "/dist-packages/" in file or file.startswith((_SCRIPTS_FOLDER, _OUR_SCRIPT)):
        role = _LIBRARY
    elif file.startswith(_STDLIB_FOLDER) or (not file and name.partition(".")[0] in sys.stdlib_module_names):
        role = _STDLIB
    else:
        return _USER
    return _HOUSEKEEPER if f"{name}.".startswith(_HOUSEKEEPING) else role


def program_frame() -> FrameType:
    """From inside a hook: the frame that made the observed call."""
    frame = sys._getframe(2)
    while role_of(frame.f_globals) is _OURS and frame.f_back is not None:
        frame = frame.f_back
    return frame


def here(ours: int = 0) -> Site:
    """The site of the current call, within the current strand.

    `ours` is how many frames, from the caller's up, are known to be the recorder's. Python need make no object of them.
    """
    return _walk(ours, False, False) or NOWHERE


def unless_housekeeping(ours: int = 0, *, callers: bool = True) -> Site | None:
    """The same with its callers, or None if the call is only some library's housekeeping."""
    return _walk(ours, True, callers)


def _walk(ours: int, skip_housekeeping: bool, callers: bool) -> Site | None:
    try:
        frame: FrameType | None = sys._getframe(ours + 2)
    except ValueError:  # No Python made the call.
        return NOWHERE
    library = callee = work = None
    while frame is not None:
        try:  # A framework's stack is deep, so a call for each frame would tell.
            role = _roles[frame.f_globals.get("__file__")]
        except (KeyError, TypeError):
            role = role_of(frame.f_globals)
        if role is _LIBRARY:
            callee = work = frame
            if library is None:
                library = frame
        elif role is _STDLIB:
            callee = work = frame
        elif role is _OURS:
            pass
        elif role is _BOUNDARY:
            break
        elif role is _USER:
            if skip_housekeeping and _inside_log_handler(frame):
                return None
            site = _site(frame, callee, library)
            return _with(site, _callers(frame)) if callers else site
        elif role is _CARRIER:
            callee = frame
        elif skip_housekeeping:
            return None
        else:
            callee = work = frame
        frame = frame.f_back
    return _site(None, work, library)


def called_from_here(site: Site) -> Site:
    """Adds its callers to a site that is the current line, or where the tool that is being called is defined."""
    callers = _callers(sys._getframe(1))
    return _with(site, callers[1:] if callers[:1] == [site[:3]] else callers)


def _callers(callee: FrameType) -> list[Line]:
    callers: list[Line] = []
    frame, foreign = callee.f_back, 0
    while frame is not None and foreign <= _WRAPPER_DEPTH and (role := role_of(frame.f_globals)) is not _BOUNDARY:
        if role is _USER:
            callers.append(_line(frame))
            if len(callers) == _MOST_CALLERS:
                break
            foreign = 0
        elif role is not _OURS:
            foreign += 1
        frame = frame.f_back
    return callers


def _with(site: Site, callers: list[Line]) -> Site:
    return _shared(site, *callers) if callers else site


@functools.lru_cache(maxsize=1024)
def _shared(site: Site, *callers: Line) -> Site:
    return site + callers  # type: ignore[return-value]


def _inside_log_handler(frame: FrameType) -> bool:
    for _ in range(_HANDLER_DEPTH):
        if (above := frame.f_back) is None:
            return False
        if above.f_globals.get("__name__") == "logging" and above.f_code.co_name == "handle":
            return True
        frame = above
    return False


def _site(user: FrameType | None, callee: FrameType | None, library: FrameType | None) -> Site:
    if callee is None:
        return NOWHERE if user is None else (*_line(user), "", "", 0, "")
    module, called = str(callee.f_globals.get("__name__")), callee.f_code.co_qualname
    return _shared_site(_line(user) if user else _NO_LINE, module, called, _line(library) if library else _NO_LINE)


def _line(frame: FrameType) -> Line:
    code = frame.f_code
    return code.co_filename, frame.f_lineno or 0, code.co_qualname


@functools.lru_cache(maxsize=1024)
def _shared_site(user: Line, module: str, called: str, library: Line) -> Site:
    """Events wait to be written, and a new tuple for each would set off the program's garbage collector sooner."""
    return (*user, called if "." in called else f"{module.partition('.')[0]}.{called}", *library)


def name_of(work: Any) -> str:
    """The name of a function or coroutine that a strand runs, if the user wrote it."""
    kind = type(work)
    if kind is FunctionType:
        module = work.__globals__
    elif kind is CoroutineType and (frame := work.cr_frame) is not None:
        if (handle := anyio_handle(work)) is not None:
            return name_of(getattr(handle, "_coro", None))
        module = frame.f_globals
    elif isinstance(work, MethodType):
        return name_of(work.__func__)
    elif isinstance(work, functools.partial):
        runs_in_context = type(getattr(work.func, "__self__", None)) is Context
        return name_of(work.args[0] if runs_in_context and work.args else work.func)
    elif isinstance(work, FunctionType):  # A proxy for one.
        module = work.__globals__
    else:
        return ""
    if role_of(module) is not _USER:
        return ""
    name: str = getattr(work, "__name__", "")
    return "" if name.startswith("<") else name


def anyio_handle(coroutine: Any) -> Any:
    """The `TaskHandle` whose coroutine this is, if any. anyio wraps each task of a group in one."""
    frame = coroutine.cr_frame if type(coroutine) is CoroutineType and coroutine.__name__ == "_run_coro" else None
    is_anyios = frame is not None and frame.f_globals.get("__name__") == "anyio._core._tasks"
    return frame.f_locals.get("self") if frame is not None and is_anyios else None
