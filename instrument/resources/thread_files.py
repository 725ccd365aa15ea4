"""A file that is named after the thread that uses it. The jobs of that thread share it, and always in turn."""

import _thread
import re
import threading

from agentsan.instrument.strands import Strand
from agentsan.model.events import Kind

#: In any other strand, the thread's name is also that of strands that run meanwhile.
IN_TURN = (Kind.JOB, Kind.THREAD, Kind.PROCESS)
#: Any other name may be given to several threads, or by a job to whichever runs it.
_DEFAULT_NAME = re.compile(r"((?:ThreadPoolExecutor-\d+|asyncio)_\d+)$")


def grips(resource: str, strand: Strand) -> list[tuple[str, int, int]]:
    """As if the strand held the thread as a lock. A pool's worker process has its main thread's native id."""
    ident = _thread.get_ident()
    named = _DEFAULT_NAME.match(getattr(threading._active.get(ident), "_name", ""))  # type: ignore[attr-defined]
    for name in (str(ident), str(_thread.get_native_id()), *(named.groups() if named else ())):
        if name in resource and re.search(rf"(?<!\d){name}(?!\d)", resource):
            return [(f"thread#{ident}", strand.id, 0)]
    return []
