"""Those that have left one roster.

A wait for the rest would have been for one of them only if that one was sure to have entered by then. The recorder
keeps no clocks, so it logs this as a proviso, which `analysis/provisos.py` judges.
"""

from collections import deque
from operator import itemgetter

from agentsan.instrument.moments import note
from agentsan.instrument.relays import Relay
from agentsan.instrument.strands import Mark, Strand, current
from agentsan.model.events import Kind
from agentsan.model.moments import Moment

#: Each costs two events at every wait. Earlier ones are taken to have entered in time.
_MOST_JUDGED = 16


class Departures:
    def __init__(self) -> None:
        self._latest: deque[tuple[int, Mark]] = deque()
        self._earlier = Relay()

    def add(self, entered: int, left: Mark) -> None:
        """`entered` is the event at which it did so, or 0."""
        with self._earlier.guard:
            self._latest.append((entered, left))
            if len(self._latest) > _MOST_JUDGED:
                self._earlier.add(self._latest.popleft()[1])

    def marks(self) -> list[Mark | None]:
        """Of them all, with no proviso."""
        with self._earlier.guard:
            return [self._earlier.mark(), *(left for _, left in self._latest)]

    def mark(self, until_empty: bool) -> Mark | None:
        """For a wait that begins now. One that lasts until the roster is empty also covers what its members add."""
        with self._earlier.guard:
            latest, earlier = sorted(self._latest, key=itemgetter(0)), self._earlier.mark()
        if not latest:
            return None
        waiter = current().start()
        relay = Strand(Kind.RELAY, (waiter.last, waiter.id, (), None, 0))
        relay.scope, relay.rested = None, max(left[4] for _, left in latest)
        relay.start().join(earlier)
        for entered, left in latest:
            note(Moment.PROVIDED_SO_FAR if until_empty else Moment.PROVIDED, entered, strand=relay)
            relay.join(left)
        return relay.mark()
