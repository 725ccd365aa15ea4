"""Strands, and the marks by which one strand comes after another.

A mark names the last event of a strand. Handing one out costs no event; only joining it does.
"""

import _thread
import threading
from contextvars import ContextVar
from typing import Any, NamedTuple
from weakref import ref

from agentsan.instrument.log import log, new_guard, running
from agentsan.instrument.sites import NOWHERE, Site
from agentsan.model.events import Grip, Kind, Tag


class Hold:
    """One critical section: a lock, from one acquisition to its release."""

    __slots__ = ("id", "lent", "lock", "open", "owner", "shared")

    def __init__(self, lock: str, owner: "Strand", shared: bool = False) -> None:
        self.id = log.next_id()
        self.lock = lock
        self.owner = owner.key
        self.shared = shared
        self.open = True
        self.lent = False


Holds = tuple[Hold, ...]
#: A hold as events carry it: the lock, the hold's id, and its `Grip` flags.
Held = tuple[str, int, int]
#: For each one-worker pool, the last job that is known to have been submitted to it.
Queued = dict[Any, Any] | None
#: An event's id, its strand's id, what travels along with order, and when the mark was handed out.
Mark = tuple[int, int, Holds, Queued, int]


class Reading(NamedTuple):
    """A task that a socket's reader wakes follows the data alone, and not whoever used the connection before."""

    origin: Mark  # The reader's own.
    news: Mark  # What the last data brought.


UNORDERED: Mark = (0, 0, (), None, 0)
CALLBACK = Kind.CALLBACK  # Looking up a member is slow in Python 3.11.

#: The innermost run, branch or call. Threads and pool jobs get no context, so a strand remembers its starter's too.
active: ContextVar[Any] = ContextVar("agentsan", default=None)


def scope_here() -> Any:
    return active.get() or (running.strand and running.strand.scope)


