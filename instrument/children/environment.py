"""What a child inherits. `os.environ` is only a copy, which misses `os.putenv` and what libraries set in C."""

import functools
import operator
import os
from itertools import takewhile


def inherited() -> dict[str, str]:
    try:
        import ctypes

        array = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.pythonapi, "environ")
    except (ImportError, OSError, ValueError):  # A static Python can load no library.
        return dict(os.environ)
    # No Python runs during the walk, so no other thread can move the array meanwhile.
    entries = list(takewhile(functools.partial(operator.is_not, None), array)) if array else []  # type: ignore[arg-type]
    variables: dict[str, str] = {}
    for name, equals, value in (os.fsdecode(entry).partition("=") for entry in entries):
        if name and equals:
            variables.setdefault(name, value)
    return variables
