"""Notes a thread's seeing a flag that another strand has flipped, since that is how many are told to stop.

It creates no order. The rules on cancellation only want to know when the thread learnt that it was no longer wanted.
"""

from agentsan.instrument.log import log
from agentsan.instrument.memory import cells
from agentsan.instrument.memory.cells import Cell
from agentsan.instrument.memory.places import Place
from agentsan.instrument.moments import note
from agentsan.instrument.strands import Strand
from agentsan.model.events import Kind
from agentsan.model.moments import Moment


def flip(cell: Cell, strand: Strand, value: bool) -> None:
    cell.flipped = value, strand.start().id, log.next_id()


def look(place: Place, strand: Strand, seen: int) -> int:
    """`seen` is the last flip that the strand has seen here. Gives the last that it has seen now."""
    if strand.kind not in (Kind.THREAD, Kind.JOB) or (cell := cells.find(place, place.holder)) is None:
        return seen
    value, setter, when = cell.flipped
    # One that was set before the thread began is a setting, and no message to it.
    if value is not place.value or setter == strand.id or when <= max(seen, strand.key):
        return seen
    note(Moment.SAW_FLAG, setter)
    return when
