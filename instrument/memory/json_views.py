"""Has `json` encode a view of a dict or a list as it would the original."""

import functools
import json.encoder
from collections.abc import Callable
from typing import Any

from agentsan.instrument.memory.views import View, contents
from agentsan.instrument.patching import hide_frame


@functools.cache
def install() -> None:
    """The encoder in C goes by an object's real type, and asks `default` about any that it does not know."""
    encoder: Any = json.encoder
    if (make := encoder.c_make_encoder) is not None:
        encoder.c_make_encoder = lambda seen, default, *rest: make(seen, functools.partial(_plain, default), *rest)


def _plain(default: Callable[[object], object], value: object) -> object:
    try:
        return contents(value) if issubclass(type(value), View) and isinstance(value, dict | list) else default(value)
    except BaseException as error:
        hide_frame(error)
        raise
