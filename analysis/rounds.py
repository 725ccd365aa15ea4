"""Tells a loop that writes a resource and reads it back from one that updates it. Both write and read by turns."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from agentsan.analysis.events import Access, Site
from agentsan.model.events import Mode


class Rounds:
    def __init__(self, accesses: Sequence[Access]) -> None:
        self._accesses = accesses

    def are_apart(self, last: Access | None, read: Access, write: Access) -> bool:
        """Whether `write` starts afresh, and is not computed from `read`. `last` is the blind write before them."""
        holds = {hold for _, hold, _ in read.grips}
        if not holds.isdisjoint(hold for _, hold, _ in write.grips) or (last and last.step == write.step != 0):
            return False
        if write.site in map(self._locked.get, holds):
            return True
        if last is None or last.id > read.id or (last.site, last.segment) != (write.site, write.segment):
            return False
        # A load may first have to create the file, and an update that follows a first save ends with a write.
        return holds.isdisjoint(hold for _, hold, _ in last.grips) and self._final[write.strand] is not Mode.WRITE

    @cached_property
    def _locked(self) -> dict[int, Site]:
        """The critical sections that begin with a write and go on to read, by lines that do so more than once."""
        first: dict[int, Access] = {}
        found: dict[int, Site] = {}
        for access in self._accesses:
            for _, hold, _ in access.grips:
                if (opening := first.setdefault(hold, access)).mode is Mode.WRITE and access.mode is Mode.READ:
                    found[hold] = opening.site
        counts = Counter(opening.site for opening in {first[hold] for hold in found})
        return {hold: site for hold, site in found.items() if counts[site] > 1}

    @cached_property
    def _final(self) -> dict[int, Mode]:
        """What each strand does last. A file that is opened to be written is then appended to."""
        return {access.strand: access.mode for access in self._accesses if access.mode is not Mode.APPEND}
