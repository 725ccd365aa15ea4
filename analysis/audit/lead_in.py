"""The start of a run that a timeline leaves out: importing a framework can take longer than all the work."""

from collections.abc import Iterable, Sequence

from agentsan.analysis.audit.lanes import Activity, Lane
from agentsan.analysis.audit.races import Race

#: Of the time that is shown, the share that is kept before the first mark.
_MARGIN = 0.05


def seconds(lanes: Sequence[Lane], races: Iterable[Race], also: Iterable[float | None]) -> float:
    """0, unless the first half of the run has only the first lane's life. `also` are further times to be shown."""
    own, *others = lanes
    marks = [bar.start for bar in own.bars[1:] if bar.activity is not Activity.CRITICAL]
    marks += [lane.bars[0].start for lane in others]
    marks += [side.time for race in races for side in race.sides]
    first, end = min(marks, default=0.0), max(lane.bars[0].end for lane in lanes)
    first = min([first, *filter(None, also)])
    return first - (end - first) * _MARGIN if end / 2 < first < end else 0.0


def caption(skipped: float) -> str:
    return f"The first {skipped:.3g} s, before any branch or call, are left out."
