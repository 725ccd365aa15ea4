"""The process's one event log.

Its order never contradicts the program's: a strand logs an event before it hands out a mark of that event,
and logs a join only after it has received the mark.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from agentsan.model import attributes
from agentsan.model.errors import BudgetExceeded
from agentsan.model.events import Tag

Event = tuple[Any, ...]

_MOST_BLIND_SPOTS = 200


class Log:
    def __init__(self) -> None:
        self.on = False  # The probes follow order.
        self.keeping = 0  # How many runs want events. Between runs, order is followed but nothing is kept.
        self.runs = 0  # How many runs are open, with probes or without.
        self.overhead = 0  # Microseconds spent writing traces, which holds up every thread.
        self.copy: Callable[[Event], None] | None = None
        self.strict = os.environ.get(attributes.ENV_STRICT) == "1"
        self.events: deque[Event] = deque()
        self.next_id: Callable[[], int] = itertools.count(1).__next__
        # Held here, not as a module's global, where clock-freezing test tools would find and replace it.
        self.clock = time.monotonic_ns
        self._to_epoch = time.time_ns() - time.monotonic_ns()
        self.epoch = self.wall()
        self.zero = self.epoch - self._to_epoch
        self._told: set[str] = set()
        self.salt = os.urandom(16)  # Keys the digests of SQL values. It is never written to a trace.
        self.idle = False
        self.came_late = True  # The program had already run, and made objects, when recording began.
        self.reached_out = False  # It has touched something that another process can, or has waited for one.
        #: In a child, which its parent may kill at any time: writes the log now if it must, or if that is cheap enough.
        self.hurry: Callable[[bool], None] | None = None
        self.wake: Callable[[], None] = lambda: None

    def align(self, to_epoch: int) -> None:
        """Use the same clock as the other processes of the run, so that times can be compared."""
        self._to_epoch, self.epoch = to_epoch, self.zero + to_epoch

    def now(self) -> int:
        """Microseconds since `epoch`."""
        return (self.clock() - self.zero) // 1000

    def wall(self) -> int:
        """Nanoseconds since 1970, by a clock that never steps back."""
        return self.clock() + self._to_epoch

    def add(self, event: Event) -> None:
        if self.keeping:
            self.events.append(event)
            if self.copy is not None:
                self.copy(event)
            if self.idle:
                self.wake()

    def blind_spot(self, text: str, *, lossy: bool = False) -> None:
        """Note something that ran unseen. If it is `lossy`, the verdict cannot be clean."""
        if len(self._told) >= _MOST_BLIND_SPOTS and not lossy:
            text = "further blind spots, too many to list"
        if text not in self._told:
            self._told.add(text)
            self.add((Tag.BLIND_SPOT, self.next_id(), 0, self.now(), text, lossy))

    def tell_afresh(self) -> None:
        """A new run has to hear of each blind spot again."""
        self._told.clear()

    def fault(self, error: Exception) -> None:
        """A probe failed. The program goes on as if it had not; the report says so."""
        if isinstance(error, BudgetExceeded) or _from_signal_handler(error):  # These are the program's to catch.
            raise error
        try:
            self.blind_spot(f"the recorder failed with {type(error).__name__} in {_origin(error)}", lossy=True)
        except Exception:  # Out of stack or memory: use nothing more than this.
            self.events.append((Tag.BLIND_SPOT, self.next_id(), 0, 0, "the recorder failed", True))
        if self.strict:
            raise error


def _from_signal_handler(error: Exception) -> bool:
    """A handler runs between any two instructions, ours included, and may raise to end a timeout."""
    handlers = (_signal.getsignal(number) for number in _signal.valid_signals())
    codes = {getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers}
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_code not in codes:
        trace = trace.tb_next
    return trace is not None


def pass_on(error: Exception) -> None:
    """For an `except` that expects the system's errors: `TimeoutError` is an `OSError` too."""
    if not getattr(error, "errno", None) and _from_signal_handler(error):
        raise error


def _origin(error: Exception) -> str:
    trace, name = error.__traceback__, "a probe"
    while trace is not None:
        if str(module := trace.tb_frame.f_globals.get("__name__")).startswith("agentsan."):
            name = f"{module}.{trace.tb_frame.f_code.co_name}"
        trace = trace.tb_next
    return name


class _Running(_thread._local):
    strand: Any = None
    thread: Any = None  # The thread's own strand, once a task that we came late to has taken its place.
    muted = False  # The recorder's own work is not the program's.
    executing = False  # A fork by this thread is only the first half of starting a program.
    forking: Any = None  # The strand that the child of this thread's fork is to be.
    importing = 0  # Microseconds that this thread has spent importing libraries, or on work of ours.


log = Log()
running = _Running()


def new_guard() -> _thread.RLock:
    """A lock for the life of the process. A fork does not copy it held by a thread that the child lacks."""
    guard = _thread.RLock()
    os.register_at_fork(after_in_child=guard._at_fork_reinit)  # type: ignore[attr-defined]
    return guard


@contextmanager
def muted() -> Iterator[None]:
    """The probes ignore what this thread does meanwhile."""
    before, running.muted = running.muted, True
    try:
        yield
    finally:
        running.muted = before


@contextmanager
def own_work() -> Iterator[None]:
    """What we do in the program's thread is not recorded, and not counted as the program's time."""
    outermost, began = not running.muted, log.now()
    try:
        with muted():
            yield
    finally:
        if outermost:
            running.importing += log.now() - began
