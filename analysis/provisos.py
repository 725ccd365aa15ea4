"""Takes back the joins whose proviso fails: that some other event is sure to have come first."""

from collections.abc import Sequence

from agentsan.analysis.events import Join, Note, Start
from agentsan.analysis.stretches import Stretch
from agentsan.model.moments import Moment

_PROVISOS = (Moment.PROVIDED, Moment.PROVIDED_SO_FAR)


def judge(stretches: Sequence[Stretch]) -> None:
    """Changes the events in place. A second call finds nothing to do."""
    for stretch in stretches:
        if subjects := {note.subject for note in stretch.of(Note) if note.what in _PROVISOS}:
            _judge(stretch, subjects)


def _judge(events: Stretch, subjects: set[int]) -> None:
    """One pass, since each verdict bears on the next. A set of subjects is an integer, kept only while it is needed.

    A subject that is not in the stretch has no bit, and so fails nothing.
    """
    last_events = {event.strand: event for event in events}
    last_followers = {event.after: event for event in events if type(event) is Start or type(event) is Join}
    places: dict[int, int] = {}  # Of each subject's bit.
    strands: dict[int, tuple[int, int, bool]] = {}  # What each began with; what it follows; if its next join fails.
    marks: dict[int, int] = {}
    for event in events:
        first, known, fails = strands.get(event.strand, (0, 0, False))
        if type(event) is Start or type(event) is Join:
            heard = marks.pop(event.after, 0) if last_followers[event.after] is event else marks.get(event.after, 0)
            if fails:
                event.after = 0
            elif heard:
                known = known | heard if known else heard
        if event.id in subjects:
            known |= 1 << places.setdefault(event.id, len(places))
        first, fails = known if type(event) is Start else first, False
        if type(event) is Note and event.what in _PROVISOS and event.subject in places:
            fails = not (first if event.what == Moment.PROVIDED else known) >> places[event.subject] & 1
        if event.id in last_followers:
            marks[event.id] = known
        strands[event.strand] = first, known, fails
        if last_events[event.strand] is event:
            del strands[event.strand]
