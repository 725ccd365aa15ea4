"""Makes one loop of those that a single strand runs in turn, so that their steps exclude each other."""

from collections import defaultdict
from collections.abc import Sequence

from agentsan.analysis.events import Access, LoopClosed, Note
from agentsan.analysis.stretches import Stretch
from agentsan.model.moments import Moment


def merge(stretches: Sequence[Stretch]) -> None:
    """Changes the events in place. A second call finds nothing to do."""
    runners: dict[object, set[int]] = defaultdict(set)
    for note in (note for stretch in stretches for note in stretch.of(Note) if note.what == Moment.RUNS_LOOP):
        if type(loop := note.values.get("loop")) is int:
            runners[loop].add(note.strand)
    merged = {loop: -min(strands) for loop, strands in runners.items() if len(strands) == 1}
    for stretch in stretches if merged else ():
        strands: dict[int, set[int]] = defaultdict(set)
        for access in stretch.of(Access):
            if access.loop in merged:
                strands[access.loop].add(access.strand)
                access.loop = merged[access.loop]
        for closing in stretch.of(LoopClosed):
            closing.strands += tuple(sorted(strands.get(closing.loop, ())))
