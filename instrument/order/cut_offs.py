"""Tells a task that a loop's shutdown cuts off in mid-work from a worker or a heartbeat, which has no other end."""

import dis
import functools
from itertools import starmap
from types import CodeType, CoroutineType
from typing import Any

from agentsan.instrument.moments import note
from agentsan.instrument.sites import Role, role_of
from agentsan.instrument.strands import Strand
from agentsan.model.moments import Moment

_IDLING = ("Event.wait", "Condition.wait", "Queue.get", "Server.serve_forever")


def note_if_unfinished(task: Any, strand: Strand) -> None:
    frames, coroutine = [], task.get_coro()
    while type(coroutine) is CoroutineType and coroutine.cr_frame is not None:
        if role_of(coroutine.cr_frame.f_globals) is not Role.OURS:
            frames.append(coroutine.cr_frame)
        coroutine = coroutine.cr_await
    own = [frame for frame in frames if role_of(frame.f_globals) is Role.USER]
    awaited = frames[frames.index(own[-1]) + 1 :][:1] if own else []  # A request, too, waits for an event in the end.
    places = [(frame.f_code, frame.f_lasti) for frame in own]
    is_idle = any(one.f_code.co_qualname in _IDLING for one in awaited) or any(starmap(_is_in_a_loop, places))
    if not is_idle and any(starmap(_has_more_to_do, places)):
        code = own[0].f_code
        note(Moment.CUT_OFF, strand.key, (code.co_filename, own[0].f_lineno or 0, code.co_qualname, "", "", 0, ""))


@functools.lru_cache(maxsize=256)  # Thousands of tasks may wait at one line.
def _is_in_a_loop(code: CodeType, offset: int) -> bool:
    jumps = (one for one in dis.get_instructions(code) if "BACKWARD" in one.opname)
    return any(one.argval <= offset < one.offset for one in jumps if "NO_INTERRUPT" not in one.opname)


@functools.lru_cache(maxsize=256)
def _has_more_to_do(code: CodeType, offset: int) -> bool:
    """Whether a call comes on a later line, or takes the result. A server's last act is to wait for ever."""
    instructions = list(dis.get_instructions(code))
    now = next(one for one in reversed(instructions) if one.offset <= offset).positions
    calls = (one.positions for one in instructions if one.opname.startswith("CALL"))
    return any(call and now and (call.lineno or 0) >= (now.lineno or 0) and _end(call) > _end(now) for call in calls)


def _end(place: dis.Positions) -> tuple[int, int]:
    return place.end_lineno or 0, place.end_col_offset or 0
