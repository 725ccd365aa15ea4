"""A file that belongs to the thread that uses it. The jobs of that thread share it, and always in turn."""

import _thread
import functools
import re
import sys
import threading
from collections import deque
from types import FrameType
from typing import Any

from agentsan.instrument.strands import Held, Strand
from agentsan.model.events import Kind, Trait

#: In any other strand, the thread's name is also that of strands that run meanwhile.
IN_TURN = (Kind.JOB, Kind.THREAD, Kind.PROCESS)
#: Any other name may be given to several threads, or by a job to whichever runs it.
_DEFAULT_NAME = re.compile(r"(ThreadPoolExecutor-\d+|asyncio)_\d+")
_MOST_FOLDERS = 8


class _Folders(_thread._local):
    """By name, the thread's latest temporary folders, and those that it has put in a `threading.local`."""

    def __init__(self) -> None:
        self.made: deque[str] = deque(maxlen=_MOST_FOLDERS)
        self.kept: deque[str] = deque(maxlen=_MOST_FOLDERS)


_folders = _Folders()


def made_folder(path: str) -> None:
    _folders.made.append(path.rpartition("/")[2])
    if _is_setting_up_a_local():
        keep(path)


def _is_setting_up_a_local() -> bool:
    """A subclass of `threading.local` runs its `__init__` for each thread, and what that stores is not watched."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        name, _, function = frame.f_code.co_qualname.partition(".")
        owner: Any = frame.f_globals.get(name) if function == "__init__" else None
        if issubclass(type(owner), type) and issubclass(owner, _thread._local):
            return True
        frame = frame.f_back
    return False


def keep(value: object) -> None:
    """A `threading.local` is given this value. A folder that is kept anywhere else may reach a job on any thread."""
    if not _folders.made:
        return
    if type(value) is getattr(sys.modules.get("tempfile"), "TemporaryDirectory", None):
        value = vars(value).get("name")
    if type(value) is str or type(value) is getattr(sys.modules.get("pathlib"), "PosixPath", None):
        _folders.kept += [name for name in _folders.made if name in str(value) and name not in _folders.kept]


def grips(resource: str, traits: int, strand: Strand) -> list[Held]:
    """As if the strand held the thread as a lock. A pool's worker process has its main thread's native id."""
    ident = _thread.get_ident()
    folders = _folders.made if traits == Trait.TEMPORARY else _folders.kept  # It cannot be kept before it is made.
    for name in (*_names(ident, _thread.get_native_id()), *folders):
        if name in resource and re.search(rf"(?<!\d){re.escape(name)}(?!\d)", resource):
            return [(f"thread#{ident}", strand.id, 0)]
    return []


@functools.lru_cache(maxsize=256)
def _names(ident: int, native_id: int) -> tuple[str, ...]:
    name = getattr(threading._active.get(ident), "_name", "")  # type: ignore[attr-defined]
    return str(ident), str(native_id), *([name] if _DEFAULT_NAME.fullmatch(name) else ())
