"""What a task did before it was cancelled comes before the `cancel`, or in another run is never done.

That is no order for whoever needs the work. It is enough for one who goes on to delete what the task wrote, or the
database that it used. Its reads of files still count, since it may have been copying them to safety. So does whatever
the `cancel` could have found under way: a request, a declared call, or a statement on aiosqlite's thread.
"""

from collections.abc import Sequence
from functools import cache

from agentsan.analysis.events import Access, Note
from agentsan.analysis.lineage import Lineage, asker
from agentsan.analysis.order import Order
from agentsan.analysis.services import closings
from agentsan.model.events import Kind, Mode, Trait
from agentsan.model.moments import Moment
from agentsan.model.resources import is_file, is_per_process


class StoppedTasks:
    def __init__(self, notes: Sequence[Note], order: Order, lineage: Lineage) -> None:
        self._order, self._lineage = order, lineage
        self._cancels: dict[int, Note] = {}
        for note in notes:
            if note.what == Moment.CANCEL and (start := lineage.starts.get(note.subject)) and start.kind is Kind.TASK:
                self._cancels.setdefault(note.subject, note)
            elif note.what == Moment.RESUMED:  # Only a block was cancelled, as by a timeout, and the task goes on.
                self._cancels.pop(note.strand, None)
        self._closings = closings.by_job(notes) if self._cancels else {}

    def still_open(self, uses: list[Access], deletes: Sequence[Access]) -> list[Access]:
        """The uses that one of the deletes may yet meet."""
        if not self._cancels:
            return uses
        comes_first = cache(lambda note: all(self._order.before(note, delete) for delete in deletes))

        def is_over(use: Access) -> bool:
            task = asker(self._lineage.starts, use.strand)
            if (cancel := self._cancels.get(task)) is None or use.id > cancel.id or not self._can_be_over(use):
                return False
            end = cancel if task == use.strand else self._closings.get(use.strand)
            return end is not None and comes_first(cancel) and comes_first(end)

        return [use for use in uses if not is_over(use)]

    def _can_be_over(self, use: Access) -> bool:
        if use.traits & Trait.DECLARED or (use.mode is Mode.READ and use.traits & (Trait.OPENING | Trait.LISTING)):
            return False
        return (
            is_file(use.resource) or is_per_process(use.resource) or bool(self._lineage.holders.database(use.resource))
        )
