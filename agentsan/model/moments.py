"""What a note can say. docs/trace-format.md gives each one's subject and values."""

from enum import StrEnum
from typing import Final


class Moment:
    """Plain strings, like the tags of events."""

    # Logged by whoever stops waiting. The subject is the strand that is meant to stop.
    CANCEL: Final = "cancel"
    KILL: Final = "kill"
    GAVE_UP: Final = "gave-up"  # A wait ended early, and the strand was not told.
    TOO_LATE: Final = "too-late"  # A cancellation of a strand that had ended, unknown to the canceller.
    COLLECTED: Final = "collected"  # Its result was taken after all.
    # Logged just before a `CANCEL` or a `TOO_LATE`. The subject is an event.
    WOKEN: Final = "woken"  # The canceller's last event before its current step was scheduled.
    BLOCK: Final = "block"  # The beginning of the block that is cancelled.
    BLOCK_BEGINS: Final = "block-begins"  # A timeout, or one of the user's cancel scopes.

    # Logged by a task that has been cancelled.
    DELIVERED: Final = "delivered"
    LINGERS: Final = "lingers"  # It has waited since.
    SWALLOWED: Final = "swallowed"  # It is acting, and is no longer handling the cancellation.
    CARRIED_ON: Final = "carried-on"  # It is doing so after having waited.
    RESUMED: Final = "resumed"  # The cancelled block has ended, or `uncancel` was called.
    STOPPED: Final = "stopped"

    # What counts as waiting for a strand, and what does not.
    SHUTDOWN: Final = "shutdown"
    SHUTDOWN_OVER: Final = "shutdown-over"
    TRACKED: Final = "tracked"  # The subject, or a future that is no task, was given a done-callback.
    CENSUS: Final = "census"  # The program listed the tasks that are still running.
    OUTLIVED: Final = "outlived"
    CUT_OFF: Final = "cut-off"  # A loop's shutdown has cancelled the subject, which was on its way to an end.

    # The strand's next event is a join, which counts only if the subject, an event, comes before:
    PROVIDED: Final = "provided"  # The strand's start.
    PROVIDED_SO_FAR: Final = "provided-so-far"  # This note.

    # Work that only the first to find its result missing does.
    SET_UP: Final = "set-up"
    SET_UP_DONE: Final = "set-up-done"  # The subject is that note.
    FOUND_SET_UP: Final = "found-set-up"

    # But for the first, the subject is the speculation's own note.
    SPECULATION: Final = "speculation"
    CANDIDATE: Final = "candidate"
    SELECT: Final = "select"
    REVALIDATING: Final = "revalidating"
    REVALIDATED: Final = "revalidated"
    SPECULATION_OVER: Final = "speculation-over"

    # The subject is a number for the items that one step of a task takes from a queue.
    BACKLOG: Final = "backlog"  # It has blocked its loop, and takes an item that was waiting meanwhile.
    KEPT_FROM: Final = "kept-from"  # A task like it, which was there all along, has only now come to that queue.

    VERDICT: Final = "verdict"  # A framework's guardrail has decided.
    CONSUMER: Final = "consumer"  # The strand has taken its first item from a queue.
    SAW_FLAG: Final = "saw-flag"  # A thread has tested a flag that the subject flipped while it ran.
    RUNS_LOOP: Final = "runs-loop"  # The strand runs this event loop, in turn with another.
    PERMIT: Final = "permit"  # A call has passed one of the user's semaphores. The subject is a number for that.
    UNTOUCHED: Final = "untouched"  # The subject is an opening of a file, through which nothing was written.


class By(StrEnum):
    """What a cancellation came from."""

    REQUEST = "request"
    TIMEOUT = "timeout"
    GROUP = "group"
