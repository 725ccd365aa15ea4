"""With `recurse=True`, dill copies the globals of a function, and of each function that it names or closes over."""

import functools
import sys
from types import FunctionType
from typing import Any

from agentsan.instrument.patching import hide_frame


def _is_wrapper(one: object) -> bool:
    is_ours = type(one) is FunctionType and str(one.__globals__.get("__name__")).startswith("agentsan.instrument.")
    return is_ours and hasattr(one, "__wrapped__")


def observe_search(detect: Any) -> None:
    """On its way it would come to a wrapper of ours, and take along the recorder's state, which cannot be copied."""
    search = detect.globalvars

    @functools.wraps(search)
    def globalvars(func: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            while sys._getframe(1).f_code is search.__code__ and _is_wrapper(func):
                func = func.__wrapped__
            return search(func, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)
            raise

    detect.globalvars = globalvars
