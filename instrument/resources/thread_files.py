"""A file that is named after the thread that uses it. The jobs of that thread share it, and always in turn."""

import _thread
import re
import threading

from agentsan.instrument.strands import Strand
from agentsan.model.events import Kind

#: In any other strand, the thread's name is also that of strands that run meanwhile.
IN_TURN = (Kind.JOB, Kind.THREAD, Kind.PROCESS)


def grips(resource: str, strand: Strand) -> list[tuple[str, int, int]]:
    """As if the strand held the thread as a lock. A pool's worker process has its main thread's native id."""
    ident = _thread.get_ident()
    thread = threading._active.get(ident)  # type: ignore[attr-defined]
    for name in (str(ident), str(_thread.get_native_id()), getattr(thread, "_name", "")):
        if name in resource and name[-1:].isdecimal() and re.search(rf"(?<!\d){re.escape(name)}(?!\d)", resource):
            return [(f"thread#{ident}", strand.id, 0)]
    return []
