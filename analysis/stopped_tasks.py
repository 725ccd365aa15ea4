"""What a task did before it was cancelled comes before the `cancel`, or in another run is never done.

That is no order for whoever needs the work. It is enough for one who goes on to delete what the task wrote, or the
database that it used. Its reads of files still count, since it may have been copying them to safety. So does whatever
the `cancel` could have found under way: a request, a declared call, or a statement on aiosqlite's thread. And so does
its clean-up code, which a `cancel` at another moment would have set off.
"""

import os
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache

from agentsan.analysis import cancel_syntax
from agentsan.analysis.arenas import by_id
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
        read = cache(lambda file: cancel_syntax.functions_in(os.path.join(lineage.workspace, file)))
        self._follows_a_pause = cache(lambda site: cancel_syntax.follows_a_pause(read(site.file), site.line))
        self._expects_a_file = cache(lambda site: cancel_syntax.expects_a_file(read(site.file), site.line))
        self._clean_up = cache(lambda file, other, task: cancel_syntax.clean_up_in(read(file), read(other), task))

    def still_open(self, uses: list[Access], deletes: Sequence[Access]) -> list[Access]:
        """The uses that one of the deletes may yet meet."""
        if not self._cancels:
            return uses
        sequences = cache(lambda: self._sequences(deletes))

        def is_over(use: Access) -> bool:
            task = asker(self._lineage.starts, use.strand)
            if (cancel := self._cancels.get(task)) is None or use.id > cancel.id or not self._can_be_over(use):
                return False
            if (end := cancel if task == use.strand else self._closings.get(use.strand)) is None:
                return False
            return all(self._fits(one, use, cancel, end) for one in sequences()) and not self._cleans_up(use, task)

        return [use for use in uses if not is_over(use)]

    def _sequences(self, deletes: Sequence[Access]) -> list[list[Access]]:
        """In each, a delete comes after the one before it."""
        found: list[list[Access]] = []
        for delete in sorted(deletes, key=by_id):
            if found and self._order.before(found[-1][-1], delete):
                found[-1].append(delete)
            else:
                found.append([delete])
        return found

    def _fits(self, deletes: list[Access], use: Access, cancel: Note, end: Note) -> bool:
        """Whether the use, and its task's end, lie between two of a sequence of deletes."""
        at, before = bisect_left(deletes, use.id, key=by_id), self._order.before
        if at and not before(deletes[at - 1], use):
            return False
        if at == len(deletes):
            return True
        return before(cancel, deletes[at]) and before(end, deletes[at]) and not self._needs(deletes[at], use)

    def _needs(self, delete: Access, use: Access) -> bool:
        """Whether the delete would fail, or move something else, had the task been cancelled before this use."""
        if delete.traits & Trait.MOVE:
            return use.mode is not Mode.READ
        makes_it = use.traits & Trait.CREATES and use.resource == delete.resource
        return bool(makes_it and self._follows_a_pause(use.site) and self._expects_a_file(delete.site))

    def _cleans_up(self, use: Access, task: int) -> bool:
        start = self._lineage.starts[task]
        lines, calls = self._clean_up(use.site.file, start.site.file, start.name)
        return use.site.line in lines or use.site.symbol.rpartition(".")[2] in calls

    def _can_be_over(self, use: Access) -> bool:
        if use.traits & Trait.DECLARED or (use.mode is Mode.READ and use.traits & (Trait.OPENING | Trait.LISTING)):
            return False
        return (
            is_file(use.resource) or is_per_process(use.resource) or bool(self._lineage.holders.database(use.resource))
        )
