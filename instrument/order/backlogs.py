"""Sees a worker that blocks its loop take a queue's items one after another, before its fellows get a turn."""

from agentsan.instrument import moments
from agentsan.instrument.log import log, running
from agentsan.instrument.patching import Args, Attached, Kwargs
from agentsan.instrument.strands import Strand
from agentsan.model.moments import Moment


class _Backlog:
    """The items that one step of a worker has taken."""

    __slots__ = ("fellows", "id", "step", "wanted", "work", "worker")

    def __init__(self) -> None:
        self.id = self.step = self.worker = self.wanted = 0
        self.work: object = None
        self.fellows: set[int] = set()


_backlogs = Attached(_Backlog)


def _work_of(strand: Strand) -> object:
    return strand.name or strand.site, strand.loop


def took(queue: object, strand: Strand, waiting: int) -> None:
    """`waiting` is how many items were there for others when the last was taken."""
    if moments.called_by_user(("asyncio.queues", "asyncio.tasks")):
        backlog = _backlogs.of(queue)
        if backlog.step != strand.step:
            backlog.id, backlog.step, backlog.worker = log.next_id(), strand.step, strand.key
            backlog.work, backlog.wanted, backlog.fellows = _work_of(strand), 0, set()
        backlog.wanted = max(backlog.wanted, waiting)
        moments.note(Moment.BACKLOG, backlog.id)


def looking(args: Args, kwargs: Kwargs) -> None:
    """Each way of taking from an asyncio queue begins by asking whether it is empty."""
    backlog, strand = _backlogs.get(args[0]), running.strand
    if backlog is None or strand is None or len(backlog.fellows) >= backlog.wanted:
        return
    is_fellow = backlog.worker != strand.key < backlog.step and _work_of(strand) == backlog.work
    if is_fellow and strand.key not in backlog.fellows:
        backlog.fellows.add(strand.key)
        moments.note(Moment.KEPT_FROM, backlog.id)
