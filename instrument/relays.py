"""A strand that runs no code, and only gathers order from others."""

import _thread
import os

from agentsan.instrument.strands import Mark, Strand
from agentsan.model.events import Kind

_forks: list[None] = []
os.register_at_fork(after_in_child=lambda: _forks.append(None))


class Relay:
    """Gathers any number of marks into one, in constant space."""

    __slots__ = ("_forks", "_guard", "_strand", "drained")

    def __init__(self) -> None:
        self._guard, self._forks = _thread.RLock(), len(_forks)
        self._strand: Strand | None = None
        self.drained: Mark | None = None

    @property
    def guard(self) -> _thread.RLock:
        if self._forks != len(_forks):  # A thread that this process lacks may have held the old one.
            self._guard, self._forks = _thread.RLock(), len(_forks)
        return self._guard

    def add(self, mark: Mark) -> None:
        with self.guard:
            if self._strand is None:
                self._strand = Strand(Kind.RELAY, mark)
            else:
                self._strand.start().join(mark)
            self._strand.rested, self._strand.scope = mark[4], None

    def mark(self) -> Mark | None:
        with self.guard:
            return None if self._strand is None else self._strand.mark()

    def drain(self) -> Mark | None:
        """The mark so far, after which the relay starts afresh."""
        with self.guard:
            mark, self._strand = self.mark(), None
            self.drained = mark or self.drained
            return mark
