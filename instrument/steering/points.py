"""Names the moments of a run so that another run, scheduled otherwise, gives them the same names.

A strand is named by who started it, where, and how many like it came before. A point is a strand, a line, what is
done there, to which resource, and how often that strand has done so before.
"""

import itertools
import os
import re
import sys
from collections import Counter
from typing import Any, NamedTuple

from agentsan.instrument.log import running
from agentsan.instrument.sites import Role, Site, role_of
from agentsan.instrument.steering.script import Board
from agentsan.instrument.strands import Strand
from agentsan.model.unmocked import blake2b

#: Temporary names, ports, ids and addresses.
_RANDOM = re.compile(r"tmp\w{8}|(?<=:)\d{4,5}\b|[0-9a-f-]{8,}|#\d+")


class Gate(NamedTuple):
    """A point at which a strand can be held."""

    point: str
    turn: int  # Its place among all the points of the process.
    marks: int  # How many marks the strand had handed out by then.


class Track:
    """How far one strand has come."""

    def __init__(self, name: str, parent: "Track | None") -> None:
        self.name, self.parent = name, parent
        self.counts: Counter[str] = Counter()
        self.task: Any = None
        self.step: Gate | None = None
        self.steps: dict[int, Gate] = {}  # Its earlier steps, by id. The beginning of a thread or a job is step 0.
        self.awaiting: str | None = None
        self.asked: Gate | None = None  # Where it last set out to take a lock.

    def numbered(self, what: str) -> str:
        self.counts[what] += 1
        return f"{self.name} {what} {self.counts[what]}"


class Points:
    def __init__(self, board: Board, workspace: str, origin: str) -> None:
        self._board, self._workspace = board, workspace
        self._tracks: dict[int, Track] = {}
        self._turns = itertools.count(1)
        words = "worker" if "--multiprocessing-fork" in sys.orig_argv else self._stable(" ".join(sys.orig_argv[1:]))
        names = (digest(f"{words} {number}") for number in itertools.count())
        self._root = self._forked = Track(next(name for name in names if board.flag(f"process-{name}")), None)
        self.begun(None, origin)
        os.register_at_fork(before=self._forking, after_in_child=self._become_child)

    def track(self, strand: Strand | None) -> Track:
        return self._tracks.get(strand.key, self._root) if strand is not None else self._root

    def born(self, strand: Strand) -> None:
        self._tracks[strand.key] = self._child(f"{strand.kind} {strand.name} {self._line(strand.site)}")

    def asked_for(self, key: str, point: str) -> None:
        """A child or a pool's job is named after the point that asked for it, whichever process it comes to run in."""
        self._board.post(f"name-{digest(key)}", digest(point))

    def begun(self, strand: Strand | None, key: str) -> None:
        for name in self._board.posted(f"name-{digest(key)}"):
            self.track(strand).name = name

    def at(self, strand: Strand, site: Site, what: str) -> Gate:
        track, line = self.track(strand), self._line(site)
        if line != track.awaiting:
            track.awaiting = None
        return self._gate(strand, f"{line} {self._stable(what)}")

    def step(self, strand: Strand, coroutine: Any) -> Gate | None:
        """One `await` can take any number of steps, as a request does. They count as one, and only the first holds."""
        track, line = self.track(strand), self._suspended_at(coroutine)
        if line == track.awaiting and track.step is not None:
            return None
        track.awaiting, track.step = line, self._gate(strand, f"{line} resume")
        return track.step

    def _gate(self, strand: Strand, what: str) -> Gate:
        return Gate(self.track(strand).numbered(what), next(self._turns), strand.marks)

    def _child(self, what: str) -> Track:
        parent = self.track(running.strand)
        return Track(digest(parent.numbered(what)), parent)

    def _forking(self) -> None:
        self._forked = self._child("fork")

    def _become_child(self) -> None:
        self._root, self._tracks = Track(self._forked.name, None), {}

    def _suspended_at(self, coroutine: Any) -> str:
        line = ""
        while (frame := getattr(coroutine, "cr_frame", None)) is not None:
            if role_of(frame.f_globals) is Role.USER:
                line = self._line((frame.f_code.co_filename, frame.f_lineno, "", "", "", 0, ""))
            coroutine = coroutine.cr_await
        return line

    def _line(self, site: Site) -> str:
        return f"{(site[0] or site[4]).removeprefix(self._workspace)}:{site[1] or site[5]}"

    def _stable(self, text: str) -> str:
        return _RANDOM.sub("*", text.replace(self._workspace, ""))


def digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=6).hexdigest()
