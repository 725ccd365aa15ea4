"""Tells a task that a loop's shutdown cuts off in mid-work from a worker or a heartbeat, which has no other end."""

import dis
from types import CoroutineType, FrameType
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
    is_idle = any(one.f_code.co_qualname in _IDLING for one in awaited) or any(map(_is_in_a_loop, own))
    if not is_idle and any(map(_has_more_to_do, own)):
        code = own[0].f_code
        note(Moment.CUT_OFF, strand.key, (code.co_filename, own[0].f_lineno or 0, code.co_qualname, "", "", 0, ""))


def _is_in_a_loop(frame: FrameType) -> bool:
    jumps = (one for one in dis.get_instructions(frame.f_code) if "BACKWARD" in one.opname)
    return any(one.argval <= frame.f_lasti < one.offset for one in jumps if "NO_INTERRUPT" not in one.opname)


def _has_more_to_do(frame: FrameType) -> bool:
    """Whether a later line makes a call. A server's last act is to wait for ever."""
    instructions = list(dis.get_instructions(frame.f_code))
    now = next(one for one in reversed(instructions) if one.offset <= frame.f_lasti).positions
    calls = (one.positions for one in instructions if one.opname.startswith("CALL"))
    return any(call and now and (call.lineno or 0) > (now.end_lineno or 0) for call in calls)
