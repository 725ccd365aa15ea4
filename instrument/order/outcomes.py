"""What a future carries: who finished it, and who has seen that."""

from typing import Any

from agentsan.instrument.strands import Mark, Strand, current

STRAND = "_agentsan_strand"  # On a task.
MARK = "_agentsan_mark"  # The mark of whoever finished it. A task gets it once its end is logged.
SEEN_BY = "_agentsan_seen_by"  # The key of the last strand to have joined its outcome.
UNHEARD = -1  # In place of that key: a task or a job has ended, and nothing can have told anyone so.
REGISTERED = "_agentsan_registered"  # For each done-callback, by address, the mark of whoever added it.

#: asyncio's own done-callbacks that only take a look, unless their future was cancelled. They need no strand.
IDLE_IF_FINISHED = ("shield.<locals>._outer_done_callback", "_chain_future.<locals>._call_check_cancel")

_UNMARKED: Any = object()


def outcome(future: Any) -> Mark | None:
    """The mark of whatever finished this future."""
    mark: Mark | None = getattr(future, MARK, None)
    if mark is None and (strand := getattr(future, STRAND, None)) is not None:
        mark = strand.mark()
    return mark


def wake(strand: Strand, future: Any) -> None:
    """`strand` is being scheduled because the future is done."""
    if (producer := getattr(future, STRAND, None)) is not None:
        strand.join(producer.mark())
    elif (mark := getattr(future, MARK, _UNMARKED)) is not _UNMARKED:
        setattr(future, SEEN_BY, strand.key)
        strand.join(mark)
    elif future._state == "FINISHED":  # Not one of ours. It schedules its callbacks while it is being finished.
        strand.join(current().mark())
