"""Runs a function as a strand."""

import functools
from collections.abc import Callable
from typing import Any

from agentsan.instrument.log import running
from agentsan.instrument.order import boundary
from agentsan.instrument.patching import Function, guarded, hide_frame
from agentsan.instrument.strands import UNORDERED, Strand
from agentsan.model.events import Kind

Enter = Callable[..., Strand | None]
Leave = Callable[..., object]


def as_strand(call: Function, enter: Enter, leave: Leave) -> Function:
    """`enter` gets the call's arguments and picks the strand; `leave` gets that strand and the arguments."""

    @functools.wraps(call)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        previous, strand = running.strand, guarded(enter, args, kwargs)
        running.strand = strand or previous
        try:
            return call(*args, **kwargs) if strand is None else boundary.call(call, args, kwargs)
        except BaseException as error:
            hide_frame(error)
            raise
        finally:
            if strand is not None:
                guarded(leave, strand, args)
            running.strand = previous
            del args, kwargs

    return wrapper


def as_nobody(call: Function) -> Function:
    """For a function that wakes whoever may have a free slot. That is no message."""
    return as_strand(call, lambda args, kwargs: Strand(Kind.RELAY, UNORDERED), lambda strand, args: None)
