"""Puts hooks on one raw file, below its buffer, so that they fire when bytes really move.

A hook's first argument is a holder, which has the file as `raw`. It holds it strongly: the collector clears weak
references before it flushes a file, and the data would be lost.
"""

from collections.abc import Mapping
from types import MethodType
from typing import Any

from agentsan.instrument.patching import Function, hide_frame

_HOOKED = ("write", "read", "readinto", "readall", "truncate", "close")


def attach(hooks: Mapping[str, Function], holder: Any) -> None:
    attributes = holder.raw.__dict__
    for name, hook in hooks.items():
        attributes[name] = MethodType(hook, holder)


def forward(method: Function) -> Function:
    """The file's own method, as a function of its holder."""

    def forwarded(holder: Any, *args: Any) -> Any:
        try:
            return method(holder.raw, *args)
        except BaseException as error:
            hide_frame(error)
            raise

    return forwarded


def close(holder: Any) -> None:
    """Takes the hooks off too, so that the file is freed as soon as it would have been."""
    attributes = holder.raw.__dict__
    for name in _HOOKED:
        attributes.pop(name, None)
    try:
        holder.raw.close()
    except BaseException as error:
        hide_frame(error)
        raise
