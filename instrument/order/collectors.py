"""The thread that takes a pool's results. Each is handled by a strand of its own, so that it orders no two jobs."""

import _thread

from agentsan.instrument.log import running
from agentsan.instrument.patching import Args, Attached, Kwargs
from agentsan.instrument.relays import Relay
from agentsan.instrument.strands import Hold, Mark, Strand, current
from agentsan.model.events import Kind

TURN = "results#"


class _Duty(_thread._local):
    own: Strand | None = None  # The thread's own strand, while it runs another.
    collected: Relay | None = None
    turn: Hold | None = None


_duty = _Duty()
_chunks = Attached(Relay)


def is_collecting() -> bool:
    return _duty.collected is not None


def starting(args: Args, kwargs: Kwargs) -> None:
    _duty.own, _duty.collected = current(), Relay()


def receiving() -> None:
    """The next message is handled by a new strand. They run one at a time.

    It follows the message alone: the thread itself comes after whoever happened to submit the first job.
    """
    if _duty.collected is not None and _duty.own is not None:
        _finish_turn(_duty.collected)
        running.strand = strand = Strand(Kind.CALLBACK, (0, _duty.own.id, (), None, 0)).start()
        _duty.turn = Hold(f"{TURN}{_duty.own.key}", strand)
        strand.take(_duty.turn)


def _finish_turn(collected: Relay) -> None:
    if _duty.turn is not None:
        current().release(_duty.turn)
    collected.add(current().mark())


def called_back(mark: Mark) -> None:
    """A future's callback has run in this thread, so whoever waits for the thread comes after it."""
    if _duty.collected is not None:
        _duty.collected.add(mark)


def stopped(args: Args, result: object, note: object) -> None:
    if _duty.collected is not None:
        _finish_turn(_duty.collected)
        running.strand = _duty.own
        current().join(_duty.collected.mark())
        _duty.collected = _duty.turn = None


def chunk_done(args: Args, kwargs: Kwargs) -> None:
    if _duty.collected is not None:
        _chunks.of(args[0]).add(current().mark())
        current().join(_chunks.of(args[0]).mark())


def forked() -> None:
    vars(_duty).clear()
