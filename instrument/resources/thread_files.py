"""A file that is named after the thread that uses it. The jobs of that thread share it, and always in turn."""

import _thread
import functools
import re
import threading

from agentsan.instrument.strands import Held, Strand
from agentsan.model.events import Kind

#: In any other strand, the thread's name is also that of strands that run meanwhile.
IN_TURN = (Kind.JOB, Kind.THREAD, Kind.PROCESS)
#: Any other name may be given to several threads, or by a job to whichever runs it.
_DEFAULT_NAME = re.compile(r"(ThreadPoolExecutor-\d+|asyncio)_\d+")


def grips(resource: str, strand: Strand) -> list[Held]:
    """As if the strand held the thread as a lock. A pool's worker process has its main thread's native id."""
    ident = _thread.get_ident()
    for name in _names(ident, _thread.get_native_id()):
        if name in resource and re.search(rf"(?<!\d){name}(?!\d)", resource):
            return [(f"thread#{ident}", strand.id, 0)]
    return []


@functools.lru_cache(maxsize=256)
def _names(ident: int, native_id: int) -> tuple[str, ...]:
    name = getattr(threading._active.get(ident), "_name", "")  # type: ignore[attr-defined]
    return str(ident), str(native_id), *([name] if _DEFAULT_NAME.fullmatch(name) else ())
