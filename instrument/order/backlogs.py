"""Sees a worker that blocks its loop take a queue's items one after another, before its fellows get a turn."""

from agentsan.instrument import moments
from agentsan.instrument.log import log, running
from agentsan.instrument.patching import Args, Attached, Kwargs
from agentsan.instrument.sites import here
from agentsan.instrument.strands import Strand
from agentsan.model.moments import Moment


class _Backlog:
    """The items that one step of a worker has taken since it first blocked."""

    __slots__ = ("id", "seen", "spare", "step", "work")

    def __init__(self) -> None:
        self.id = self.step = 0
        self.spare = 0  # How many more fellows could have had one.
        self.seen: set[int] = set()  # The worker, and its fellows so far.
        self.work: object = None


_backlogs = Attached(_Backlog)


def _work_of(strand: Strand) -> object:
    file, _, function, *_ = here()
    return file, function, strand.loop


def took(queue: object, strand: Strand) -> None:
    """The strand has blocked in this step, and takes an item that another had put."""
    if moments.called_by_user(("asyncio.queues", "asyncio.tasks")):
        backlog = _backlogs.of(queue)
        if backlog.step != strand.step:
            backlog.id, backlog.step, backlog.spare, backlog.work = log.next_id(), strand.step, 0, _work_of(strand)
            backlog.seen = {strand.key}
        backlog.spare += 1
        moments.note(Moment.BACKLOG, backlog.id)


def looking(args: Args, kwargs: Kwargs) -> None:
    """Each way of taking from an asyncio queue begins by asking whether it is empty."""
    backlog, strand = _backlogs.get(args[0]), running.strand
    if backlog is None or not backlog.spare or strand is None:
        return
    needed_only_a_turn = max(strand.key, strand.joined) < backlog.step  # It was there, and has heard nothing since.
    if needed_only_a_turn and strand.key not in backlog.seen and _work_of(strand) == backlog.work:
        backlog.seen.add(strand.key)
        backlog.spare -= 1
        moments.note(Moment.KEPT_FROM, backlog.id)
