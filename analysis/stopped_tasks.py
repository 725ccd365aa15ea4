"""What a task did before it was cancelled comes before the `cancel`, or in another run is never done.

That is no order for whoever needs the work. It is enough for one who goes on to delete what the task wrote, or the
database that it used. Its reads of files still count, since it may have been copying them to safety.
"""

from collections.abc import Iterable, Sequence
from functools import cache

from agentsan.analysis.events import Access, Note
from agentsan.analysis.lineage import Lineage, asker
from agentsan.analysis.order import Order
from agentsan.model.events import Kind, Mode, Trait
from agentsan.model.moments import Moment

_OF_FILES = Trait.OPENING | Trait.LISTING | Trait.DECLARED


class StoppedTasks:
    def __init__(self, notes: Iterable[Note], order: Order, lineage: Lineage) -> None:
        self._order, self._lineage = order, lineage
        self._cancels: dict[int, Note] = {}
        for note in notes:
            if note.what == Moment.CANCEL and (start := lineage.starts.get(note.subject)) and start.kind is Kind.TASK:
                self._cancels.setdefault(note.subject, note)

    def still_open(self, uses: list[Access], deletes: Sequence[Access]) -> list[Access]:
        """The uses that one of the deletes may yet meet."""
        if not self._cancels:
            return uses
        comes_first = cache(lambda cancel: all(self._order.before(cancel, delete) for delete in deletes))

        def is_over(use: Access) -> bool:
            if use.mode is Mode.READ and use.traits & _OF_FILES:
                return False
            cancel = self._cancels.get(asker(self._lineage.starts, use.strand))
            return cancel is not None and use.id < cancel.id and comes_first(cancel)

        return [use for use in uses if not is_over(use)]
