"""When a file was made. A system call that may create one does not say whether it did."""

import ctypes
import functools
import os
import struct
from typing import Any

_AT_FDCWD, _BIRTH_TIME, _BIRTH_OFFSET, _SIZE = -100, 0x800, 80, 256
#: File systems stamp files by a coarse clock. Nanoseconds.
_TICK = 12_000_000


@functools.cache
def _statx() -> Any:
    return getattr(ctypes.CDLL(None), "statx", None)


def existed_before(path: str, time: int) -> bool:
    buffer = ctypes.create_string_buffer(_SIZE)
    if _statx() is None or _statx()(_AT_FDCWD, os.fsencode(path), 0, _BIRTH_TIME, buffer):
        return False
    seconds, nanoseconds = struct.unpack_from("qI", buffer, _BIRTH_OFFSET)
    return bool(struct.unpack_from("I", buffer)[0] & _BIRTH_TIME) and seconds * 10**9 + nanoseconds < time - _TICK
