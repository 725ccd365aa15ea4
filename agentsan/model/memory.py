"""What accesses to `memory:` say beyond their mode. It travels in the field that a listing uses for its pattern."""

import re
from typing import Final

MEMORY: Final = "memory:"
#: A framework's long-term memory. It is judged as watched memory is, but may outlive the process.
STORE: Final = "store:"
#: The part of it that holds the threads of graphs.
THREADS: Final = "checkpoints"
#: Comes before the number that tells apart objects of one name.
INSTANCE: Final = "#"

_INSTANCE = re.compile(r"#\d+")


class Part:
    """The part that a watched access plays. Only the recorder can tell, since it sees the code and the values.

    After a write that can be read back comes a space and a number, which is the same for equal values.
    """

    BASE: Final = "base"  # The read from which the strand's next write was computed.
    #: That write. To a graph's thread, a space follows, and the microseconds since its run last saw the thread.
    UPDATE: Final = "update"
    SET: Final = "set"  # A write that took no notice of what was there.
    LITERAL: Final = "literal"  # Likewise, of a constant.
    HANDED_IN: Final = "in"  # Likewise, of an argument that came from unwatched code.
    FILL: Final = "fill"  # A write that any branch may redo: to a cache, a flag, or something made on first use.
    USE: Final = "use"  # A read of something that was set.
    HANDED_OUT: Final = "out"  # A read whose value was returned to unwatched code.
    MISS: Final = "miss"  # Likewise, but it found nothing there.
    FETCHED: Final = "fetched"  # A read from a store. It may be written back, even if it is a read-back too.
    #: Follows a read's part if the value has been changed since it was set, so that equal starts are no excuse.
    CHANGED: Final = " changed"


def without_instance(resource: str) -> str:
    return _INSTANCE.sub("", resource)