class Strand:
    """One sequential flow. It logs nothing until `start`, so that callbacks which do nothing cost nothing."""

    __slots__ = (
        *("entered", "holds", "id", "joined", "key", "kind", "last", "last_callback", "loop", "name", "pending"),
        *("blocked_at", "marks", "marks_before", "queued", "reading", "rested", "scope", "site", "step"),
        *("born", "calls_back", "consumes", "implied", "relays", "sender", "spare_key", "watcher", "woken_after"),
    )

    def __init__(self, kind: Kind, origin: Mark, name: str = "", site: Site = NOWHERE) -> None:
        self.kind, self.name, self.site = kind, name, site
        self.key = log.next_id()
        self.id = self.last = self.joined = self.marks = 0
        self.pending: tuple[Mark, ...] = (origin,)
        self.born = origin[0]  # The event that it starts from, or a mere note of its parent's just after that.
        self.relays = False  # See `expect_to_relay`.
        self.implied = False  # Its second pending mark is known to come after its first, and so stands for both.
        self.sender: Strand | None = None  # Its parent, if that is to be logged only when this strand is.
        self.spare_key = 0  # For the copy that `pass_on` makes. Rules tell a strand's age by its key.
        self.holds: Holds = ()
        self.queued: Queued = None
        self.loop = 0  # The event loop that runs it, if any.
        self.step = 0  # The loop's current uninterrupted step.
        self.marks_before = 0  # How many marks it had handed out when the loop last resumed it.
        self.scope = active.get() or ((parent := running.strand) and parent.scope)
        self.rested = 0  # When it ended; for a relay, when it last heard of anything.
        self.blocked_at: Site | None = None
        self.entered: Mark | None = None
        self.last_callback: Strand | None = None
        self.watcher: Any = None  # While it is being cancelled.
        self.woken_after = 0  # Its last event before its current step was scheduled.
        self.calls_back: ref[Any] | None = None  # The future of which it is a done-callback.
        self.reading: Reading | None = None  # It reads a socket for a library, and has touched nothing.
        self.consumes = False  # It has taken an item from one of the program's queues.

    def start(self) -> "Strand":
        if not self.id:
            pending = self.pending
            if self.sender is not None:
                pending = (self.sender.start().mark(), *pending[1:])
            origin, key, scope = pending[0], self.key, self.scope.id if self.scope else 0
            kind = self.kind._value_  # The garbage collector stops tracking a tuple of plain values.
            log.add((Tag.START, key, key, log.now(), self.site, kind, origin[0], origin[1], self.name, scope))
            self.id = self.last = key
            self.pending, self.joined = (), 0
            if origin[2] or origin[3]:
                self._inherit(origin)
            if len(pending) > 1:
                for mark in pending[1:]:
                    self.join(mark)
        return self

    def record(self, tag: str, *fields: object) -> None:
        if not self.id:
            self.start()
        if self.watcher is not None:
            self.watcher.recording(tag)
        event = log.next_id()
        log.add((tag, event, self.id, (log.clock() - log.zero) // 1000) + fields)  # noqa: RUF005 (unpacking is slower)
        self.last = event

    def end(self) -> None:
        self.record(Tag.END)
        self.last_callback = self.scope = None
        self.rested = log.now()

    def mark(self) -> Mark:
        self.marks += 1
        if (watcher := self.watcher) is not None:
            watcher.acting()
        if not self.id:
            if len(self.pending) == 1 + self.implied and not self.holds:
                return self.pending[-1]
            self.start()
        return self.last, self.id, self.holds, self.queued, self.rested or (log.clock() - log.zero) // 1000

    def fork(self) -> Mark:
        """The mark for a strand that this one starts, which must not pass for the child of what has just ended."""
        return (self.start() if self.relays else self).mark()

    def expect_to_relay(self) -> None:
        """It is a done-callback, and need never be logged if it only passes on the news that set it off."""
        self.relays, self.spare_key = True, log.next_id()

    def pass_on(self, site: Site) -> "Strand":
        """A callback that takes over this blank one's news. Neither is logged unless the new one does something.

        Rules go by who started whom, so it must then descend from this one as it is now. Hence the copy.
        """
        copy = Strand(CALLBACK, UNORDERED, self.name, self.site)
        copy.pending, copy.scope, copy.sender = self.pending, self.scope, self.sender
        copy.key, self.spare_key = self.spare_key, 0
        strand = Strand(CALLBACK, self.mark(), "", site)
        strand.sender, strand.entered = copy, self.entered
        strand.expect_to_relay()
        return strand

    def read(self, news: Mark) -> None:
        """A socket's reader becomes a new strand with each receipt, so that one request passes nothing to the next."""
        if self.reading is not None:
            self.reading = Reading(origin := self.reading.origin, news)
            self.key, self.id, self.pending, self.last_callback = log.next_id(), 0, (origin, news), None

    def join(self, mark: Mark | None) -> None:
        if mark is None or mark[0] == self.joined or not mark[0]:
            return
        self.joined = mark[0]
        if not self.id:
            if mark[0] != self.pending[0][0]:
                self.pending += (mark,)
            return
        if mark[1] != self.id:
            self.record(Tag.JOIN, mark[0], mark[4])
        if mark[2] or mark[3]:
            self._inherit(mark)

    def started_from(self, mark: Mark) -> bool:
        """If so, whoever follows this strand learns nothing from that mark."""
        return mark[0] == self.born and not (mark[2] or mark[3])

    def is_blank(self) -> bool:
        """Whether it has logged nothing, and has heard nothing but what set it off."""
        return not self.id and len(self.pending) == 1 + self.implied

    def hears_parent_end(self, mark: Mark | None) -> bool:
        """Joins the mark if all that it then has to log is that one later event of the strand that started it."""
        if mark is None or len(pending := self.pending) != 1 or mark[1] != pending[0][1] or mark[0] <= pending[0][0]:
            return False
        self.pending, self.joined, self.implied = (pending[0], mark), mark[0], True
        return True

    def only_relays(self) -> bool:
        """Whether it is a done-callback that is still blank, and that no lock covers."""
        return self.relays and self.is_blank() and not (self.holds or self.pending[-1][2])

    def _inherit(self, mark: Mark) -> None:
        _, _, holds, queued, _ = mark
        if holds:
            self.holds = tuple(hold for hold in dict.fromkeys(self.holds + holds) if hold.open)
        if queued is not None and queued is not self.queued:
            merged = dict(self.queued or ())
            merged.update((pool, job) for pool, job in queued.items() if pool not in merged or merged[pool] < job)
            self.queued = {pool: job for pool, job in merged.items() if pool.open} or None

    def take(self, hold: Hold) -> None:
        self.holds = (*(one for one in self.holds if one.open), hold) if self.holds else (hold,)

    def release(self, hold: Hold) -> None:
        # `open` is cleared before `lent` is read, and `grips` does the reverse, so one of the two sees the other.
        hold.open = False
        if hold.lent:
            self.record(Tag.RELEASE, hold.id)
        self.holds = () if self.holds == (hold,) else tuple(one for one in self.holds if one.open)

    def grips(self) -> list[Held]:
        """The locks that may cover what this strand does now."""
        if not self.id:
            self.start()
        grips = []
        for hold in self.holds:
            lent = hold.owner != self.key
            hold.lent |= lent
            if hold.open:
                grips.append((hold.lock, hold.id, lent * Grip.LENT | hold.shared * Grip.SHARED))
        return grips


class _Expected:
    """Strands for bare threads, by thread id. The starter holds `guard` until it has learnt that id."""

    def __init__(self) -> None:
        self.guard = new_guard()
        self.strands: dict[int, Strand] = {}


expected = _Expected()
_main: list[Strand] = []


def begin(strand: Strand | None = None) -> None:
    """Make the calling thread the root of all order in this process."""
    running.strand = strand or Strand(Kind.MAIN, UNORDERED, "main").start()
    is_main = strand is not None or _thread.get_ident() == threading.main_thread().ident
    _main[:] = [running.strand if is_main else Strand(Kind.RELAY, running.strand.mark())]


def current() -> Strand:
    strand: Strand = running.strand or _adopt()
    return strand


def _adopt() -> Strand:
    """For a thread whose start we missed, all that the main thread has done so far is taken to precede it.

    If recording began in some other thread, as in a server's first request, the rest are its peers and follow nothing.
    """
    with expected.guard:
        strand = expected.strands.pop(_thread.get_ident(), None)
    running.strand = strand = strand or Strand(Kind.THREAD, _main[0].mark())
    return strand
