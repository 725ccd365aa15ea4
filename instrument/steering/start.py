"""Puts into this process the steering that its session asks for."""

from typing import Any

from agentsan.instrument.log import muted
from agentsan.instrument.steering import fence, uncaught
from agentsan.instrument.steering.faults import Faults
from agentsan.instrument.steering.pauses import Pauses
from agentsan.instrument.steering.points import Points
from agentsan.instrument.steering.script import Board, Script
from agentsan.instrument.steering.shaking import Shaking
from agentsan.instrument.steering.survey import Survey
from agentsan.instrument.steering.taps import Guide, Taps


def steer(session: dict[str, Any]) -> None:
    script = Script.of(session["steering"])
    board = Board(script.folder)
    with muted():
        if script.fence:
            fence.install(script.fence)
        uncaught.install(board)
        if script.survey or script.pauses or script.faults or script.seed is not None:
            _tap(board, script, Points(board, script.workspace, session.get("origin") or ""))


def _tap(board: Board, script: Script, points: Points) -> None:
    guides: list[Guide] = [] if script.seed is None else [Shaking(script.seed)]
    if script.survey:
        guides.append(Survey(board, points))
    if script.pauses:
        guides.append(Pauses(board, script))
    Taps(points, guides).install()
    if script.faults:
        Faults(board, script, points).install()
