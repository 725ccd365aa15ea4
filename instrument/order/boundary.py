"""The frame of `call` tells `sites` where a strand begins: the frames above it belong to some other strand."""

from typing import Any

from agentsan.instrument.patching import Args, Function, Kwargs, hide_frame


def call(function: Function, args: Args, kwargs: Kwargs) -> Any:
    try:
        return function(*args, **kwargs)
    except BaseException as error:
        hide_frame(error)
        raise
    finally:
        del args, kwargs
