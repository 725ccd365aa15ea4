"""Makes a call as if from the program's own line, so that a warning names that line and not the recorder.

Python gives a warning from C to the nearest frame. That frame's module and line decide which filters apply, whether a
`DeprecationWarning` shows at all, and whether it has been shown before. So the nearest frame is a stand-in for the
program's, with its file, line and globals.
"""

import functools
import sys
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any

from agentsan.instrument.patching import After, Args, Before, Function, Kwargs, hide_frame, observed
from agentsan.instrument.sites import program_frame

_NAME = "<agentsan: a call from this line>"
_TOOL_IDS = range(6)
_TEMPLATE: CodeType = (lambda call, args, kwargs: call(*args, **kwargs)).__code__

#: Whether a call with these arguments may warn. None stands for always.
MayWarn = Callable[[Args, Kwargs], bool] | None


def _relayed(may_warn: MayWarn, call: Function, /, *args: Any, **kwargs: Any) -> Any:
    try:
        try:
            stand_in = _stand_in() if may_warn is None or may_warn(args, kwargs) else None
        except Exception:  # The program's audit hook may forbid new code, and the call must go ahead.
            stand_in = None
        return stand_in(call, args, kwargs) if stand_in else call(*args, **kwargs)
    except BaseException as error:
        hide_frame(error)
        if error.__traceback__ is not None and error.__traceback__.tb_frame.f_code.co_name == _NAME:
            error.__traceback__.tb_frame.clear()  # A callback's frame still leads to it, and so to the arguments.
            hide_frame(error)
        raise
    finally:
        del call, args, kwargs


from_callers_line = functools.partial(_relayed, None)


def observed_from_callers_line(
    call: Function, before: Before | None, after: After | None, failed: After | None, may_warn: MayWarn = None
) -> Function:
    wrapper = observed(functools.partial(_relayed, may_warn, call), before, after, failed)
    return functools.update_wrapper(wrapper, call)


def _stand_in() -> Function | None:
    """None under a debugger, a tracer or any other monitoring tool, which would see the line run twice."""
    if sys.gettrace() is not None:
        return None
    if sys.version_info >= (3, 12) and any(map(sys.monitoring.get_tool, _TOOL_IDS)):
        return None
    frame = program_frame()
    code = frame.f_code
    return FunctionType(_code_at(code.co_filename, frame.f_lineno or 0, code.co_qualname), frame.f_globals)


@functools.lru_cache(maxsize=1024)
def _code_at(file: str, line: int, symbol: str) -> CodeType:
    return _TEMPLATE.replace(co_filename=file, co_firstlineno=line, co_name=_NAME, co_qualname=symbol)


def is_relaying(frame: FrameType) -> bool:
    return frame.f_code.co_name == _NAME or frame.f_globals is globals()
